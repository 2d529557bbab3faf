package plan

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Cluster is where the changed pods would have to find room.
type Cluster struct {
	// Spec is the template's whole pod spec.
	Spec *corev1.PodSpec
	// NodeSelector has labels to add to the spec's, which moves the pods to a node pool. DropSelector has keys to take out.
	NodeSelector map[string]string
	DropSelector []string
	// Nodes are the cluster's. With none, the pods' size is not checked.
	Nodes []corev1.Node
	// Daemons are the cluster's DaemonSets, for whose pods a larger or moved pod must leave room.
	Daemons []Daemon
	// Quotas are those of the workload's namespace.
	Quotas  []corev1.ResourceQuota
	Rollout Rollout
}

// Rollout is how the workload's controller replaces its pods.
type Rollout struct {
	// Running is how many of the old pods hold quota now.
	Running int
	// Surge is how many pods it may add above the replicas, and Unavailable how many it may stop first.
	Surge, Unavailable int
}

// moves returns the labels that differ from the spec's.
func (s *Cluster) moves() map[string]string {
	moves := maps.Clone(s.NodeSelector)
	maps.DeleteFunc(moves, func(key, value string) bool {
		current, found := s.Spec.NodeSelector[key]
		return found && current == value
	})
	return moves
}

// newPod is a pod of the template after the change.
func (p *planner) newPod() *corev1.Pod {
	site := p.opts.Cluster
	spec := site.Spec.DeepCopy()
	spec.NodeSelector = map[string]string{}
	maps.Copy(spec.NodeSelector, site.Spec.NodeSelector)
	maps.Copy(spec.NodeSelector, site.NodeSelector)
	for _, key := range site.DropSelector {
		delete(spec.NodeSelector, key)
	}
	return podOf(spec)
}

// podOf completes a spec in place: a limit stands in for a missing request, as it usually does for GPUs.
func podOf(spec *corev1.PodSpec) *corev1.Pod {
	for c := range workload.ContainersOf(spec) {
		requests := corev1.ResourceList{}
		maps.Copy(requests, c.Resources.Limits)
		maps.Copy(requests, c.Resources.Requests)
		c.Resources.Requests = requests
	}
	return &corev1.Pod{Spec: *spec}
}
