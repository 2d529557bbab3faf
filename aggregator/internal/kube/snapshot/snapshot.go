// Package snapshot reads a cluster for packing, a page at a time, so that no list is ever held whole.
package snapshot

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// Load reads all that packing needs. advise may be nil.
func Load(ctx context.Context, client kubernetes.Interface, advise func(*corev1.Pod) packing.Advice) (*packing.Cluster, error) {
	c := packing.NewCluster()
	addPod := func(pod *corev1.Pod) {
		var advice packing.Advice
		if advise != nil {
			advice = advise(pod)
		}
		c.AddPod(pod, advice)
	}
	core, all := client.CoreV1(), metav1.NamespaceAll
	for _, list := range []func(context.Context) error{
		Lister("nodes", core.Nodes().List, c.AddNode),
		Lister("CSI nodes", client.StorageV1().CSINodes().List, c.AddCSINode),
		Lister("namespaces", core.Namespaces().List, c.AddNamespace),
		Lister("disruption budgets", client.PolicyV1().PodDisruptionBudgets(all).List, c.AddBudget),
		Lister("volumes", core.PersistentVolumes().List, c.AddVolume),
		Lister("volume claims", core.PersistentVolumeClaims(all).List, c.AddClaim),
		Lister("pods", core.Pods(all).List, addPod),
	} {
		if err := list(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Lister returns a function that pages through a list and visits each item.
func Lister[List, Item runtime.Object](what string, list func(context.Context, metav1.ListOptions) (List, error), visit func(Item)) func(context.Context) error {
	return func(ctx context.Context) error {
		err := kube.Each(ctx, list, "", func(item Item) error {
			visit(item)
			return nil
		})
		if err != nil {
			return fmt.Errorf("list %s: %w", what, err)
		}
		return nil
	}
}
