package change

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// unreadNodes is in a nodeList's unread where the user may not list them.
const unreadNodes = "nodes"

// namespaceState is the ResourceQuotas of one namespace, and its active VPAs.
type namespaceState struct {
	quotas []corev1.ResourceQuota
	vpas   workload.VPAs
	unread []string
	read   time.Time
}

// namespace keeps what earlier changes of the batch have reserved, which the quotas' status may not show yet.
func (c *Client) namespace(ctx context.Context, namespace string, reserved []corev1.ResourceQuota) (*namespaceState, error) {
	list := &namespaceState{read: time.Now()}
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
	// VPAs only give a warning, and the answer is Forbidden for most users even where there is no such kind.
	list.vpas, _ = c.ActiveVPAs(ctx, namespace)
	return list, workloads.Optional(err, "ResourceQuotas", &list.unread)
}

// nodeList is the nodes that a pod could go to, reduced.
type nodeList struct {
	nodes   []corev1.Node
	daemons []plan.Daemon
	unread  []string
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
	if err = workloads.Optional(err, unreadNodes, &list.unread); err == nil && len(list.nodes) > 0 {
		err = workloads.Optional(kube.Each(ctx, c.Typed.AppsV1().DaemonSets("").List, "", func(d *appsv1.DaemonSet) error {
			list.daemons = append(list.daemons, plan.DaemonOf(d))
			return nil
		}), "DaemonSets", &list.unread)
	}
	list.read, list.took = time.Now(), time.Since(began)
	return list, err
}

// addOverhead gives a template what admission will add to its pods, as far as the user may read it.
func (b *Batch) addOverhead(ctx context.Context, spec *corev1.PodSpec) error {
	if ptr.Deref(spec.RuntimeClassName, "") == "" {
		return nil
	}
	class, err := b.client.Typed.NodeV1().RuntimeClasses().Get(ctx, *spec.RuntimeClassName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
	case err != nil:
		return fmt.Errorf("read RuntimeClass %s: %w", *spec.RuntimeClassName, err)
	case class.Overhead != nil:
		spec.Overhead = class.Overhead.PodFixed
	}
	return nil
}

// readCapacity reads the namespace's quotas and the nodes, unless those that the batch has are fresh enough.
func (b *Batch) readCapacity(ctx context.Context, namespace string) error {
	maxAge := b.reader.MaxAge
	if known := b.namespaces[namespace]; known == nil || maxAge > 0 && time.Since(known.read) > maxAge {
		fresh, err := b.client.namespace(ctx, namespace, cmp.Or(known, &namespaceState{}).quotas)
		if err != nil {
			return err
		}
		b.namespaces[namespace] = fresh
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
