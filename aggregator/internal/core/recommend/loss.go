package recommend

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
)

// Loss says that a workload's stored history was lost, and what had been published from it.
type Loss struct {
	Time   time.Time
	Advice annotation.Recommendation
}

// recent says that the loss was within a span of now. The Loss may be nil.
func (l *Loss) recent(now time.Time, span time.Duration) bool {
	return l != nil && now.Sub(l.Time) < span
}

// Matters says whether the loss can still bear on advice.
func (l *Loss) Matters(in Input) bool {
	p := in.Policy("")
	return l.recent(in.Now, max(p.WarmUp, p.OOMHistory))
}

// lostAdvice is what was published for the container before a loss, or the zero value.
func (s *subject) lostAdvice() annotation.Container {
	if s.Loss == nil {
		return annotation.Container{}
	}
	return ptr.Deref(s.Loss.Advice.Container(s.name), annotation.Container{})
}

// keepLostFloor keeps a floor that was published, for as long as its kill would have.
func (s *subject) keepLostFloor(f oomFloor) oomFloor {
	lost := s.lostAdvice()
	oom := lost.LastOOM
	if oom == nil || oom.Floor <= f.floor || !s.policy.OOMProtection || !oom.Time.After(s.since(s.policy.OOMHistory)) {
		return f
	}
	f.floor, f.leak, f.escalated = oom.Floor, lost.SuspectedLeak, false
	f.kill = history.Kill{Time: oom.Time, Cause: report.Cause_CAUSE_LIMIT, Limit: oom.Limit}
	f.last = new(*cmp.Or(f.last, oom))

	return f
}

// lowerNothing holds a request and a limit at today's, and at those of the lost advice, while history is too short to
// bear out less.
func (z *sizing[T]) lowerNothing(lost numbers[T]) {
	if least := max(z.oldRequest, lost.request); z.request < least {
		z.request = least
		z.reason.add("Not lowered: there is too little history.")
	}
	z.safe = max(z.safe, lost.safe)
}
