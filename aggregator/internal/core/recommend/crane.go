package recommend

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Crane returns advice as Crane's annotation has it: the requests of the template's ordinary containers, never
// below the policy's minimum. Containers that are warming up are left out, unless the workload has an OOM floor.
func Crane(advice annotation.Recommendation, in Input) annotation.Crane {
	rescuing := slices.ContainsFunc(advice.Containers, func(c annotation.Container) bool { return Floor(&c) > 0 })
	var crane annotation.Crane
	for _, c := range advice.Containers {
		if c.Role != annotation.RoleApp || c.Injected || c.Provisional && !rescuing || c.Requests == (unit.Resources{}) {
			continue
		}
		s := subject{Input: &in, name: c.Name, role: c.Role, policy: in.Policy(c.Name)}
		target := c.Requests
		// The minimum would undo a hold for an HPA.
		if s.target(corev1.ResourceCPU) == nil || target.CPU == 0 {
			target.CPU = max(target.CPU, min(s.policy.CPUMin, s.cpuCap().amount))
		}
		if s.target(corev1.ResourceMemory) == nil || target.Memory == 0 {
			target.Memory = max(target.Memory, min(s.policy.MemMin.CeilMi(), s.memoryCap().amount))
		}
		crane.Containers = append(crane.Containers, annotation.CraneContainer{Name: c.Name, Target: target})
	}
	return crane
}

// percentileRule is Crane's: a percentile in which each sample weighs as much as its own value, with a margin.
func (z *sizing[T]) percentileRule(model policy.Model, counts *history.Counts, most T, seen string) {
	var total, value float64
	for bucket, n := range counts.All() {
		total += bucket.Value() * float64(n)
	}
	left := model.Percentile * total
	for bucket, n := range counts.All() {
		value = bucket.Value()
		if left -= value * float64(n); left <= 0 {
			break
		}
	}
	value = min(value, float64(most))
	z.request = z.round(max(ceil[T](value*(1+model.Margin)/model.TargetUtilization), 1))
	z.reason.add("%v by Crane's rule: %s of the load in %s came at or below %v; plus %s, for a utilisation of %s.",
		z.request, percent(model.Percentile), seen, z.round(ceil[T](value)), percent(model.Margin), percent(model.TargetUtilization))
}
