package plan

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Retarget is a change of one of an HPA's targets.
type Retarget struct {
	// Target is as it is today.
	Target workload.Target `json:"-"`
	// ScalePoint is the AverageValue that stands in for it while pods of two sizes run together.
	ScalePoint int64 `json:"scalePoint"`
	// Utilization is what it becomes then. Zero means that it stays an AverageValue.
	Utilization int32 `json:"utilization,omitempty"`
}

// Final is the target as the change leaves it.
func (r Retarget) Final() workload.Target {
	t := r.Target
	if t.Percent, t.Value, t.Suspended, t.SuspendedOf = r.Utilization, 0, 0, 0; t.Percent == 0 {
		t.Value = r.ScalePoint
	}
	return t
}

// freedTarget is a target that no longer holds its requests.
type freedTarget struct {
	workload.Target
	// least is the lowest scale point that the advice allows, and most the utilisation that it does.
	least int64
	most  int32
}

// takeJointAdvice lays the joint advice over the plain one, and treats its targets as the values that they come to.
func (p *planner) takeJointAdvice(advice annotation.Recommendation) annotation.Recommendation {
	joint := cmp.Or(advice.WithHPA, &annotation.WithHPA{})
	p.constraints.Targets = slices.Clone(p.constraints.Targets)
	taken := unit.Resources{}
	for i, t := range p.constraints.Targets {
		point := t.ScalePoint(p.requested(before, t))
		at := slices.IndexFunc(joint.Targets, func(a annotation.HPATarget) bool {
			return a.HPA == t.HPA && a.Resource == string(t.Resource) && a.Container == t.Container
		})
		switch near := func(r unit.Resources) bool { return math.Abs(float64(t.Of(r)-point)) <= 0.02*float64(point)+1 }; {
		case at < 0 && t.Suspended > 0: // an earlier change that was cut short
			p.freed = append(p.freed, freedTarget{Target: t, least: point})
			continue
		case at < 0 || !t.OfRequest():
			continue
		case !near(joint.Targets[at].CurrentScalePoint) && !near(joint.Targets[at].ScalePoint):
			p.refuse(refuse("HPA %s scales at %s a pod, and the advice was made for %s: it follows within a minute",
				t.HPA, t.Quantity(point), t.Quantity(t.Of(joint.Targets[at].CurrentScalePoint))))
		}
		a := joint.Targets[at]
		if a.ScalePoint != a.CurrentScalePoint {
			if t.TopLoad(t.Of(a.ScalePoint)) < t.Of(a.TopLoad) {
				p.refuse(refuse("HPA %s has a maxReplicas of %d, and the advice was made for more: it follows within a minute", t.HPA, t.MaxReplicas))
			}
			point = min(point, t.Of(a.ScalePoint))
		}
		p.freed, taken = append(p.freed, freedTarget{t, point, a.Utilization}), workload.Plus(taken, t.Amount(1))
		t.Percent, t.Suspended, t.Value = 0, 0, point
		p.constraints.Targets[i] = t
	}
	advice.Containers = slices.Clone(advice.Containers)
	for _, d := range dimensions {
		if d.of(taken) == 0 {
			continue
		}
		for i := range advice.Containers {
			a := &advice.Containers[i]
			size := workload.Requirements{Requests: a.Requests, Limits: a.Limits}
			if s := d.span(workload.Requirements(joint.Containers[a.Name])); s.request > 0 {
				d.set(&size, s)
			}
			a.Requests, a.Limits = size.Requests, size.Limits
		}
		if s := d.span(workload.Requirements(joint.Pod)); s.request > 0 && d.of(p.pod.Requests) > 0 && (!p.opts.RaiseOnly || s.request > d.of(p.pod.Requests)) {
			d.set(&p.pod, s)
		}
	}
	return advice
}

// Requested is the request that a target's utilisation is a share of today.
func (p Plan) Requested(t workload.Target) int64 { return p.requested(before, t) }

// WillRequest is the same after the change.
func (p Plan) WillRequest(t workload.Target) int64 { return p.requested(after, t) }

