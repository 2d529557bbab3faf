package catalog

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

func (c *Catalog) followNamespaceLabels() {
	c.namespaceLabels = informer.New("namespaces", informer.From(c.clients.Typed.CoreV1().Namespaces()),
		func(n *corev1.Namespace) *workload.LabelSet { return new(workload.NewLabelSet(n.Labels)) },
		func(informer.Name, *workload.LabelSet, *workload.LabelSet) {})
	c.sources = append(c.sources, c.namespaceLabels)
}

// Labels returns those of a workload and of its namespace, and whether the workload is gone. A workload of a kind that
// cannot be read has none of its own, and is never gone. Unlike Lookup, it starts no watch.
func (c *Catalog) Labels(ref workload.Ref) (labels group.Labels, gone bool) {
	labels = group.NoLabels
	if found := c.namespaceLabels.Get("", ref.Namespace); found != nil {
		labels.Namespace = *found
	}
	found, listed := c.peek(ref)
	if found != nil {
		labels.Workload = found.labels
	} else if ref.IsGroup() {
		labels.Workload = groupLabels(ref)
	}
	return labels, listed && found == nil
}

// Replicas is how many pods a workload wants, or zero if that is not known.
func (c *Catalog) Replicas(ref workload.Ref) int {
	if found, _ := c.peek(ref); found != nil {
		return found.workload.Replicas
	}
	return 0
}

func (c *Catalog) peek(ref workload.Ref) (found *object, listed bool) {
	c.mu.RLock()
	k := c.kinds[ref.GroupKind()]
	c.mu.RUnlock()
	if k == nil || k.objects == nil || !k.objects.Synced() {
		return nil, false
	}
	return k.objects.Get(ref.Namespace, ref.Name), true
}

// Prices are the cluster's.
func (c *Catalog) Prices() annotation.Prices {
	return c.configMaps.Get(c.config.Namespace, c.config.ConfigMap).policy().With(c.config.Flags).Prices()
}

// Allocatable adds up all nodes but the virtual ones.
func (c *Catalog) Allocatable() (sum unit.Resources, nodes int) {
	for _, node := range c.nodes.All() {
		if node.Allocatable != (unit.Resources{}) {
			sum, nodes = workload.Plus(sum, node.Allocatable), nodes+1
		}
	}
	return sum, nodes
}
