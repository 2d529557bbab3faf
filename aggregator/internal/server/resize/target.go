package resize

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

// warning is an agent's word that a container is about to be killed.
type warning struct {
	limit, held, growthPerSecond unit.Bytes
	growing                      time.Duration
	// starting says that the container is in its first minutes.
	starting bool
}

func warningOf(u *report.Urgent) warning {
	w := u.GetWarning()
	return warning{
		limit: unit.Bytes(u.GetContainer().GetMemoryLimitBytes()), held: unit.Bytes(w.GetUnreclaimableBytes()),
		growthPerSecond: unit.Bytes(max(w.GetGrowthBytesPerSecond(), 0)), growing: time.Duration(w.GetGrowingSeconds()) * time.Second,
		starting: time.Unix(0, u.GetUnixNanos()).Sub(time.Unix(u.GetContainer().GetStartedUnixSeconds(), 0)) < startUp,
	}
}

// isLeak catches the leaks that rescues keep from ever being killed, which the advice therefore never sees.
func (w warning) isLeak(templateLimit unit.Bytes) bool {
	return w.growing >= leakAge && w.limit >= 2*templateLimit
}

// situation is all that one running container's size depends on.
type situation struct {
	policy policy.Policy
	// now is what the pod has, and template what a new pod would get.
	now, template workload.Requirements
	// advice is nil if there is none; settled says that it is not provisional.
	advice  *annotation.Container
	settled bool
	warning *warning
	// room is the most memory that the node could give the container. Zero means unknown.
	room     unit.Bytes
	mayLower bool
	// loops says that lowering would loop with an autoscaler.
	loops bool
	leak  bool
}

// target is the size that a container should have.
type target struct {
	workload.Requirements
	// why is the cause of a change, and stopped that of memory being held below what is needed.
	why, stopped string
}

// targetOf is pure. The planner has the last word on what it returns.
func targetOf(s situation) target {
	t := target{Requirements: s.now}
	if s.policy.Ignore || s.policy.Mode == policy.Advise {
		return t
	}
	switch {
	case s.policy.Mode == policy.Auto && s.settled:
		t.why = "to follow the advice"
		follow(&t.Requests.CPU, &t.Limits.CPU, s.advice.Requests.CPU, s.advice.Limits.CPU, s.mayLower)
		follow(&t.Requests.Memory, &t.Limits.Memory, s.advice.Requests.Memory, s.advice.Limits.Memory, s.mayLower && s.warning == nil && !s.leak)
		if t.Limits.Memory < s.now.Limits.Memory {
			t.Limits.Memory = min(max(t.Limits.Memory, s.advice.SafeLimits.Memory), s.now.Limits.Memory)
		}
	case recommend.Floor(s.advice) > 0:
		t.why = "after an OOM kill"
		follow(&t.Requests.Memory, &t.Limits.Memory, s.advice.Requests.Memory, s.advice.Limits.Memory, false)
	}
	rescued := false
	if w := s.warning; w != nil && t.Limits.Memory > 0 {
		needed := w.held + w.growthPerSecond*unit.Bytes(rescueHorizon.Seconds())
		if w.starting && float64(w.held) < nearLimit*float64(w.limit) {
			needed = 0
		}
		if limit := min(max(needed, scale(w.limit, leastRescue)), scale(w.limit, utmostRescue)).CeilMi(); limit > t.Limits.Memory {
			t.why = fmt.Sprintf("because it holds %s of %s", w.held.CeilMi(), w.limit)
			t.Limits.Memory = limit
			rescued = true
		}
	}
	s.bound(&t)
	if rescued && t.Limits.Memory > s.now.Limits.Memory {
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
func (s situation) requestFor(limit unit.Bytes) unit.Bytes {
	if s.template.Limits.Memory == 0 {
		return 0
	}
	return min(workload.Scale(limit, s.template.Requests.Memory, s.template.Limits.Memory).CeilMi(), limit)
}

// bound stops a raise of memory at the lowest ceiling. It takes away nothing that the pod has.
func (s situation) bound(t *target) {
	stopAt := func(ceiling unit.Bytes, name string) {
		request := min(t.Requests.Memory, max(ceiling, s.now.Requests.Memory))
		limit := min(t.Limits.Memory, max(ceiling, s.now.Limits.Memory))
		if request != t.Requests.Memory || limit != t.Limits.Memory {
			t.Requests.Memory, t.Limits.Memory, t.stopped = request, limit, name
		}
	}
	if base := max(s.template.Limits.Memory, s.template.Requests.Memory); base > 0 {
		most := scale(base, s.policy.ResizeMaxRatio)
		stopAt(most, fmt.Sprintf("%s, which is resize-max-ratio (%g) times the template's %s", most, s.policy.ResizeMaxRatio, base))
	}
	if s.policy.MemMax > 0 {
		stopAt(s.policy.MemMax, "mem-max, which is "+s.policy.MemMax.String())
	}
	if s.room > 0 {
		stopAt(s.room/unit.Mi*unit.Mi, "what its node holds, which is "+(s.room/unit.Mi*unit.Mi).String())
	}
	if s.leak {
		stopAt(0, "its present size, because a leak is suspected")
	}
}

func scale(b unit.Bytes, factor float64) unit.Bytes { return unit.Bytes(float64(b) * factor).CeilMi() }

// lowers says whether going from one size to another takes anything away.
func lowers(from, to workload.Requirements) bool {
	return to.Requests.CPU < from.Requests.CPU || to.Requests.Memory < from.Requests.Memory ||
		to.Limits.CPU < from.Limits.CPU || to.Limits.Memory < from.Limits.Memory
}
