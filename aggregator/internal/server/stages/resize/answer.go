package resize

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
)

// answer is why the kubelet has not carried out a resize. The zero value is none.
type answer struct{ reason, message string }

// avoid says until when each kind of change is left out of a pod's resizes, since the kubelet refused it.
type avoid struct{ cpu, lowerMemoryLimit, higherRequests time.Time }

// The CPU manager never relents, page cache seldom does, and a full node may soon.
const avoidCPU, avoidLowerMemoryLimit, avoidHigherRequests = 7 * 24 * time.Hour, 12 * time.Hour, time.Hour

// enforced is the pod with the resources that its statuses show. Shown says that each container that runs has any.
func enforced(pod *corev1.Pod) (has *corev1.Pod, shown bool) {
	has = pod.DeepCopy()
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for c := range workload.ContainersOf(&has.Spec) {
		i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
		if i < 0 || statuses[i].Resources == nil {
			continue
		}
		status := statuses[i].Resources
		if shown = true; pod.Status.QOSClass == corev1.PodQOSGuaranteed && pod.Spec.Resources == nil {
			// The status has a memory request as soon as it is allocated, though the limit may yet be refused.
			status = &corev1.ResourceRequirements{Requests: status.Limits, Limits: status.Limits}
		}
		takeFrom(c.Resources.Requests, status.Requests)
		takeFrom(c.Resources.Limits, status.Limits)
	}
	return has, shown
}

func takeFrom(spec, status corev1.ResourceList) {
	const leastCPU = 10 // cgroups hold no less
	for name, amount := range status {
		asked, set := spec[name]
		if set && (name == corev1.ResourceMemory || name == corev1.ResourceCPU && max(asked.MilliValue(), amount.MilliValue()) > leastCPU) {
			spec[name] = amount
		}
	}
}

// answerOf leaves out an answer to an earlier spec.
func answerOf(pod *corev1.Pod) (found answer) {
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue || c.ObservedGeneration > 0 && c.ObservedGeneration < pod.Generation:
		case c.Type == corev1.PodResizePending:
			return answer{c.Reason, c.Message}
		case c.Type == corev1.PodResizeInProgress && c.Reason == corev1.PodReasonError:
			found = answer{c.Reason, c.Message}
		}
	}
	return found
}

// hear takes the kubelet's answer. It returns the pod to plan from, which is the enforced one where the spec is in the way.
func (r *Resizer) hear(key podKey, pod *corev1.Pod) *corev1.Pod {
	has, shown := enforced(pod)
	said, state := answerOf(pod), r.stateOf(key)
	cpu, lowerLimit, higherLimit := differences(has, pod)
	if len(state.awaited) > 0 && shown && patchOf(has, pod) == nil && said == (answer{}) {
		r.resized(key, pod)
	} else if len(state.awaited) > 0 {
		r.readAgain(key, state.asked, time.Minute)
	}
	if said == (answer{}) || patchOf(has, pod) == nil {
		return pod
	}
	r.tell(key, referenceTo(pod), said)
	now, avoid, guaranteed := r.clock.Now(), state.avoid, pod.Status.QOSClass == corev1.PodQOSGuaranteed
	switch {
	case said.reason == corev1.PodReasonDeferred && !higherLimit:
		return pod // it may yet find room, and a rescue takes it back
	case said.reason == corev1.PodReasonError && !lowerLimit && !cpu:
		return pod // as when the container was killed just then: the kubelet tries again, and nothing else is in a rescue's way
	case said.reason == corev1.PodReasonError && lowerLimit:
		avoid.lowerMemoryLimit = now.Add(avoidLowerMemoryLimit)
	case said.reason == corev1.PodReasonDeferred && guaranteed: // its limit cannot rise alone
		avoid.cpu = now.Add(avoidHigherRequests)
	case said.reason != corev1.PodReasonDeferred && cpu:
		avoid.cpu = now.Add(avoidCPU)
	default:
		avoid.higherRequests = now.Add(avoidHigherRequests)
	}
	r.edit(key, func(state *podState) { state.avoid = avoid })
	return has
}

func differences(from, to *corev1.Pod) (cpu, lowerMemoryLimit, higherMemoryLimit bool) {
	will := workload.FromPod(to)
	for i, a := range workload.FromPod(from).Containers {
		b := will.Containers[i]
		cpu = cpu || a.Requests.CPU != b.Requests.CPU || a.Limits.CPU != b.Limits.CPU
		lowerMemoryLimit, higherMemoryLimit = lowerMemoryLimit || b.Limits.Memory < a.Limits.Memory, higherMemoryLimit || b.Limits.Memory > a.Limits.Memory
	}
	return cpu, lowerMemoryLimit, higherMemoryLimit
}

func (r *Resizer) tell(key podKey, holder *corev1.ObjectReference, said answer) {
	reason, text := event.ResizeInfeasible, "The node cannot hold the new size, so it is taken back"
	switch said.reason {
	case corev1.PodReasonDeferred:
		reason, text = event.ResizeDeferred, "The node has no room for the new size yet"
	case corev1.PodReasonError:
		reason, text = event.ResizeFailed, "The kubelet could not carry out the resize. A lower memory limit or a change of CPU is taken back, and the rest is tried again"
	}
	r.obstacle(key, holder, reason, fmt.Sprintf("%s: %.500s", text, said.message))
}

func (r *Resizer) resized(key podKey, pod *corev1.Pod) {
	r.resizes.Inc()
	r.edit(key, func(state *podState) {
		for _, message := range state.awaited {
			r.events.Send(referenceTo(pod), event.Resized, "%s", message)
		}
		state.awaited = nil
	})
}
