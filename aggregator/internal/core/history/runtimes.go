package history

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unique"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/heap"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// runtimes is what agents have seen of how a container's program sizes its memory.
type runtimes struct {
	// lastSeen is by report.Runtime: the last day on which a pod had it, or zero. Its last entry takes any that a later agent names.
	lastSeen [workload.Runtimes]int32
	// heaps has the most demanding heap of each of the last two days that had any, the later one first.
	heaps []dayHeap
}

type dayHeap struct {
	day int64
	heap.Settings
}

// add says whether the container shows anything new.
func (r *runtimes) add(day int64, c *report.Container) (isNew bool) {
	for _, runtime := range c.GetRuntimes() {
		seen := &r.lastSeen[min(uint(runtime), workload.Runtimes-1)]
		isNew, *seen = isNew || *seen == 0, max(*seen, int32(day), 1)
	}
	if c.GetHeap().GetName() == "" {
		return isNew
	}
	seen := dayHeap{day, heap.FromReport(c.GetHeap())}
	if seen.Size = unit.Bytes(amount(int64(seen.Size))); slices.Contains(r.heaps, seen) {
		return isNew
	}
	before := r.heap()
	seen.Name = unique.Make(seen.Name).Value()
	r.heaps = append(r.heaps, seen)
	slices.SortFunc(r.heaps, func(a, b dayHeap) int { return cmp.Or(cmp.Compare(b.day, a.day), byDemand(b, a)) })
	r.heaps = slices.CompactFunc(r.heaps, func(a, b dayHeap) bool { return a.day == b.day })
	r.heaps = r.heaps[:min(len(r.heaps), 2)]
	return isNew || r.heap() != before
}

// byDemand puts a heap of unknown size above all others.
func byDemand(a, b dayHeap) int {
	return cmp.Or(cmp.Compare(cmp.Or(a.Size, math.MaxInt64), cmp.Or(b.Size, math.MaxInt64)),
		cmp.Compare(bit(a.FromRequest), bit(b.FromRequest)), cmp.Compare(bit(a.FromLimit), bit(b.FromLimit)),
		cmp.Compare(a.Name, b.Name), cmp.Compare(a.Runtime, b.Runtime))
}

func (r *runtimes) heap() heap.Settings {
	if len(r.heaps) == 0 {
		return heap.Settings{}
	}
	return slices.MaxFunc(r.heaps, byDemand).Settings
}

func (r *runtimes) expire(since time.Time) {
	for i, day := range r.lastSeen {
		if !endsAfter(int64(day), since) {
			r.lastSeen[i] = 0
		}
	}
}

// Runtimes are those that any pod has had within the history.
func (s *Series) Runtimes() (seen workload.RuntimeSet) {
	for runtime, day := range s.runtimes.lastSeen {
		if day > 0 {
			seen = seen.With(report.Runtime(runtime))
		}
	}
	return seen
}

// Heap is the most demanding that the pods' own specs have had, on the day of the last report or the day before.
func (s *Series) Heap() heap.Settings {
	recent := s.runtimes
	for n := len(recent.heaps); n > 0 && recent.heaps[n-1].day < s.last/(daySeconds*1000)-1; n-- {
		recent.heaps = recent.heaps[:n-1]
	}
	return recent.heap()
}
