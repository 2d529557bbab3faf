package resize

import (
	"maps"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// This file lets each workload's pods be lowered a few at a time.

const (
	// A batch of decreases is a tenth of a workload's pods, within these bounds.
	leastBatch, largestBatch = 1, 3
	// The next batch waits for this many of the node's reports.
	soakWindows = 3
	// A lowered pod is remembered this long, to be restored at once. After that, its next report sees to it.
	rememberFor = time.Hour
)

// hasTurn says whether a pod may be lowered.
func (s *States) hasTurn(key podKey, replicas int, now time.Time) bool {
	return hasPlace(s.of(key.workload), key, replicas, now)
}

func hasPlace(state *stored.ResizeState, key podKey, replicas int, now time.Time) bool {
	soaking := 0
	for pod, l := range state.GetLowered() {
		if pod != key.name && now.Before(stored.Time(l.GetUntil())) {
			soaking++
		}
	}
	return soaking < min(max(replicas/10, leastBatch), largestBatch)
}

// takeTurn claims a place in the batch for a pod, if there is one.
func (s *States) takeTurn(key podKey, replicas int, now time.Time, soak time.Duration) (took bool) {
	s.edit(key.workload, func(state *stored.ResizeState) {
		maps.DeleteFunc(state.GetLowered(), func(_ string, l *stored.Lowering) bool { return now.Sub(stored.Time(l.GetUntil())) > rememberFor })
		if took = hasPlace(state, key, replicas, now); took {
			state.Lowered[key.name] = &stored.Lowering{Node: key.node, Until: stored.Millis(now.Add(soak))}
		}
	})
	return took
}

// halt stops a workload's decreases for a time. It returns the pods that were lately lowered, and forgets them.
func (s *States) halt(ref workload.Ref, now time.Time, length time.Duration) (lowered []podKey) {
	s.edit(ref, func(state *stored.ResizeState) {
		state.NoDecreasesUntil = max(state.GetNoDecreasesUntil(), stored.Millis(target.RoundUp(now.Add(length))))
		for pod, l := range state.GetLowered() {
			if now.Sub(stored.Time(l.GetUntil())) <= rememberFor {
				lowered = append(lowered, podKey{ref, pod, l.GetNode()})
			}
		}
		clear(state.GetLowered())
	})
	return lowered
}
