package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// resize brings the cgroups to a changed spec, unless it asks for more memory than the node has.
func (p *Pod) resize(spec *corev1.Pod) {
	p.mu.Lock()
	seen := spec.Generation <= p.generation
	p.mu.Unlock()
	if seen {
		return
	}
	wanted := slices.Concat(spec.Spec.InitContainers, spec.Spec.Containers)
	var requested unit.Bytes
	for _, c := range wanted {
		requested += unit.Bytes(c.Resources.Requests.Memory().Value())
	}

	var errs []error
	p.update(func() {
		p.generation, p.conditions = spec.Generation, nil
		if room := p.node.options.Memory; requested > room {
			p.conditions = []corev1.PodCondition{{
				Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible,
				Message:            fmt.Sprintf("Node didn't have enough capacity: memory, requested: %d, capacity: %d", requested, room),
				ObservedGeneration: spec.Generation, LastTransitionTime: metav1.Now(),
			}}
			return
		}
		for i, c := range p.containers {
			c.status.Resources = &wanted[i].Resources
		}
		errs = append(errs, p.limitPod())
		for _, c := range p.containers {
			if c.cgroup != nil {
				errs = append(errs, c.cgroup.Limit(limitsOf(c)))
			}
		}
	})
	for _, err := range errs {
		p.node.fault(err)
	}
}

// limitPod gives the pod the sum of its containers' memory limits, if they all have one.
func (p *Pod) limitPod() error {
	var together, largestInit unit.Bytes
	for _, c := range p.containers {
		switch limit := limitsOf(c).Memory; {
		case limit == 0 || p.cgroup == nil:
			return nil
		case c.init && !c.sidecar:
			largestInit = max(largestInit, together+limit)
		default:
			together += limit
		}
	}
	return p.cgroup.Limit(unit.Resources{Memory: max(together, largestInit)})
}

func limitsOf(c *container) unit.Resources {
	limits := c.status.Resources.Limits
	return unit.Resources{CPU: unit.Millicores(limits.Cpu().MilliValue()), Memory: unit.Bytes(limits.Memory().Value())}
}
