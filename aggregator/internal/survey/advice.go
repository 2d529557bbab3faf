package survey

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/apply"
	"github.com/snug-dev/snug/aggregator/internal/packing"
	"github.com/snug-dev/snug/aggregator/internal/snapshot"
	"github.com/snug-dev/snug/aggregator/internal/workload"
)

// The kinds that stand between most pods and their workloads. They are listed, rather than fetched one by one.
var links = map[schema.GroupKind]schema.GroupVersionResource{
	{Group: "apps", Kind: "ReplicaSet"}: appsv1.SchemeGroupVersion.WithResource("replicasets"),
	{Group: "batch", Kind: "Job"}:       batchv1.SchemeGroupVersion.WithResource("jobs"),
}

// adviser knows what each pod would request once its workload's advice is applied.
type adviser struct {
	client   *apply.Client
	items    []apply.Item
	warnings []string
	advice   map[workload.Ref]packing.Advice
	owners   map[workload.Ref]workload.Ref
	custom   bool // some custom controller has advice
}

func loadAdvice(ctx context.Context, config *rest.Config) (*adviser, error) {
	client, err := apply.New(config)
	if err != nil {
		return nil, err
	}
	listing, err := client.List(ctx, apply.Query{})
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
			a.custom = a.custom || !isBuiltIn(item.Ref)
		}
	}
	if len(a.advice) == 0 {
		return a, nil
	}
	return a, a.loadLinks(ctx, config)
}

// requestsOf goes by the planner, since what it will not apply frees nothing.
func requestsOf(item *apply.Item) packing.Advice {
	advice := packing.Advice{}
	for _, c := range item.Plan.Containers {
		if !c.Advised {
			continue
		}
		requests := corev1.ResourceList{}
		if cpu := c.After.Requests.CPU; cpu > 0 {
			requests[corev1.ResourceCPU] = *cpu.Quantity()
		}
		if memory := c.After.Requests.Memory; memory > 0 {
			requests[corev1.ResourceMemory] = *memory.Quantity()
		}
		advice[c.Name] = requests
	}
	return advice
}

func (a *adviser) loadLinks(ctx context.Context, config *rest.Config) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	for kind, resource := range links {
		err := snapshot.Lister(resource.Resource, client.Resource(resource).List, func(object *metav1.PartialObjectMetadata) {
			if owner, ok := ownerOf(object); ok {
				a.owners[workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}] = owner
			}
		})(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *adviser) forPod(ctx context.Context) func(*corev1.Pod) packing.Advice {
	return func(pod *corev1.Pod) packing.Advice {
		ref, ok := ownerOf(pod)
		if !ok {
			return nil
		}
		if owner, ok := a.owners[ref]; ok {
			ref = owner
		}
		advice, known := a.advice[ref]
		if _, link := links[ref.GroupKind()]; known || link || !a.custom || isBuiltIn(ref) {
			return advice
		}
		// One custom controller may stand under another. If it cannot be read, its pods keep their requests.
		if top, err := a.client.Owner(ctx, ref); err == nil {
			advice = a.advice[top]
		}
		a.advice[ref] = advice
		return advice
	}
}

func isBuiltIn(ref workload.Ref) bool {
	_, ok := workload.BuiltIn[ref.GroupKind()]
	return ok
}

func ownerOf(object metav1.Object) (workload.Ref, bool) {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || owner.Kind == "Node" {
		return workload.Ref{}, false
	}
	group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
	return workload.Ref{Group: group, Kind: owner.Kind, Namespace: object.GetNamespace(), Name: owner.Name}, true
}
