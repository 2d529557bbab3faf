package catalog

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/unit"
)

// Node is what advice needs of a node.
type Node struct {
	// Allocatable is zero for a virtual node, which makes its own up.
	Allocatable unit.Resources
	Pool        string
}

func reduceNode(node *corev1.Node) *Node {
	reduced := &Node{Pool: informer.Shared(workload.PoolOf(node))}
	if !workload.IsVirtual(node) {
		reduced.Allocatable = workload.ResourcesOf(node.Status.Allocatable)
	}
	return reduced
}

// Node returns the named node, or nil.
func (c *Catalog) Node(name string) *Node { return c.nodes.Get("", name) }

// nodeChanged tells no workload, as nodes come and go all day. Each sees the new size with its next report.
func (c *Catalog) nodeChanged(_ informer.Name, before, after *Node) {
	if before != nil && after != nil && before.Allocatable == after.Allocatable {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	grow := func(node *Node) {
		c.largestNode.CPU = max(c.largestNode.CPU, node.Allocatable.CPU)
		c.largestNode.Memory = max(c.largestNode.Memory, node.Allocatable.Memory)
	}
	if before == nil {
		grow(after)
		return
	}
	c.largestNode = unit.Resources{}
	for _, node := range c.nodes.All() {
		grow(node)
	}
}

// Pool names the node's pool for a DaemonSet. It is empty for other workloads, and for a node that is not known.
func (c *Catalog) Pool(of workload.Ref, node string) string {
	if of.Kind != "DaemonSet" || of.Group != "apps" {
		return ""
	}
	return cmp.Or(c.Node(node), &Node{}).Pool
}