func (p Plan) requested(at moment, t workload.Target) (sum int64) {
	d := cpu
	if t.Resource != d.name {
		d = memory
	}
	if pod := (&planner{Plan: p}).podLevel(at, d).request; t.Container == "" && pod > 0 {
		return pod
	}
	for _, c := range p.Containers {
		if t.Covers(c.Name, c.Role) {
			sum += t.Of(at.admitted(c).Requests)
		}
	}
	return sum
}

// retarget goes by the requests that are really set, which a LimitRange or the options may have kept from the advice.
func (p *planner) retarget() {
	for _, t := range p.freed {
		was, will := p.requested(before, t.Target), p.requested(after, t.Target)
		if was == will && t.Suspended == 0 {
			continue
		}
		r := Retarget{Target: t.Target, ScalePoint: min(t.ScalePoint(was), max(t.least, will*int64(t.most)/100))}
		switch {
		case p.opts.AsValue:
		case r.ScalePoint == t.ScalePoint(was):
			r.Utilization = t.UtilizationOf(was, will)
		default:
			r.Utilization = workload.Utilization(r.ScalePoint, will)
		}
		p.Retargets = append(p.Retargets, r)
	}
}

// restoreTargets goes back to earlier percentages. Any other target keeps its scale point if its request moves, as
// does one whose earlier percentage is zero.
func (p *planner) restoreTargets(earlier map[string]int32) {
	for _, t := range p.constraints.Targets {
		was, will := p.requested(before, t), p.requested(after, t)
		percent, listed := earlier[t.Metric()]
		if percent == 0 && (!t.OfRequest() || !listed && was == will || t.ScalePoint(was) == 0) {
			continue
		}
		if percent = cmp.Or(percent, t.UtilizationOf(was, will)); percent > 0 && percent == t.Percent {
			continue
		}
		r := Retarget{Target: t, ScalePoint: t.ScalePoint(was), Utilization: percent}
		if p.opts.AsValue && percent > 0 {
			r.ScalePoint, r.Utilization = workload.Scale(will, int64(percent), 100), 0
		}
		p.Retargets = append(p.Retargets, r)
	}
}

// keepPodRequest takes back the change of a resource that would move a pod-level request which is only a default, and
// which an HPA divides by. An init container, or a first request, can do that. An OOM floor may still raise it.
func (p *planner) keepPodRequest(advice annotation.Recommendation, d dimension) {
	at := slices.IndexFunc(p.constraints.Targets, func(t workload.Target) bool { return t.OfRequest() && t.Resource == d.name && t.Container == "" })
	was, will := p.podLevel(before, d).request, p.podLevel(after, d).request
	killed := slices.ContainsFunc(advice.Containers, func(a annotation.Container) bool { return floor(&a, d) > 0 })
	if at < 0 || was == 0 || will == was || will > was && killed {
		return
	}
	t := p.constraints.Targets[at]
	p.warn("the containers keep their %s: the pod's request would go from %s to %s, and HPA %s scales at %d%% of it",
		d.name, d.format(was), d.format(will), t.HPA, cmp.Or(t.Percent, t.Suspended))
	for i := range p.Containers {
		c := &p.Containers[i]
		d.set(&c.After, d.span(c.Before))
		d.set(&c.will.Requirements, d.span(c.was.Requirements))
		zero, _ := d.zeros(&c.will)
		wasZero, _ := d.zeros(&c.was)
		*zero = *wasZero
	}
}

// PodChanged says whether the plan writes another pod-level spec.resources.
func (p Plan) PodChanged() bool { return p.pod != p.workload.Pod }

// Pod returns the pod-level spec.resources before and after the change.
func (p Plan) Pod() (was, will workload.Requirements) { return p.workload.Pod, p.pod }

// WrittenPod is Pod as a manifest has it.
func (p Plan) WrittenPod() (was, will corev1.ResourceRequirements) {
	return written(workload.Container{Requirements: p.workload.Pod}), written(workload.Container{Requirements: p.pod})
}
