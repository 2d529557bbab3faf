package node

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node/sandbox"
)

// resizeRetry is the pause before a resize that was Deferred or in error is tried again.
const resizeRetry = time.Second

// SetFull says whether other pods have taken all the node's room. While they have, a resize that raises a pod's
// requests is Deferred.
func (n *Node) SetFull(full bool) { n.full.Store(full) }

// resize takes a changed spec in a kubelet's two steps, each for the whole pod or not at all. It is allocated
// unless it is Infeasible or Deferred. What is allocated then goes to the cgroups, unless that is an Error.
func (p *Pod) resize(spec *corev1.Pod) {
	p.mu.Lock()
	seen := spec.Generation <= p.desired.Generation
	if !seen {
		p.desired = spec
	}
	p.mu.Unlock()
	if !seen {
		p.tryResize()
	}
}

func (p *Pod) tryResize() {
	var err error
	p.update(func() {
		p.resizePending = conditionFor(p.resizePending, corev1.PodResizePending, p.allocate())
		var answer refusal
		answer, err = p.actuate()
		p.resizeError = conditionFor(p.resizeError, corev1.PodResizeInProgress, answer)
		if p.resizeError != nil || p.resizePending != nil && p.resizePending.Reason == corev1.PodReasonDeferred {
			p.retryResize()
		}
	})
	p.node.fault(err)
}

func (p *Pod) retryResize() {
	if p.resizeTimer != nil {
		p.resizeTimer.Stop()
	}
	p.resizeTimer = time.AfterFunc(resizeRetry, func() {
		if p.ctx.Err() == nil {
			p.tryResize()
		}
	})
}

// refusal is the kubelet's answer to one generation of a pod. The zero value is none.
type refusal struct {
	reason, message string
	generation      int64
}

func conditionFor(old *corev1.PodCondition, kind corev1.PodConditionType, r refusal) *corev1.PodCondition {
	if r.reason == "" {
		return nil
	}
	since := metav1.Now()
	if old != nil && old.ObservedGeneration == r.generation {
		since = old.LastTransitionTime
	}
	return &corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: r.reason, Message: r.message, ObservedGeneration: r.generation, LastTransitionTime: since,
	}
}

func (p *Pod) allocate() refusal {
	refuse := func(reason, format string, args ...any) refusal {
		return refusal{reason, fmt.Sprintf(format, args...), p.desired.Generation}
	}
	desired := slices.Concat(p.desired.Spec.InitContainers, p.desired.Spec.Containers)
	var want, have unit.Resources
	changesCPU := false
	for i, c := range p.containers {
		w, h := amounts(desired[i].Resources.Requests), amounts(c.allocated.Requests)
		want.CPU, want.Memory, have.CPU, have.Memory = want.CPU+w.CPU, want.Memory+w.Memory, have.CPU+h.CPU, have.Memory+h.Memory
		changesCPU = changesCPU || w.CPU != h.CPU
	}
	const (
		overCapacity = "Node didn't have enough capacity: %s, requested: %d, capacity: %d"
		noRoom       = "Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d"
	)
	switch memory, full := p.node.options.Memory, p.node.full.Load(); {
	case changesCPU && p.node.options.StaticCPUManager && p.spec.Status.QOSClass == corev1.PodQOSGuaranteed:
		return refuse(corev1.PodReasonInfeasible, `Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"`)
	case want.Memory > memory:
		return refuse(corev1.PodReasonInfeasible, overCapacity, "memory", want.Memory, memory)
	case want.CPU > nodeCPU:
		return refuse(corev1.PodReasonInfeasible, overCapacity, "cpu", want.CPU, nodeCPU)
	case full && want.Memory > have.Memory:
		return refuse(corev1.PodReasonDeferred, noRoom, "memory", want.Memory, memory-have.Memory, memory)
	case full && want.CPU > have.CPU:
		return refuse(corev1.PodReasonDeferred, noRoom, "cpu", want.CPU, nodeCPU-have.CPU, nodeCPU)
	}
	p.allocatedGeneration = p.desired.Generation
	for i, c := range p.containers {
		c.allocated, c.status.AllocatedResources = &desired[i].Resources, desired[i].Resources.Requests
	}
	return refusal{}
}

// actuate refuses to lower a memory limit to the container's usage or below, page cache included.
func (p *Pod) actuate() (refusal, error) {
	for _, c := range p.containers {
		limit, old := amounts(c.allocated.Limits).Memory, limitsOf(c).Memory
		if c.cgroup == nil || limit == 0 || old > 0 && limit >= old {
			continue
		}
		if usage, err := c.cgroup.MemoryUsage(); err != nil || usage >= limit {
			return refusal{corev1.PodReasonError, fmt.Sprintf(
				"cannot decrease memory limits: attempting to set container %q memory limit (%d) below current usage (%d)", c.name, limit, usage,
			), p.allocatedGeneration}, err
		}
	}
	for _, c := range p.containers {
		c.status.Resources = c.allocated
	}
	err := p.limitPod()
	for _, c := range p.containers {
		if c.cgroup != nil && err == nil {
			err = p.limit(c.cgroup, limitsOf(c))
		}
	}
	return refusal{}, err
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
	return p.limit(p.cgroup, unit.Resources{Memory: max(together, largestInit)})
}

func (p *Pod) limit(cgroup *sandbox.Cgroup, limits unit.Resources) error {
	if err := cgroup.Limit(limits); err != nil || !p.node.options.Swap {
		return err
	}
	return cgroup.AllowSwap()
}

func limitsOf(c *container) unit.Resources { return amounts(c.status.Resources.Limits) }

func amounts(list corev1.ResourceList) unit.Resources {
	return unit.Resources{CPU: unit.Millicores(list.Cpu().MilliValue()), Memory: unit.Bytes(list.Memory().Value())}
}
