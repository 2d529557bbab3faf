package recommend

import (
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// A hold is a cause, other than usage, for a request to be as high as it is. They are in the order of annotation.Held.
type hold int

const (
	byMinimum hold = iota
	byStarvation
	byHeap
	byRatio
	byGuaranteed
	byHPA
	byHarm
	byPeak
	byRaise
	holds
)

// raise lifts the request for a cause, and says whether it had to.
func (z *sizing[T]) raise(to T, cause hold) bool {
	if to <= z.request {
		return false
	}
	// What goes beyond today's request is growth, and no saving that is held back.
	z.heldBy[cause] += max(min(to, z.oldRequest)-z.request, 0)
	z.request = to
	return true
}

func heldOf(cpu *sizing[unit.Millicores], memory *sizing[unit.Bytes]) annotation.Held {
	by := func(cause hold) unit.Resources {
		return unit.Resources{CPU: cpu.heldBy[cause], Memory: memory.heldBy[cause]}
	}
	return annotation.Held{
		Minimum: by(byMinimum), Starved: by(byStarvation), Heap: by(byHeap), LimitRatio: by(byRatio), Guaranteed: by(byGuaranteed), HPA: by(byHPA),
		Harm: by(byHarm), PeakMargin: by(byPeak), Raised: by(byRaise),
	}
}

func parts(h *annotation.Held) [holds]*unit.Resources {
	return [...]*unit.Resources{&h.Minimum, &h.Starved, &h.Heap, &h.LimitRatio, &h.Guaranteed, &h.HPA, &h.Harm, &h.PeakMargin, &h.Raised}
}

func totalHeld(h annotation.Held) (total unit.Resources) {
	for _, part := range parts(&h) {
		total = workload.Plus(total, *part)
	}
	return total
}
