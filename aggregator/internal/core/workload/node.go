package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsVirtual says that a node stands for a service that runs pods elsewhere, as on Fargate or behind a virtual kubelet.
// Its capacity is made up, and no agent can run on it.
func IsVirtual(node *corev1.Node) bool {
	return node.Labels["type"] == "virtual-kubelet" || node.Labels["eks.amazonaws.com/compute-type"] == "fargate" ||
		node.Labels[corev1.LabelInstanceTypeStable] == "eklet" ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "virtual-kubelet.io/provider" })
}
