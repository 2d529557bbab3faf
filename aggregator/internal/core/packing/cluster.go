// Package packing works out which nodes could be emptied together, and where their pods would go.
//
// It is pure: fill a Cluster with API objects, then call Consolidate. It follows kube-scheduler's rules and,
// where it cannot be sure, keeps the node.
package packing

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Cluster is what packing needs to know of a cluster. It keeps no object that it is given, so that
// a caller can feed it one page of a list at a time.
//
// Add CSINodes after nodes, and pods after everything else.
type Cluster struct {
	resources  resourceIndex
	nodes      []*node
	nodeByName map[string]*node
	pods       []*pod
	namespaces map[string]workload.LabelSet
	budgets    map[string][]budget // by namespace
	volumes    map[string]*volume  // by the PersistentVolume's name
	claims     map[objectName]*claim

	// Replicas have the same rules, which are kept once.
	nodeRules map[string]*nodeRules
	peerRules map[string]*peerRules
}

type objectName struct{ namespace, name string }

func (n objectName) String() string { return n.namespace + "/" + n.name }

type node struct {
	id          int
	object      *corev1.Node // only the name, UID, labels and taints
	allocatable vector
	attachLimit map[int]int64 // by the resource that stands for a CSI driver
	closed      string        // why it takes no pods, if so
	keep        string        // why it stays whatever runs on it, if so
}

type budget struct {
	name      string
	selector  labels.Selector
	exhausted bool
}

// NewCluster returns an empty cluster.
func NewCluster() *Cluster {
	return &Cluster{
		resources:  newResourceIndex(),
		nodeByName: map[string]*node{},
		namespaces: map[string]workload.LabelSet{},
		budgets:    map[string][]budget{},
		volumes:    map[string]*volume{},
		claims:     map[objectName]*claim{},
		nodeRules:  map[string]*nodeRules{},
		peerRules:  map[string]*peerRules{},
	}
}

// AddNode adds a node.
func (c *Cluster) AddNode(n *corev1.Node) {
	added := &node{
		id: len(c.nodes),
		object: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name, UID: n.UID, Labels: n.Labels},
			Spec:       corev1.NodeSpec{Taints: n.Spec.Taints},
		},
		allocatable: c.resources.vector(n.Status.Allocatable),
		closed:      whyClosed(n),
		keep:        whyKept(n),
	}
	c.nodes = append(c.nodes, added)
	c.nodeByName[n.Name] = added
}

func whyClosed(n *corev1.Node) string {
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return "not ready"
		}
	}
	switch {
	case n.DeletionTimestamp != nil:
		return "being deleted"
	case n.Spec.Unschedulable:
		return "cordoned"
	}
	return ""
}

func whyKept(n *corev1.Node) string {
	for _, role := range []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"} {
		if _, ok := n.Labels[role]; ok {
			return "it runs the control plane"
		}
	}
	for _, key := range []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", doNotDisrupt} {
		if n.Annotations[key] == "true" {
			return "it has the annotation " + key
		}
	}
	return ""
}

// AddCSINode adds a node's limits on attached volumes.
func (c *Cluster) AddCSINode(csi *storagev1.CSINode) {
	n := c.nodeByName[csi.Name]
	if n == nil {
		return
	}
	n.attachLimit = map[int]int64{}
	for _, driver := range csi.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			n.attachLimit[c.resources.attachments(driver.Name)] = int64(*driver.Allocatable.Count)
		}
	}
}

// AddNamespace adds a namespace's labels, which pod affinity can select by.
func (c *Cluster) AddNamespace(ns *corev1.Namespace) {
	c.namespaces[ns.Name] = workload.NewLabelSet(ns.Labels)
}

// AddBudget adds a disruption budget.
func (c *Cluster) AddBudget(pdb *policyv1.PodDisruptionBudget) {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil {
		return // Eviction ignores such a budget too.
	}
	c.budgets[pdb.Namespace] = append(c.budgets[pdb.Namespace], budget{
		name:      pdb.Name,
		selector:  selector,
		exhausted: pdb.Status.DisruptionsAllowed <= 0,
	})
}

// whyNotEvictable says why the Eviction API would refuse the pod, if it would.
func (c *Cluster) whyNotEvictable(p *corev1.Pod) string {
	covered := ""
	for _, b := range c.budgets[p.Namespace] {
		switch {
		case !b.selector.Matches(labels.Set(p.Labels)):
		case b.exhausted:
			return "is under the disruption budget " + b.name + ", which allows no eviction"
		case covered != "":
			return "is under two disruption budgets, " + covered + " and " + b.name + ", so it cannot be evicted"
		default:
			covered = b.name
		}
	}
	return ""
}
