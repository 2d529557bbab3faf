package recommend

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Crane returns advice as Crane's annotation has it: the requests of the template's ordinary containers. Containers that
// are warming up are left out, unless the workload has an OOM floor.
func Crane(advice annotation.Recommendation, in Input) annotation.Crane {
	rescuing := slices.ContainsFunc(advice.Containers, func(c annotation.Container) bool { return Floor(&c) > 0 })
	var crane annotation.Crane
	for _, c := range advice.Containers {
		if c.Role != annotation.RoleApp || c.Injected || c.Provisional && !rescuing || c.Requests == (unit.Resources{}) {
			continue
		}
		s := subject{Input: &in, name: c.Name, role: c.Role, policy: in.Policy(c.Name)}
		now := workload.Requirements(ptr.Deref(c.Running, annotation.Size{}))
		if written := in.Workload.Container(c.Name); written != nil {
			now = in.Constraints.AdmittedContainer(written).Requirements
		}
		crane.Containers = append(crane.Containers, annotation.CraneContainer{Name: c.Name, Target: unit.Resources{
			CPU:    craneTarget(1, cpuOf(&c), now.Requests.CPU, now.Limits.CPU, min(s.policy.CraneMin.CPU, s.cpuCap().amount), s.target(corev1.ResourceCPU)),
			Memory: craneTarget(unit.Mi, memoryOf(&c), now.Requests.Memory, now.Limits.Memory, min(s.policy.CraneMin.Memory, s.memoryCap().amount), s.target(corev1.ResourceMemory)),
		}})
	}
	return crane
}

// craneTarget is a request from which a tool that keeps today's ratio gets a safe limit, whatever the policy says of limits.
func craneTarget[T amount](grain T, advised numbers[T], request, limit, minimum T, hpa *workload.Target) T {
	if hpa != nil { // anything more would undo the hold
		return advised.request
	}
	target := max(advised.request, workload.RoundUp(minimum, grain))
	if request == 0 || limit == 0 {
		return target
	}
	least := min(advised.safe, advised.limit)
	needed := workload.RoundUp(workload.Scale(least, request, limit), grain)
	if least <= limit { // today's request gives today's limit, so rounding is no cause to raise it
		needed = min(needed, request)
	}
	return max(target, needed)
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
