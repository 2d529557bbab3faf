package plan

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Recharge counts a running pod at its new size in the quotas that cover it.
func Recharge(quotas []corev1.ResourceQuota, from, to *corev1.Pod) {
	total := func(pod *corev1.Pod) workload.Requirements {
		var all resourcehelper.PodResourcesOptions
		return workload.RequirementsOf(corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, all), Limits: resourcehelper.PodLimits(pod, all)})
	}
	for i := range quotas {
		used := quotas[i].Status.Used
		for _, c := range charges {
			if _, counted := used[c.key]; counted && inScope(&quotas[i], &from.Spec, from.Status.QOSClass) {
				used[c.key] = c.d.quantity(c.in(used) + c.of(total(to)) - c.of(total(from)))
			}
		}
	}
}
