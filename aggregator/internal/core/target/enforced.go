package target

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Enforced is the pod with the resources that its statuses show. Shown says that each container that runs has any.
func Enforced(pod *corev1.Pod) (has *corev1.Pod, shown bool) {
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
