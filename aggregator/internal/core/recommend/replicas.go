package recommend

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// fewestReplicas leaves a pod while another is replaced.
const fewestReplicas = 2

// adviseReplicas finds the fewest pods that would have carried the busiest load on record without the HPA adding one. It
// takes an HPA on CPU, since nothing else bounds what each of fewer pods would use.
func (in *Input) adviseReplicas(advice annotation.Recommendation, subjects []*subject) *annotation.Replicas {
	targets := in.Constraints.Targets
	at := slices.IndexFunc(targets, func(t workload.Target) bool { return t.Resource == corev1.ResourceCPU })
	starved := func(c annotation.Container) bool {
		return c.Held.Starved != unit.Resources{} || c.Harm != nil || Floor(&c) > 0
	}
	if at < 0 || advice.Provisional || in.Workload.Replicas > int(targets[at].MinReplicas) || slices.ContainsFunc(advice.Containers, starved) {
		return nil
	}
	cpu := targets[at]
	r := &annotation.Replicas{HPA: cpu.HPA, MinReplicas: fewestReplicas, CurrentMinReplicas: cpu.MinReplicas}
	carries := func(t workload.Target) int64 { return min(t.ScalePoint(in.requested(t)), in.requested(t)) }
	for _, t := range targets {
		if t.HPA != cpu.HPA || t.Suspended > 0 || !in.hasAllRequests(t) || !allMeasured(subjects, t) || carries(t) == 0 {
			return nil
		}
		needed := math.Ceil(idleMargin * float64(recorded(subjects, t).load) / float64(carries(t)))
		r.MinReplicas = max(r.MinReplicas, int32(min(needed, float64(cpu.MinReplicas))))
	}
	if r.MinReplicas >= r.CurrentMinReplicas {
		return nil
	}
	r.Reason = fmt.Sprintf("Its busiest load on record was %v in all, which %d pods carry at %v each with a fifth to spare.",
		unit.Millicores(recorded(subjects, cpu).load), r.MinReplicas, unit.Millicores(carries(cpu)))
	return r
}

// settleReplicas lets a lower minimum wait for the period, and keeps a reason with its number.
func settleReplicas(old, fresh *annotation.Replicas, mayFall bool) *annotation.Replicas {
	switch {
	case fresh == nil, old != nil && (fresh.MinReplicas > old.MinReplicas || fresh.CurrentMinReplicas != old.CurrentMinReplicas):
		return fresh
	case !mayFall, old != nil && fresh.MinReplicas == old.MinReplicas:
		return old
	}
	return fresh
}
