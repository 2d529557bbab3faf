// Package snapshot reads a cluster for packing, a page at a time, so that no list is ever held whole.
package snapshot

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// Load reads all that packing needs. advise may be nil.
func Load(ctx context.Context, client kubernetes.Interface, advise func(*corev1.Pod) packing.Advice) (*packing.Cluster, error) {
	c := packing.NewCluster(time.Now())
	for _, s := range sources(client, c, advise) {
		if err := s.list(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// LoadPermitted is Load for a person, who can weigh a warning. Only nodes and pods must be readable.
func LoadPermitted(
	ctx context.Context, client kubernetes.Interface, advise func(*corev1.Pod) packing.Advice,
) (c *packing.Cluster, warnings []string, err error) {
	c = packing.NewCluster(time.Now())
	for _, s := range sources(client, c, advise) {
		if err := s.list(ctx); apierrors.IsForbidden(err) && s.without != "" {
			warnings = append(warnings, "you may not list "+s.what+", so "+s.without)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return c, warnings, nil
}

type source struct {
	what    string
	list    func(context.Context) error
	without string // what a plan lacks without it; empty if there can be none
}

func sourceOf[List, Item runtime.Object](
	what string, list func(context.Context, metav1.ListOptions) (List, error), visit func(Item), without string,
) source {
	return source{what, Lister(what, list, visit), without}
}

// sources are in the order in which the cluster must be filled.
func sources(client kubernetes.Interface, c *packing.Cluster, advise func(*corev1.Pod) packing.Advice) []source {
	addPod := func(pod *corev1.Pod) {
		var advice packing.Advice
		if advise != nil {
			advice = advise(pod)
		}
		c.AddPod(pod, advice)
	}
	core, all := client.CoreV1(), metav1.NamespaceAll
	const claimsStay = "a pod with a volume claim keeps its node"
	return []source{
		sourceOf("nodes", core.Nodes().List, c.AddNode, ""),
		sourceOf("CSI nodes", client.StorageV1().CSINodes().List, c.AddCSINode, "the plan ignores limits on attached volumes"),
		sourceOf("namespaces", core.Namespaces().List, c.AddNamespace, "the plan cannot follow pod affinity that selects namespaces"),
		sourceOf("disruption budgets", client.PolicyV1().PodDisruptionBudgets(all).List, c.AddBudget,
			"the plan may empty a node that one of them keeps"),
		sourceOf("volumes", core.PersistentVolumes().List, c.AddVolume, claimsStay),
		sourceOf("volume claims", core.PersistentVolumeClaims(all).List, c.AddClaim, claimsStay),
		sourceOf("pods", core.Pods(all).List, addPod, ""),
	}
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
