package recommend

import (
	"math"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	leastBump = 100 * unit.Mi
	// A kill this soon after one at a lower limit shows that the last step was too small.
	quickRepeat = time.Hour
	biggestStep = 2.0
	// A leak is suspected once kills at this many rising limits each ended this long a steady growth.
	leakLimits = 3
	leakGrowth = time.Minute
)

// oomFloor is what a container's recent kills call for.
type oomFloor struct {
	// floor is the least request, or zero. It comes from kill.
	floor unit.Bytes
	kill  history.Kill
	// escalated says that the step was bigger than the policy's, after a quick repeat.
	escalated bool
	leak      bool
	last      *annotation.OOM
}

// base is the amount that a kill shows to be too little, or zero if the container was not at fault.
func base(k history.Kill) unit.Bytes {
	switch {
	case k.AtLimit():
		return k.Limit
	case k.Usage > k.Request:
		return k.Usage
	default:
		return 0
	}
}

func (s *subject) findFloor() (f oomFloor) {
	kills, since := s.series.Kills(), s.since(s.floorLifetime())
	if !s.leaking(kills) {
		for len(kills) > 0 && !kills[0].Time.After(since) {
			kills = kills[1:]
		}
	}
	if len(kills) > 0 {
		if s.policy.OOMProtection {
			f = floorOf(kills, s.policy.OOMBumpRatio)
		}
		last := kills[len(kills)-1]
		f.last = &annotation.OOM{Time: last.Time.Truncate(time.Second), Cause: CauseOf(last.Cause), Limit: last.Limit}
	}
	if f = s.keepLostFloor(f); f.last != nil {
		f.last.Floor = min(f.floor, s.memoryCap().amount)
	}
	return f
}

// leaking reports whether a leak was found, however long ago, and still ends in kills.
// They count for as long as usage does, which would else take over the raising.
func (s *subject) leaking(kills []history.Kill) bool {
	limit, since := leakLimit(kills), s.since(max(s.policy.OOMHistory, s.policy.Memory.History))
	for _, k := range slices.Backward(kills) {
		if k.AtLimit() && k.Limit >= limit {
			return limit > 0 && k.Growing >= leakGrowth && k.Time.After(since)
		}
	}
	return false
}

// floorOf takes the highest floor of any one kill, so that kills never compound.
func floorOf(kills []history.Kill, bump float64) (f oomFloor) {
	leakingAt := leakLimit(kills)
	f.leak = leakingAt > 0
	repeats := make([]int, len(kills)) // how many quick raises led up to each kill
	for i, k := range kills {
		from := base(k)
		if from == 0 || f.leak && from >= leakingAt {
			continue
		}
		for j := i - 1; j >= 0 && k.Time.Sub(kills[j].Time) <= quickRepeat; j-- {
			if provedTooSmall(kills[j], k, bump) {
				repeats[i] = max(repeats[i], repeats[j]+1)
			}
		}
		step := max(bump, min(math.Pow(bump, float64(1+2*repeats[i])), biggestStep))
		if floor := max(scale(from, step), from+leastBump).CeilMi(); floor > f.floor {
			f.floor, f.kill, f.escalated = floor, k, scale(from, step) > max(scale(from, bump), from+leastBump)
		}
	}
	return f
}

// provedTooSmall says that the step after one kill was taken, and that the next kill shows it to be too small. A limit
// that is only a little higher was no such step, as when pods of two sizes start together. And a kill that an agent
// found at its own start is dated then, with the limit of then, so it may be the very kill that caused the step.
func provedTooSmall(earlier, later history.Kill, bump float64) bool {
	return earlier.AtLimit() && later.AtLimit() && !earlier.Retold && !later.Retold &&
		later.Limit > earlier.Limit && later.Limit >= scale(earlier.Limit, bump)
}

// leakLimit returns the limit at which the kills came to look like a leak, or zero.
func leakLimit(kills []history.Kill) unit.Bytes {
	var highest, found unit.Bytes
	rises := 0
	for _, k := range kills {
		if !k.AtLimit() || k.Limit <= highest {
			continue
		}
		highest = k.Limit
		if k.Growing < leakGrowth {
			rises, found = 0, 0
		} else if rises++; rises == leakLimits {
			found = k.Limit
		}
	}
	return found
}

// CauseOf names the cause of a kill as the annotation does.
func CauseOf(cause report.Cause) annotation.Cause {
	switch cause {
	case report.Cause_CAUSE_NODE:
		return annotation.CauseNode
	case report.Cause_CAUSE_EVICTION:
		return annotation.CauseEviction
	default:
		return annotation.CauseLimit
	}
}

func (f oomFloor) explain(r *reason) {
	what := "was killed at its limit of"
	switch {
	case f.kill.Cause == report.Cause_CAUSE_EVICTION:
		what = "was evicted while above its request, at"
	case !f.kill.AtLimit():
		what = "was killed when memory ran out while it was above its request, at"
	}
	r.add("OOM floor of %v: the container %s %v on %s.", f.floor, what, base(f.kill).CeilMi(), f.kill.Time.Format("Jan 2 15:04 MST"))
	if f.escalated {
		r.add("The step is bigger because the limit had been raised within the hour.")
	}
}
