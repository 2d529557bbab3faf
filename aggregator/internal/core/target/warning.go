package target

import (
	"fmt"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// A rescue makes room for a minute's growth, but adds at least a quarter to the limit and at most doubles it.
	rescueHorizon             = time.Minute
	leastRescue, utmostRescue = 1.25, 2.0
	// Memory that has grown for this long, and has been doubled already, is taken for a leak.
	leakAge = 30 * time.Minute
	// A start-up grows fast and then stops. So while one is below this share of its limit, it gets only the least step.
	startUp, nearLimit = 2 * time.Minute, 0.75
)

// Warning is an agent's word that a container is about to be killed.
type Warning struct {
	limit, held, growthPerSecond unit.Bytes
	growing                      time.Duration
	// starting says that the container is in its first minutes.
	starting bool
	// stale says that the pod's cgroup has a lower limit than the container.
	stale bool
}

// WarningOf reads an urgent message that has one.
func WarningOf(u *report.Urgent) Warning {
	w := u.GetWarning()
	return Warning{
		limit: unit.Bytes(u.GetContainer().GetMemoryLimitBytes()), held: unit.Bytes(w.GetUnreclaimableBytes()),
		growthPerSecond: unit.Bytes(max(w.GetGrowthBytesPerSecond(), 0)), growing: time.Duration(w.GetGrowingSeconds()) * time.Second,
		starting: time.Unix(0, u.GetUnixNanos()).Sub(time.Unix(u.GetContainer().GetStartedUnixSeconds(), 0)) < startUp,
	}
}

// StaleLimitOf reads a kill at less than the container's limit, and is nil for any other news. A kubelet that resizes a
// container while it is down leaves the pod's cgroup as it was, until a resize finds a container running.
func StaleLimitOf(u *report.Urgent, templateLimit unit.Bytes) *Warning {
	limit, killedAt := unit.Bytes(u.GetContainer().GetMemoryLimitBytes()), unit.Bytes(u.GetKill().GetLimitBytes())
	if u.GetKill().GetCause() != report.Cause_CAUSE_LIMIT || killedAt == 0 || killedAt >= limit || limit <= templateLimit {
		return nil
	}
	return &Warning{limit: limit, held: killedAt, stale: true}
}

// Cause says, for an Event, why the container needs more.
func (w Warning) Cause() string {
	if w.stale {
		return fmt.Sprintf("because the kubelet has left the pod's cgroup at %s, below the limit of %s", w.held.CeilMi(), w.limit)
	}
	return fmt.Sprintf("because it holds %s of %s", w.held.CeilMi(), w.limit)
}

// needs is the limit that a rescue calls for.
func (w Warning) needs() unit.Bytes {
	if w.stale {
		return w.limit.CeilMi() + unit.Mi // any change will do
	}
	needed := w.held + w.growthPerSecond*unit.Bytes(rescueHorizon.Seconds())
	if w.starting && float64(w.held) < nearLimit*float64(w.limit) {
		needed = 0
	}
	return min(max(needed, scale(w.limit, leastRescue)), scale(w.limit, utmostRescue)).CeilMi()
}

// IsLeak catches the leaks that rescues keep from ever being killed, which the advice therefore never sees.
func (w Warning) IsLeak(templateLimit unit.Bytes) bool {
	return w.growing >= leakAge && w.limit >= 2*templateLimit
}

func scale(b unit.Bytes, factor float64) unit.Bytes { return unit.Bytes(float64(b) * factor).CeilMi() }
