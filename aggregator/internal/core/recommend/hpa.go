package recommend

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// amountOf picks one resource, as the plain number that an HPA's target is in.
func amountOf(resource corev1.ResourceName, r unit.Resources) int64 {
	if resource == corev1.ResourceCPU {
		return int64(r.CPU)
	}
	return int64(r.Memory)
}

// target returns the HPA target that the container's request of a resource feeds, or nil.
func (s *subject) target(resource corev1.ResourceName) *workload.Target {
	return s.Constraints.TargetOn(resource, s.name, s.role)
}

// requested is the request that a target's utilisation is a share of.
func (in *Input) requested(t workload.Target) (sum int64) {
	if pod := amountOf(t.Resource, in.Workload.Pod.Requests); pod > 0 && t.Container == "" {
		return pod
	}
	for c, admitted := range in.containers {
		if t.Covers(c.Name, c.Role) {
			sum += amountOf(t.Resource, admitted.Requests)
		}
	}
	return sum
}

// shareOfLoad is how much of a pod's usage the container must be able to reach for the whole to get to an amount. The
// busiest must get there alone, in case the others do not grow with the load. Those get their share, in case they do.
func (s *subject) shareOfLoad(t workload.Target, amount int64) int64 {
	var own, others, busiestOther int64
	for c := range s.containers {
		if series := s.Series[c.Name]; series != nil && t.Container == "" && t.Covers(c.Name, c.Role) {
			used := amountOf(t.Resource, series.Used(series.Last().Add(-day)))
			if c.Name == s.name {
				own = used
			} else {
				others, busiestOther = others+used, max(busiestOther, used)
			}
		}
	}
	share := workload.Scale(amount, max(own, 1), max(own, 1)+others)
	if own < busiestOther {
		return share
	}
	return max(share, amount-others)
}

// letHPAsFire keeps the limit high enough for usage to pass each HPA's target. It returns what the safe limit rests on.
func letHPAsFire[T amount](z *sizing[T], s *subject, resource corev1.ResourceName, basis string) string {
	for _, t := range s.Constraints.Targets {
		if t.Resource != resource || !t.Covers(s.name, s.role) || z.oldLimit == 0 {
			continue
		}
		requested := s.requested(t)
		fires, least := t.Firing(requested)
		limit := z.round(T(s.shareOfLoad(t, least)))
		// A limit that lets it fire today is enough. And a Guaranteed pod's cannot rise alone.
		if z.oldLimit > T(s.shareOfLoad(t, fires)) || z.guaranteed && t.Percent > 0 {
			limit = min(limit, z.oldLimit)
		}
		if limit > z.safe {
			z.safe, basis = limit, "what HPA "+t.HPA+" needs to fire"
			z.reason.add("The limit is at least %v, so that usage can pass the %v a pod at which HPA %s scales.", limit, z.round(T(t.ScalePoint(requested))), t.HPA)
		}
	}
	return basis
}

// holdFor keeps a request that an HPA divides by: moving it would move the number of replicas instead.
func (z *sizing[T]) holdFor(target *workload.Target) {
	if target == nil || z.oldRequest == 0 {
		return
	}
	if z.held = true; !workload.Holds(target, z.oldRequest, z.floor) {
		z.request = z.floor
		z.reason.add("The floor overrides the hold for HPA %s, which will scale later.", target.HPA)
		return
	}
	z.reason.add("Held at %v, since HPA %s targets %d%% of it.", z.oldRequest, target.HPA, target.Percent)
	z.raise(z.oldRequest, byHPA)
	z.request = z.oldRequest
}
