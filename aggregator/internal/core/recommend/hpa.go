package recommend

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// target returns the HPA target that the container's request of a resource feeds, or nil.
func (s *subject) target(resource corev1.ResourceName) *workload.Target {
	return s.Constraints.TargetOn(resource, s.name, s.role)
}

// dividesByPod says that a pod-level request takes the place of the containers' in a target.
func (in *Input) dividesByPod(t workload.Target) bool {
	return t.Container == "" && t.Of(in.Workload.Pod.Requests) > 0
}

// requested is the request that a target's utilisation is a share of.
func (in *Input) requested(t workload.Target) (sum int64) {
	if in.dividesByPod(t) {
		return t.Of(in.Workload.Pod.Requests)
	}
	for c, admitted := range in.containers {
		if t.Covers(c.Name, c.Role) {
			sum += t.Of(admitted.Requests)
		}
	}
	if in.dividesByDefault(t) {
		return cmp.Or(sum, t.Of(in.Workload.Pod.Limits))
	}
	return sum
}

// dividesByDefault says that a target is a share of the pod-level request that the API server fills in beside any
// pod-level limit: the sum of the containers' requests, or else that limit.
func (in *Input) dividesByDefault(t workload.Target) bool {
	return t.Container == "" && !in.dividesByPod(t) && in.Workload.Pod.Limits != unit.Resources{}
}

// addNoRequests leaves containers without a request where a first one would move what an HPA divides by.
func addNoRequests[T amount](subjects []*subject, sized []sizing[T], t workload.Target) {
	in := subjects[0].Input
	requested, needed := T(in.requested(t)), T(requestedWith(subjects, sized, t))
	if !t.OfRequest() || !in.dividesByDefault(t) || requested == 0 {
		return
	}
	for i := range sized {
		if z := &sized[i]; z.oldRequest == 0 && z.request > 0 && z.floor <= requested {
			z.heldBy = [holds]T{byHPA: max(requested-needed, 0)}
			z.request, z.held, needed = 0, true, requested
			z.reason.add("Held with no request, since HPA %s targets %d%% of the pod's %v, which a request would change.", t.HPA, cmp.Or(t.Percent, t.Suspended), requested)
		}
	}
}

// shareOfLoad is how much of a pod's usage the container must be able to reach for the whole to get to an amount. The
// busiest must get there alone, in case the others do not grow with the load. Those get their share, in case they do.
func (s *subject) shareOfLoad(t workload.Target, amount int64) int64 {
	var own, others, busiestOther int64
	for c := range s.containers {
		if series := s.Series[c.Name]; series != nil && t.Container == "" && len(s.Series) > 1 && t.Covers(c.Name, c.Role) {
			used := t.Of(series.Used(series.Last().Add(-day)))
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

// letHPAsFire keeps the limit high enough for usage to pass each HPA's target.
func letHPAsFire[T amount](z *sizing[T], s *subject, targets []workload.Target) {
	for _, t := range targets {
		if !t.Covers(s.name, s.role) || z.oldLimit == 0 {
			continue
		}
		requested := s.requested(t)
		fires, least := t.Firing(requested)
		limit := z.round(T(s.shareOfLoad(t, least)))
		// A limit that lets it fire today is enough. And a Guaranteed pod's cannot rise alone.
		if z.oldLimit > T(s.shareOfLoad(t, fires)) || z.guaranteed && t.OfRequest() {
			limit = min(limit, z.oldLimit)
		}
		if limit > z.safe {
			z.safe, z.basis = limit, "what HPA "+t.HPA+" needs to fire"
			z.reason.add("The limit is at least %v, so that usage can pass the %v a pod at which HPA %s scales.", limit, z.round(T(t.ScalePoint(requested))), t.HPA)
		}
	}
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
	z.reason.add("Held at %v, since HPA %s targets %d%% of it.", z.oldRequest, target.HPA, cmp.Or(target.Percent, target.Suspended))
	z.raise(z.oldRequest, byHPA)
	z.request = z.oldRequest
}
