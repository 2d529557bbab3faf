package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// ResourceList leaves out the amounts that are not set.
func ResourceList(r unit.Resources) corev1.ResourceList {
	list := corev1.ResourceList{}
	if r.CPU > 0 {
		list[corev1.ResourceCPU] = *r.CPU.Quantity()
	}
	if r.Memory > 0 {
		list[corev1.ResourceMemory] = *r.Memory.Quantity()
	}
	return list
}
