package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/snug-dev/snug/pkg/unit"
)

// IsVirtual says that a node stands for a service that runs pods elsewhere, as on Fargate or behind a virtual kubelet.
// Its capacity is made up, and no agent can run on it.
func IsVirtual(node *corev1.Node) bool {
	return node.Labels["type"] == "virtual-kubelet" || node.Labels["eks.amazonaws.com/compute-type"] == "fargate" ||
		node.Labels[corev1.LabelInstanceTypeStable] == "eklet" ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "virtual-kubelet.io/provider" })
}

// The marks of nodes that an autoscaler may manage. The cluster autoscaler leaves none, so a provider's node pool stands
// for it. Karpenter is first, since its nodes can have a provider's mark too.
var poolMarks = []string{
	"karpenter.sh/nodepool", "karpenter.sh/provisioner-name",
	"cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", "kubernetes.azure.com/agentpool",
	"tke.cloud.tencent.com/nodepool-id", "kops.k8s.io/instancegroup", "cluster.x-k8s.io/owner-name", "cluster.x-k8s.io/machine",
}

// PoolMark returns the label or annotation that puts a node in a managed pool, or "".
func PoolMark(node *corev1.Node) string {
	for _, key := range poolMarks {
		if node.Labels[key] != "" || node.Annotations[key] != "" {
			return key
		}
	}
	return ""
}

var notInPoolName = regexp.MustCompile(`[^a-zA-Z0-9.-]`)

// PoolOf names the nodes that are like this one: its pool, or else its instance type, or else its size.
func PoolOf(node *corev1.Node) string {
	name := node.Labels[corev1.LabelInstanceTypeStable]
	if mark := PoolMark(node); mark != "" && mark != "cluster.x-k8s.io/machine" {
		name = cmp.Or(node.Labels[mark], node.Annotations[mark])
	}
	if name == "" || name == "k3s" || name == "rke2" { // those two give every node the same type
		size := ResourcesOf(node.Status.Capacity)
		name = fmt.Sprintf("%dcpu-%dGi", size.CPU/unit.Core, (size.Memory+unit.Gi-1)/unit.Gi)
	}
	return notInPoolName.ReplaceAllString(name[:min(len(name), 63)], "-")
}

// Resizable is what a kubelet can change in a running pod, beyond its containers' requests and limits.
type Resizable struct{ MemoryLimitsDown, InitContainers bool }

// ResizableAt decides by the kubelet's version, since the API server is never older. All else is asked of that server.
func ResizableAt(kubelet string) Resizable {
	v, err := version.ParseGeneric(kubelet)
	since := func(minor uint) bool { return err == nil && v.AtLeast(version.MajorMinor(1, minor)) }
	return Resizable{MemoryLimitsDown: since(34), InitContainers: since(36)}
}
