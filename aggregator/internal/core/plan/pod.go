package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// moment is a new pod before or after the change, or one that runs now.
type moment int

const (
	before moment = iota
	after
	running
)

// admitted is what a pod has for the container.
func (at moment) admitted(c Container) workload.Requirements {
	return [...]workload.Requirements{c.Before, c.After, c.Running}[at]
}

// undefaulted is the same before LimitRanges have their turn.
func (at moment) undefaulted(c Container) workload.Requirements {
	written := c.was
	if at == after {
		written = c.will
	}
	return workload.Constraints{}.AdmittedContainer(&written).Requirements
}

// containerTotal is the most that the containers hold at once: sidecars run beside all that start after them.
func (p *planner) containerTotal(of func(Container) workload.Requirements, d dimension) span {
	var running, peak span
	for _, c := range p.Containers {
		s := d.span(of(c))
		with := span{running.request + s.request, running.limit + s.limit}
		peak = span{max(peak.request, with.request), max(peak.limit, with.limit)}
		if c.Role != annotation.RoleInit {
			running = with
		}
	}
	return peak
}

// podTotal is the pod-level resources where they are set, and else the containers'.
func (p *planner) podTotal(at moment) workload.Requirements {
	var total workload.Requirements
	for _, d := range dimensions {
		pod, containers := p.podLevel(at, d), p.containerTotal(at.admitted, d)
		d.set(&total, span{cmp.Or(pod.request, containers.request), cmp.Or(pod.limit, containers.limit)})
	}
	return total
}

// podLevel is spec.resources as the API server completes it: beside any limit, a missing request becomes the sum of
// those that the containers write, or else the limit. LimitRange defaults come too late to count.
func (p *planner) podLevel(at moment, d dimension) span {
	written := p.workload.Pod
	if at == after {
		written = p.pod
	}
	pod := d.span(written)
	if written.Limits != (unit.Resources{}) {
		pod.request = cmp.Or(pod.request, p.containerTotal(at.undefaulted, d).request, pod.limit)
	}
	return pod
}

func (p *planner) hasPodLevel() bool { return p.workload.Pod != workload.Requirements{} }

func (p *planner) checkPodLevel() *Refusal {
	for _, d := range dimensions {
		pod, sum := p.podLevel(after, d), p.containerTotal(after.admitted, d).request
		what, room := "request", pod.request
		if pod.limit > 0 && pod.limit < pod.request {
			what, room = "limit", pod.limit
		}
		if room > 0 && sum > room {
			return refuse("the containers' %s requests would add up to %s, above the pod-level %s of %s in spec.resources: raise that first",
				d.name, d.format(sum), what, d.format(room))
		}
		for _, c := range p.Containers {
			if limit := d.span(c.After).limit; pod.limit > 0 && limit > pod.limit {
				return refuse("%s would have a %s limit of %s, above the pod-level limit of %s in spec.resources",
					c.Name, d.name, d.format(limit), d.format(pod.limit))
			}
		}
	}
	return nil
}

func (p *planner) qos(at moment) corev1.PodQOSClass {
	var pod workload.Requirements
	for _, d := range dimensions {
		d.set(&pod, p.podLevel(at, d))
	}
	containers := make([]workload.Requirements, len(p.Containers))
	for i, c := range p.Containers {
		containers[i] = at.admitted(c)
	}
	return workload.QoS(pod, containers)
}

func (p *planner) keepQoS() *Refusal {
	class := p.qos(after)
	switch {
	case class == p.class:
		return nil
	case p.class == corev1.PodQOSBestEffort && !p.opts.InPlace:
		p.warn("the pods are BestEffort, and can only gain requests: they become %s", class)
		return nil
	case class == corev1.PodQOSGuaranteed && p.unpin():
		return nil
	}
	return refuse("the pods' QoS class would change from %s to %s", p.class, class)
}

// unpin keeps the pods Burstable, where the change has brought all requests to their limits.
func (p *planner) unpin() bool {
	for i := range p.Containers {
		c := &p.Containers[i]
		for parted := range workload.Unpinned(c.Before, c.After) {
			d := memory
			if parted.Requests.CPU != c.After.Requests.CPU {
				d = cpu
			}
			if to := d.span(parted); !c.Injected && p.bounds(d).fault(d, to, false) == "" {
				c.write(d, to)
				p.warn("%s gets a %s request of %s, just below its limit, so that the pods stay %s", c.Name, d.name, d.format(to.request), p.class)
				return p.qos(after) == p.class
			}
		}
	}
	return false
}

// growPod makes room in spec.resources for what the containers gain.
func (p *planner) growPod() {
	from := memory.span(p.pod)
	if !p.opts.GrowPod || from == (span{}) {
		return
	}
	was, will := p.containerTotal(before.admitted, memory), p.containerTotal(after.admitted, memory)
	to := from
	if from.request > 0 {
		to.request = max(from.request, will.request)
	}
	if from.limit > 0 {
		to.limit = max(from.limit+max(will.limit-was.limit, 0), int64(p.opts.PodMemoryLimit), to.request)
	}
	if from.request == from.limit {
		to.request = to.limit
	}
	memory.set(&p.pod, to)
}

// WriteInto gives a pod, of which the plan was made, the planned resources.
func (p Plan) WriteInto(spec *corev1.PodSpec) {
	i := 0
	for c := range workload.ContainersOf(spec) {
		was, will := p.Containers[i].Written()
		writeInto(&c.Resources, was, will)
		i++
	}
	if p.PodChanged() {
		was, will := p.WrittenPod()
		writeInto(spec.Resources, was, will)
	}
}

func writeInto(r *corev1.ResourceRequirements, was, will corev1.ResourceRequirements) {
	set := func(list *corev1.ResourceList, was, will corev1.ResourceList) {
		for name, amount := range will {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			if old, had := was[name]; !had || !old.Equal(amount) {
				(*list)[name] = amount
			}
		}
	}
	set(&r.Requests, was.Requests, will.Requests)
	set(&r.Limits, was.Limits, will.Limits)
}
