package change

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// unreadNodes is in a nodeList's unread where the user may not list them.
const unreadNodes = "nodes"

// quotaList is the ResourceQuotas of one namespace.
type quotaList struct {
	quotas []corev1.ResourceQuota
	unread []string
	read   time.Time
}

// quotas keeps what earlier changes of the batch have reserved, which the quotas' status may not show yet.
func (c *Client) quotas(ctx context.Context, namespace string, reserved []corev1.ResourceQuota) (*quotaList, error) {
	list := &quotaList{read: time.Now()}
	err := kube.Each(ctx, c.Typed.CoreV1().ResourceQuotas(namespace).List, "", func(quota *corev1.ResourceQuota) error {
		if i := slices.IndexFunc(reserved, func(q corev1.ResourceQuota) bool { return q.Name == quota.Name }); i >= 0 {
			used := corev1.ResourceList{}
			maps.Copy(used, quota.Status.Used)
			for name, amount := range reserved[i].Status.Used {
				if amount.Cmp(used[name]) > 0 {
					used[name] = amount
				}
			}
			quota.Status.Used = used
		}
		list.quotas = append(list.quotas, *quota)
		return nil
	})
	return list, workloads.Optional(err, "ResourceQuotas", &list.unread)
}

// nodeList is the nodes that a pod could go to, reduced.
type nodeList struct {
	nodes  []corev1.Node
	unread []string
	// read is when they were listed, and took how long.
	read time.Time
	took time.Duration
}

func (c *Client) nodes(ctx context.Context) (*nodeList, error) {
	list, began := &nodeList{}, time.Now()
	err := kube.Each(ctx, c.Typed.CoreV1().Nodes().List, "", func(node *corev1.Node) error {
		if len(node.Status.Allocatable) == 0 {
			return nil // its kubelet has not said yet what it holds
		}
		list.nodes = append(list.nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels},
			Spec:       node.Spec,
			Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
		})
		return nil
	})
	list.read, list.took = time.Now(), time.Since(began)
	return list, workloads.Optional(err, unreadNodes, &list.unread)
}

// readCapacity reads the namespace's quotas and the nodes, unless those that the batch has are fresh enough.
func (b *Batch) readCapacity(ctx context.Context, namespace string) error {
	maxAge := b.reader.MaxAge
	if known := b.quotas[namespace]; known == nil || maxAge > 0 && time.Since(known.read) > maxAge {
		fresh, err := b.client.quotas(ctx, namespace, cmp.Or(known, &quotaList{}).quotas)
		if err != nil {
			return err
		}
		b.quotas[namespace] = fresh
	}
	// Listing thousands of nodes must not take more than a tenth of a long batch.
	if b.nodes == nil || maxAge > 0 && time.Since(b.nodes.read) > max(maxAge, 10*b.nodes.took) {
		fresh, err := b.client.nodes(ctx)
		if err != nil {
			return err
		}
		b.nodes = fresh
	}
	return nil
}
