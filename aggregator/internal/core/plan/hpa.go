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

func (p Plan) requested(at moment, t workload.Target) (sum int64) {
	pod := p.workload.Pod
	if at == after {
		pod = p.pod
	}
	if t.Container == "" && t.Of(pod.Requests) > 0 {
		return t.Of(pod.Requests)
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
		if !p.opts.AsValue {
			r.Utilization = workload.Utilization(r.ScalePoint, will)
		}
		p.Retargets = append(p.Retargets, r)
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
