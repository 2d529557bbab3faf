package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// dimension is CPU or memory, so that each rule is written once. Amounts are millicores or bytes, and zero is none.
type dimension struct {
	name corev1.ResourceName
	// step is what computed amounts are rounded up to.
	step int64
	// most is beyond any machine, and keeps sums from overflowing.
	most int64
}

var (
	cpu        = dimension{name: corev1.ResourceCPU, step: 1, most: int64(1_000_000 * unit.Core)}
	memory     = dimension{name: corev1.ResourceMemory, step: int64(unit.Mi), most: int64(1 << 20 * unit.Gi)}
	dimensions = []dimension{cpu, memory}
)

// span is a request and a limit in one dimension.
type span struct{ request, limit int64 }

func (d dimension) of(r unit.Resources) int64 {
	if d == cpu {
		return int64(r.CPU)
	}
	return int64(r.Memory)
}

func (d dimension) in(list corev1.ResourceList) int64 { return d.of(workload.ResourcesOf(list)) }

func (d dimension) span(r workload.Requirements) span { return span{d.of(r.Requests), d.of(r.Limits)} }

func (d dimension) set(r *workload.Requirements, s span) {
	if d == cpu {
		r.Requests.CPU, r.Limits.CPU = unit.Millicores(s.request), unit.Millicores(s.limit)
	} else {
		r.Requests.Memory, r.Limits.Memory = unit.Bytes(s.request), unit.Bytes(s.limit)
	}
}

// zeros says whether the request and the limit are written as 0.
func (d dimension) zeros(c *workload.Container) (request, limit *bool) {
	if d == cpu {
		return &c.Zero.CPURequest, &c.Zero.CPULimit
	}
	return &c.Zero.MemoryRequest, &c.Zero.MemoryLimit
}

// quantity takes the shorter spelling, so that a 128M in the template does not come back as 125000Ki.
func (d dimension) quantity(amount int64) resource.Quantity {
	if d == cpu {
		return *unit.Millicores(amount).Quantity()
	}
	binary, decimal := unit.Bytes(amount).Quantity(), resource.NewQuantity(amount, resource.DecimalSI)
	if amount%d.step != 0 && len(decimal.String()) < len(binary.String()) {
		return *decimal
	}
	return *binary
}

func (d dimension) format(amount int64) string {
	q := d.quantity(amount)
	return q.String()
}

// scale returns amount × numerator ÷ denominator, rounded up to a step.
func (d dimension) scale(amount, numerator, denominator int64) int64 {
	return min(workload.RoundUp(workload.Scale(amount, numerator, denominator), d.step), d.most)
}
