package resize

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

const (
	// A batch of decreases is a tenth of a workload's pods, within these bounds.
	leastBatch, largestBatch = 1, 3
	// The next batch waits for this many of the node's reports.
	soakWindows = 3
	// A lowered pod is remembered this long, to be restored at once. After that, its next report sees to it.
	rememberFor = time.Hour
)

// pacer lets each workload's pods be lowered a few at a time.
type pacer struct {
	mu      sync.Mutex
	lowered map[workload.Ref]map[podKey]lowering
}

type lowering struct {
	at   time.Time
	soak time.Duration
}

// allows says whether a pod may be lowered.
func (p *pacer) allows(key podKey, replicas int, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hasPlace(key, replicas, now)
}

func (p *pacer) hasPlace(key podKey, replicas int, now time.Time) bool {
	soaking := 0
	for other, l := range p.lowered[key.workload] {
		if other != key && now.Sub(l.at) < l.soak {
			soaking++
		}
	}
	return soaking < min(max(replicas/10, leastBatch), largestBatch)
}

// take claims a place in the batch for a pod, if there is one.
func (p *pacer) take(key podKey, replicas int, l lowering) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.hasPlace(key, replicas, l.at) {
		return false
	}
	if p.lowered[key.workload] == nil {
		p.lowered[key.workload] = map[podKey]lowering{}
	}
	p.lowered[key.workload][key] = l
	return true
}

// end returns a workload's pods that were lately lowered, and forgets them.
func (p *pacer) end(ref workload.Ref) []podKey {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.lowered, ref)
	return slices.Collect(maps.Keys(p.lowered[ref]))
}

func (p *pacer) expire(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.lowered, func(_ workload.Ref, pods map[podKey]lowering) bool {
		maps.DeleteFunc(pods, func(_ podKey, l lowering) bool { return now.Sub(l.at) > rememberFor })
		return len(pods) == 0
	})
}
