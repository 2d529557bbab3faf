package nodes

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/kube/snapshot"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// adviser knows what each pod would request once its workload's advice is applied.
type adviser struct {
	client   *workloads.Client
	items    []workloads.Item
	warnings []string
	advice   map[workload.Ref]packing.Advice
	owners   map[workload.Ref]workload.Ref
	custom   bool // some custom controller has advice
}

func loadAdvice(ctx context.Context, config *rest.Config) (*adviser, error) {
	client, err := workloads.New(config)
	if err != nil {
		return nil, err
	}
	listing, err := client.List(ctx, workloads.Query{})
	if err != nil {
		return nil, err
	}
	a := &adviser{
		client: client, items: listing.Items, warnings: listing.Warnings,
		advice: map[workload.Ref]packing.Advice{}, owners: map[workload.Ref]workload.Ref{},
	}
	for i := range a.items {
		if item := &a.items[i]; item.NoAdvice == "" && item.Blocked == "" {
			a.advice[item.Ref] = requestsOf(item)
			a.custom = a.custom || !item.IsBuiltIn()
		}
	}
	if len(a.advice) == 0 {
		return a, nil
	}
	return a, a.loadLinks(ctx)
}

// requestsOf goes by the planner, since what it will not apply frees nothing.
func requestsOf(item *workloads.Item) packing.Advice {
	advice := packing.Advice{}
	for _, c := range item.Plan.Containers {
		if !c.Advised {
			continue
		}
		advice[c.Name] = workload.ListOf(c.After.Requests)
	}
	return advice
}

func (a *adviser) loadLinks(ctx context.Context) error {
	// These are listed, rather than fetched one by one.
	for _, kind := range []schema.GroupKind{workload.ReplicaSet, workload.Job} {
		resource := workload.Intermediates[kind]
		err := snapshot.Lister(resource.Resource, a.client.Metadata.Resource(resource).List, func(object *metav1.PartialObjectMetadata) {

			a.owners[workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}] = owner.Of(object)
		})(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *adviser) forPod(ctx context.Context) func(*corev1.Pod) packing.Advice {
	return func(pod *corev1.Pod) packing.Advice {
		ref, _ := owner.Walk(ctx, owner.Of(pod), a.controller) // a pod with no workload keeps its requests
		return a.advice[ref]
	}
}

// controller asks about a custom controller once, and only if its pods could have advice.
func (a *adviser) controller(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	parent, known := a.owners[ref]
	if kind := ref.GroupKind(); known || kind == workload.ReplicaSet || kind == workload.Job || !a.custom {
		return parent, nil
	}
	parent, err := owner.Ask(a.client.Metadata, a.client.Mapper)(ctx, ref)
	if !errors.Is(err, owner.ErrClusterScoped) {
		a.owners[ref] = parent
	}
	return parent, err
}
