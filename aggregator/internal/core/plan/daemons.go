package plan

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// Daemon is what a DaemonSet takes of each node that it runs on.
type Daemon struct {
	ref      workload.Ref
	requests unit.Resources
	Placement
}

// DaemonOf reduces a DaemonSet.
func DaemonOf(d *appsv1.DaemonSet) Daemon {
	pod := podOf(d.Spec.Template.Spec.DeepCopy())
	return Daemon{
		ref:       workload.Ref{Group: "apps", Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name},
		requests:  workload.ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})),
		Placement: PlacementOf(pod, true),
	}
}

// Room is the most that one of a workload's pods can request on a node: its allocatable, less what other DaemonSets take.
func Room(node *corev1.Node, daemons []Daemon, of workload.Ref) unit.Resources {
	room := workload.ResourcesOf(node.Status.Allocatable)
	for _, d := range daemons {
		if d.ref != of && d.Allows(node) {
			room = workload.Minus(room, workload.Lesser(d.requests, room))
		}
	}
	return room
}

// Placement says which nodes a pod may use, whatever its size.
type Placement struct {
	nodeName    string
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	daemon      bool
}

// PlacementOf reads a pod's node selector, affinity and tolerations. Daemon says that it is a DaemonSet's.
func PlacementOf(pod *corev1.Pod, daemon bool) Placement {
	return Placement{pod.Spec.NodeName, nodeaffinity.GetRequiredNodeAffinity(pod), pod.Spec.Tolerations, daemon}
}

// Allows says whether the pod may use the node.
func (p Placement) Allows(node *corev1.Node) bool { return p.barred(node) == "" }
