package packing

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// State is what a node says of itself. A node with any of these takes no pods.
type State struct {
	Cordoned bool `json:"cordoned"`
	NotReady bool `json:"notReady"`
	// Virtual says that its pods run elsewhere, as on Fargate. It has no capacity, and they take none.
	Virtual bool `json:"virtual"`
	// Deleting says that it is being deleted, or that an autoscaler has begun to remove it.
	Deleting bool `json:"deleting"`
}

// Words names what is set, such as NotReady and Cordoned.
func (s State) Words() (words []string) {
	for i, set := range []bool{s.Virtual, s.NotReady, s.Cordoned, s.Deleting} {
		if set {
			words = append(words, []string{"Virtual", "NotReady", "Cordoned", "Deleting"}[i])
		}
	}
	return words
}

type node struct {
	State
	id          int
	object      *corev1.Node // only the name, UID, labels and taints
	os, pool    string
	manager     manager
	allocatable vector
	attachLimit map[int]int64 // by the resource that stands for a CSI driver
	closed      string        // why it takes no pods, if so
	keep        string        // why it stays whatever runs on it, if so
	caveat      caveat
}

// AddNode adds a node.
func (c *Cluster) AddNode(n *corev1.Node) {
	added := &node{
		State: stateOf(n),
		id:    len(c.nodes),
		object: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name, UID: n.UID, Labels: n.Labels},
			Spec:       corev1.NodeSpec{Taints: n.Spec.Taints},
		},
		os:          cmp.Or(n.Labels[corev1.LabelOSStable], n.Status.NodeInfo.OperatingSystem, string(corev1.Linux)),
		manager:     managerOf(n),
		allocatable: make(vector, firstOther),
	}
	if added.manager != unknown || n.Labels[corev1.LabelInstanceTypeStable] != "" {
		added.pool = workload.PoolOf(n)
	}
	if !added.Virtual {
		added.allocatable = c.resources.vector(n.Status.Allocatable)
	}
	added.closed, added.keep = added.whyClosed(), added.whyKept(n)
	if added.manager == karpenter && n.Annotations[scaleDownDisabled] == "true" {
		added.caveat = caveat{text: "it has the annotation " + scaleDownDisabled + ", which Karpenter ignores"}
	}
	c.nodes = append(c.nodes, added)
	c.nodeByName[n.Name] = added
}

func stateOf(n *corev1.Node) State {
	return State{
		Cordoned: n.Spec.Unschedulable,
		NotReady: slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		}),
		Virtual:  workload.IsVirtual(n),
		Deleting: n.DeletionTimestamp != nil || hasTaint(n, "ToBeDeletedByClusterAutoscaler") || hasTaint(n, disruptedTaint.Key),
	}
}

func hasTaint(n *corev1.Node, key string) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (s State) whyClosed() string {
	switch {
	case s.Virtual:
		return "virtual"
	case s.Deleting:
		return "being deleted"
	case s.NotReady:
		return "not ready"
	case s.Cordoned:
		return "cordoned"
	}
	return ""
}

func (n *node) whyKept(object *corev1.Node) string {
	_, controlPlane := object.Labels["node-role.kubernetes.io/control-plane"]
	_, master := object.Labels["node-role.kubernetes.io/master"]
	starting := hasTaint(object, "karpenter.sh/unregistered") ||
		object.Labels["karpenter.sh/registered"] == "true" && object.Labels["karpenter.sh/initialized"] != "true"
	switch {
	case n.Virtual:
		return "it is virtual, so it has no capacity to free"
	case controlPlane || master:
		return "it runs the control plane"
	case n.Deleting: // It is too late for the rest.
		return ""
	case object.Annotations[doNotDisrupt] == "true":
		return "it has the annotation " + doNotDisrupt
	case object.Annotations[scaleDownDisabled] == "true" && n.manager != karpenter:
		return "it has the annotation " + scaleDownDisabled
	case starting:
		return "Karpenter is still starting it"
	}
	return ""
}

// A manager is what would remove a node. Several make a set.
type manager uint8

const (
	karpenter     manager = 1 << iota
	autoscaler            // the cluster autoscaler, with its default settings
	gkeAutoscaler         // the same, but local storage keeps no node
	unknown               // perhaps only a person with kubectl drain

	anyAutoscaler = autoscaler | gkeAutoscaler
)

func managerOf(n *corev1.Node) manager {
	switch mark := workload.PoolMark(n); {
	case mark == "":
		return unknown
	case strings.HasPrefix(mark, "karpenter.sh/"):
		return karpenter
	case strings.HasPrefix(mark, "cloud.google.com/"):
		return gkeAutoscaler
	}
	return autoscaler
}
