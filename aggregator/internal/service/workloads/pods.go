package workloads

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/kube/snapshot"
)

// WorkloadsOfPods returns a function, for one goroutine, that finds a pod's workload or else the zero Ref. It lists the
// ReplicaSets and Jobs of a namespace, or of all. With custom, it also asks about each custom controller, once.
func (c *Client) WorkloadsOfPods(ctx context.Context, namespace string, custom bool) (func(*corev1.Pod) workload.Ref, error) {
	owners := map[workload.Ref]workload.Ref{}
	for _, kind := range []schema.GroupKind{workload.ReplicaSet, workload.Job} {
		resource := workload.Intermediates[kind]
		err := snapshot.Lister(resource.Resource, c.Metadata.Resource(resource).Namespace(namespace).List, func(object *metav1.PartialObjectMetadata) {
			owners[workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}] = owner.Of(object)
		})(ctx)
		if err != nil {
			return nil, err
		}
	}
	controller := func(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
		parent, known := owners[ref]
		if kind := ref.GroupKind(); known || kind == workload.ReplicaSet || kind == workload.Job || !custom {
			return parent, nil
		}
		parent, err := owner.Ask(c.Metadata, c.Mapper)(ctx, ref)
		if !errors.Is(err, owner.ErrClusterScoped) {
			owners[ref] = parent
		}
		return parent, err
	}
	return func(pod *corev1.Pod) workload.Ref {
		ref, _ := owner.Walk(ctx, owner.Of(pod), controller)
		return ref
	}, nil
}
