// Package target says what size one container of a running or new pod should have. Resizing and the webhook share it.
package target

import (
	"fmt"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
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

// Needs is the limit that a rescue calls for.
func (w Warning) Needs() unit.Bytes {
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

// Situation is all that one container's size depends on.
type Situation struct {
	Policy policy.Policy
	// Now is what the pod has, and Template what a new pod would get.
	Now, Template workload.Requirements
	// Advice and Warning are nil if there is none.
	Advice  *annotation.Container
	Warning *Warning
	// Asked is the memory limit of a rescue that the kubelet has not carried out.
	Asked unit.Bytes
	// Room is the most memory that the node could give the container. Zero means unknown.
	Room     unit.Bytes
	MayLower bool
	Leak     bool
}

// Target is the size that a container should have.
type Target struct {
	workload.Requirements
	// Why is the cause of a change, and Stopped that of memory being held below what is needed.
	Why, Stopped string
}

// Advice is the way from a size to the target, as the planner takes it: no request means no change.
func (t Target) Advice(c *workload.Container) annotation.Container {
	advice := annotation.Container{Name: c.Name, Role: c.Role, Requests: t.Requests, Limits: t.Limits}
	if t.Requests.CPU == c.Requests.CPU && t.Limits.CPU == c.Limits.CPU {
		advice.Requests.CPU = 0
	}
	if t.Requests.Memory == c.Requests.Memory && t.Limits.Memory == c.Limits.Memory {
		advice.Requests.Memory = 0
	}
	return advice
}

// Of is pure. The planner has the last word on what it returns.
func Of(s Situation) Target {
	t := Target{Requirements: s.Now}
	if s.Policy.Ignore || s.Policy.Mode == policy.Advise {
		return t
	}
	switch {
	case s.Policy.Mode == policy.Auto && s.Advice != nil && !s.Advice.Provisional:
		if t.Why = "to follow the advice"; s.Advice.Harm != nil {
			t.Why = "to take back a decrease that did harm"
		}
		follow(&t.Requests.CPU, &t.Limits.CPU, s.Advice.Requests.CPU, s.Advice.Limits.CPU, s.MayLower)
		follow(&t.Requests.Memory, &t.Limits.Memory, s.Advice.Requests.Memory, s.Advice.Limits.Memory, s.MayLower && s.Warning == nil && !s.Leak)
		if t.Limits.Memory < s.Now.Limits.Memory {
			t.Limits.Memory = min(max(t.Limits.Memory, s.Advice.SafeLimits.Memory), s.Now.Limits.Memory)
		}
	case recommend.Floor(s.Advice) > 0:
		t.Why = "after an OOM kill"
		follow(&t.Requests.Memory, &t.Limits.Memory, s.Advice.Requests.Memory, s.Advice.Limits.Memory, false)
	}
	rescued := s.Asked > t.Limits.Memory
	if rescued {
		t.Why, t.Limits.Memory = "to keep it from an OOM kill", s.Asked
	}
	if w := s.Warning; w != nil && t.Limits.Memory > 0 {
		if limit := w.Needs(); limit > t.Limits.Memory {
			t.Why = fmt.Sprintf("because it holds %s of %s", w.held.CeilMi(), w.limit)
			t.Limits.Memory = limit
			rescued = true
		}
	}
	s.bound(&t)
	if rescued && t.Limits.Memory > s.Now.Limits.Memory {
		t.Requests.Memory = max(t.Requests.Memory, s.requestFor(t.Limits.Memory))
	}
	return t
}

// follow moves a request and a limit to the advised ones. It adds no limit, and lowers nothing unless it may.
func follow[T ~int64](request, limit *T, advisedRequest, advisedLimit T, mayLower bool) {
	if advisedRequest == 0 {
		return
	}
	if mayLower || advisedRequest > *request {
		*request = advisedRequest
	}
	if *limit > 0 && advisedLimit > 0 && (mayLower || advisedLimit > *limit) {
		*limit = advisedLimit
	}
	if *limit > 0 {
		*limit = max(*limit, *request)
	}
}

// requestFor keeps the template's ratio, never the pod's, so that one resize does not shape the next.
func (s Situation) requestFor(limit unit.Bytes) unit.Bytes {
	if s.Template.Limits.Memory == 0 {
		return 0
	}
	return min(workload.Scale(limit, s.Template.Requests.Memory, s.Template.Limits.Memory).CeilMi(), limit)
}

// bound stops a raise of memory at the lowest ceiling. It takes away nothing that the pod has.
func (s Situation) bound(t *Target) {
	stopAt := func(ceiling unit.Bytes, name string) {
		request := min(t.Requests.Memory, max(ceiling, s.Now.Requests.Memory))
		limit := min(t.Limits.Memory, max(ceiling, s.Now.Limits.Memory))
		if request != t.Requests.Memory || limit != t.Limits.Memory {
			t.Requests.Memory, t.Limits.Memory, t.Stopped = request, limit, name
		}
	}
	if base := max(s.Template.Limits.Memory, s.Template.Requests.Memory); base > 0 {
		most := scale(base, s.Policy.ResizeMaxRatio)
		stopAt(most, fmt.Sprintf("%s, which is resize-max-ratio (%g) times the template's %s", most, s.Policy.ResizeMaxRatio, base))
	}
	if s.Policy.MemMax > 0 {
		stopAt(s.Policy.MemMax, "mem-max, which is "+s.Policy.MemMax.String())
	}
	if s.Room > 0 {
		stopAt(s.Room/unit.Mi*unit.Mi, "what its node holds, which is "+(s.Room/unit.Mi*unit.Mi).String())
	}
	if s.Leak {
		stopAt(0, "its present size, because a leak is suspected")
	}
}

func scale(b unit.Bytes, factor float64) unit.Bytes { return unit.Bytes(float64(b) * factor).CeilMi() }
