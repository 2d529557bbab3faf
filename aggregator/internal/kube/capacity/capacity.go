// Package capacity follows the room that pods must fit in: nodes, what DaemonSets take of them, and quotas.
package capacity

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

type all struct{}

// Capacity is empty until it runs.
type Capacity struct {
	informer.Set
	nodes   *informer.Index[all, *target.Node]
	daemons *informer.Index[all, plan.Daemon]
	quotas  *informer.Index[string, corev1.ResourceQuota]
}

// Watch returns a Capacity.
func Watch(client kubernetes.Interface) *Capacity {
	c := &Capacity{
		nodes: informer.NewIndex("nodes", informer.From(client.CoreV1().Nodes()), func(n *corev1.Node) (all, *target.Node) {
			node := target.NodeOf(n)
			node.Labels = make(map[string]string, len(n.Labels))
			for key, value := range n.Labels {
				node.Labels[informer.Shared(key)] = informer.Shared(value)
			}
			return all{}, node
		}),
		daemons: informer.NewIndex("daemonsets", informer.From(client.AppsV1().DaemonSets("")), func(d *appsv1.DaemonSet) (all, plan.Daemon) {
			return all{}, plan.DaemonOf(d)
		}),
		quotas: informer.NewIndex("resourcequotas", informer.From(client.CoreV1().ResourceQuotas("")), func(q *corev1.ResourceQuota) (string, corev1.ResourceQuota) {
			return q.Namespace, corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: q.Name}, Spec: q.Spec, Status: q.Status}
		}),
	}
	c.Set = informer.Set{c.nodes, c.daemons, c.quotas}
	return c
}

// Node returns the named node, or nil.
func (c *Capacity) Node(name string) *target.Node { return c.nodes.Value("", name) }

// Nodes are all, in no order.
func (c *Capacity) Nodes() []*target.Node { return c.nodes.List(all{}) }

// Quotas are those of a namespace.
func (c *Capacity) Quotas(namespace string) []corev1.ResourceQuota { return c.quotas.List(namespace) }

// Fill adds all but the neighbors to the facts of a pod on, or meant for, the named node. The name may be empty.
func (c *Capacity) Fill(f *target.Facts, node string) {
	f.Node, f.Nodes, f.Daemons, f.Quotas = c.Node(node), c.Nodes(), c.daemons.List(all{}), c.Quotas(f.Workload.Namespace)
}

// PodsOn lists the pods of a node, or for "" those that have none yet. The API server has an index for that.
// The list is nil only beside an error.
func PodsOn(ctx context.Context, client kubernetes.Interface, node string) ([]corev1.Pod, error) {
	fromCache := metav1.ListOptions{ResourceVersion: "0", FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()}
	list, err := client.CoreV1().Pods("").List(ctx, fromCache)
	if err != nil {
		return nil, fmt.Errorf("list the pods of node %q: %w", node, err)
	}
	return append([]corev1.Pod{}, list.Items...), nil
}
