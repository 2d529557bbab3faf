package recommend

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// rules are the last steps of one resource, which may look at the whole pod.
type rules[T amount] struct {
	name   corev1.ResourceName
	need   func(*subject) sizing[T]
	finish func(*subject, *sizing[T], []workload.Target)
}

var (
	cpuRules    = rules[unit.Millicores]{corev1.ResourceCPU, func(s *subject) sizing[unit.Millicores] { return s.cpu }, (*subject).concludeCPU}
	memoryRules = rules[unit.Bytes]{corev1.ResourceMemory, func(s *subject) sizing[unit.Bytes] { return s.memory }, (*subject).concludeMemory}
)

// own picks the resource's targets, those of single containers first.
func (r rules[T]) own(targets []workload.Target) (own []workload.Target) {
	for _, t := range targets {
		if t.Resource == r.name {
			own = append(own, t)
		}
	}
	slices.SortStableFunc(own, func(a, b workload.Target) int { return cmp.Compare(b.Container, a.Container) })
	return own
}

// conclude sizes each container under some HPA targets. Joint says that they are the ones advised, and not today's.
func (r rules[T]) conclude(subjects []*subject, targets []workload.Target, joint bool) []sizing[T] {
	targets = r.own(targets)
	sized := make([]sizing[T], len(subjects))
	size := func(i int, least T, t workload.Target) {
		z := r.need(subjects[i])
		if z.raise(least, byHPA) {
			z.reason.add("Raised to %v, so that the %v a pod at which HPA %s scales is at most %s of the request (hpa-max-target).",
				least, z.round(T(t.Value)), t.HPA, percent(subjects[i].policy.HPAMaxTarget))
		}
		if !z.final {
			z.keepEarlier(subjects[i].Harms[subjects[i].name], r.name)
			r.finish(subjects[i], &z, targets)
		}
		sized[i] = z
	}
	for i := range subjects {
		size(i, 0, workload.Target{})
	}
	// While an HPA adds replicas, each pod's usage stays near the scale point, so the request must have room for that.
	for _, t := range targets {
		in, busiest := subjects[0].Input, busiest(subjects, t)
		if t.OfRequest() || busiest < 0 || in.dividesByPod(t) || !joint && farBelow(subjects, t, t.Value) {
			continue
		}
		z := &sized[busiest]
		if short := in.leastRequested(t) - requestedWith(subjects, sized, t); short > 0 && !z.final {
			least := z.round(z.request + T(short))
			if !joint { // today's request has done so far
				least = min(least, z.oldRequest)
			}
			size(busiest, least, t)
		}
	}
	for _, t := range targets {
		addNoRequests(subjects, sized, t)
	}
	return sized
}

// leastRequested keeps an AverageValue target within hpa-max-target.
func (in *Input) leastRequested(t workload.Target) int64 {
	return int64(math.Ceil(float64(t.Value) / in.Policy(t.Container).HPAMaxTarget * (1 - 1e-12)))
}

// adjustable says that applying advice changes the container's requests.
func (s *subject) adjustable() bool { return !s.injected || workload.MeshOf(s.name) != nil }

// busiest returns the adjustable container that a target covers with the highest peak, or -1.
func busiest(subjects []*subject, t workload.Target) int {
	found := -1
	for i, s := range subjects {
		if t.Covers(s.name, s.role) && s.adjustable() && (found < 0 || t.Of(s.scaling.peak) > t.Of(subjects[found].scaling.peak)) {
			found = i
		}
	}
	return found
}

// requestedWith is the sum of the containers' requests that a target covers, once they are sized.
func requestedWith[T amount](subjects []*subject, sized []sizing[T], t workload.Target) (sum int64) {
	for c, admitted := range subjects[0].containers {
		if !t.Covers(c.Name, c.Role) {
			continue
		}
		if i := slices.IndexFunc(subjects, func(s *subject) bool { return s.name == c.Name }); i >= 0 && subjects[i].adjustable() && sized[i].request > 0 {
			sum += int64(sized[i].request)
		} else {
			sum += t.Of(admitted.Requests)
		}
	}
	return sum
}
