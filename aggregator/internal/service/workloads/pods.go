package workloads

import (
	"cmp"
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/install"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/kube/snapshot"
	"github.com/snug-dev/snug/pkg/podgroup"
)

// podOwners leads from the pods of one namespace, or of all, to their workloads. It is for one goroutine.
type podOwners struct {
	*Client
	namespace string
	// isWorkload ends a walk at a custom object: the aggregator may see less far up than the user does.
	isWorkload func(workload.Ref) bool
	groups     func() podgroup.Rules
	known      map[workload.Ref]workload.Ref
	listed     map[schema.GroupKind]error
}

func (c *Client) podOwners(ctx context.Context, namespace string, isWorkload func(workload.Ref) bool) *podOwners {
	return &podOwners{
		Client: c, namespace: namespace, isWorkload: isWorkload, known: map[workload.Ref]workload.Ref{}, listed: map[schema.GroupKind]error{},
		groups: sync.OnceValue(func() podgroup.Rules { return install.PodGroups(ctx, c.Clients) }),
	}
}

// list reads the ReplicaSets or the Jobs, once.
func (o *podOwners) list(ctx context.Context, kind schema.GroupKind) error {
	if _, done := o.listed[kind]; !done {
		resource := workload.Intermediates[kind]
		o.listed[kind] = snapshot.Lister(resource.Resource, o.Metadata.Resource(resource).Namespace(o.namespace).List, func(object *metav1.PartialObjectMetadata) {
			o.known[workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}] = owner.Of(object)
		})(ctx)
	}
	return o.listed[kind]
}

func (o *podOwners) controller(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	if kind := ref.GroupKind(); kind == workload.ReplicaSet || kind == workload.Job {
		err := o.list(ctx, kind)
		return o.known[ref], err
	}
	if parent, known := o.known[ref]; known || ref.IsCustom() && o.isWorkload(ref) {
		return parent, nil
	}
	parent, err := owner.Ask(o.Metadata, o.Mapper)(ctx, ref)
	if !errors.Is(err, owner.ErrClusterScoped) {
		o.known[ref] = parent
	}
	return parent, err
}

// WorkloadsOfPods returns a function, for one goroutine, that finds a pod's workload or else the zero Ref. It lists the
// ReplicaSets and Jobs of a namespace, or of all, and asks once about each custom controller that is not known as a workload.
func (c *Client) WorkloadsOfPods(ctx context.Context, namespace string, isWorkload func(workload.Ref) bool) (func(metav1.Object) workload.Ref, error) {
	o := c.podOwners(ctx, namespace, isWorkload)
	return func(pod metav1.Object) workload.Ref {
		ref, _ := owner.OfPod(pod, o.groups()).Workload(ctx, o.controller)
		return ref
	}, cmp.Or(o.list(ctx, workload.ReplicaSet), o.list(ctx, workload.Job))
}
