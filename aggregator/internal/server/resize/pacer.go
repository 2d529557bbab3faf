package resize

import (
	"maps"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

const (
	// A batch of decreases is a tenth of a workload's pods, within these bounds.
	leastBatch, largestBatch = 1, 3
	// The next batch waits for this many of the node's reports.
	soakWindows = 3
	// Throttling in this many more of a lowered pod's periods than before is new.
	newThrottling = 0.05
	// A lowered pod is watched for throttling this long.
	watchFor = time.Hour
	// A leak that a warning showed is suspected for this long after the latest such warning.
	leakLifetime = 7 * 24 * time.Hour
)

// pacer lets each workload's pods be lowered a few at a time, and remembers the signs of harm that stop
// its resizing.
type pacer struct {
	mu        sync.Mutex
	workloads map[workload.Ref]*pace
}

type pace struct {
	haltedUntil time.Time
	lowered     map[string]lowering  // by pod
	leaking     map[string]time.Time // by container
}

type lowering struct {
	at        time.Time
	soak      time.Duration
	throttled float64 // before it
}

func (p *pacer) of(ref workload.Ref) *pace {
	if p.workloads[ref] == nil {
		p.workloads[ref] = &pace{lowered: map[string]lowering{}, leaking: map[string]time.Time{}}
	}
	return p.workloads[ref]
}

// allows says whether one more of a workload's pods may be lowered.
func (p *pacer) allows(w *workload.Workload, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workloads[w.Ref].allows(w.Replicas, now)
}

func (p *pace) allows(replicas int, now time.Time) bool {
	if p == nil {
		return true
	}
	soaking := 0
	for _, l := range p.lowered {
		if now.Sub(l.at) < l.soak {
			soaking++
		}
	}
	return !now.Before(p.haltedUntil) && soaking < min(max(replicas/10, leastBatch), largestBatch)
}

// take claims a place in the batch for a pod, if there is one.
func (p *pacer) take(w *workload.Workload, pod string, l lowering) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.of(w.Ref).allows(w.Replicas, l.at) {
		return false
	}
	p.of(w.Ref).lowered[pod] = l
	return true
}

// halt stops a workload's decreases, and says whether it had any under way.
func (p *pacer) halt(ref workload.Ref, now time.Time, length time.Duration) (interrupted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.of(ref)
	interrupted = len(state.lowered) > 0
	state.haltedUntil = now.Add(length)
	clear(state.lowered)
	return interrupted
}

// hurt says whether a pod that was lowered is throttled more than it was.
func (p *pacer) hurt(ref workload.Ref, pod string, throttled float64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if state := p.workloads[ref]; state != nil {
		l, found := state.lowered[pod]
		return found && throttled > l.throttled+newThrottling
	}
	return false
}

func (p *pacer) suspectLeak(ref workload.Ref, container string, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.of(ref).leaking[container] = now
}

func (p *pacer) leaks(ref workload.Ref, container string, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.workloads[ref]
	return state != nil && now.Sub(state.leaking[container]) < leakLifetime
}

func (p *pacer) expire(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.workloads, func(_ workload.Ref, state *pace) bool {
		maps.DeleteFunc(state.lowered, func(_ string, l lowering) bool { return now.Sub(l.at) > watchFor })
		maps.DeleteFunc(state.leaking, func(_ string, at time.Time) bool { return now.Sub(at) >= leakLifetime })
		return len(state.lowered)+len(state.leaking) == 0 && now.After(state.haltedUntil)
	})
}
