// Package owner is the one walk from a pod up to its workload. Owners are followed by reference, never by name.
package owner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/podgroup"
)

const (
	// maxDepth ends a cycle of owners.
	maxDepth   = 8
	getTimeout = 10 * time.Second
)

var (
	// ErrNoWorkload is for bare and static pods, and those of one-off Jobs and of ReplicaSets with no owner, outside any group.
	ErrNoWorkload = errors.New("no workload")
	// ErrClusterScoped is for an owner outside any namespace, which is no workload.
	ErrClusterScoped = errors.New("owner is not namespaced")
)

// Lookup returns an object's controller, or the zero Ref if it has none.
type Lookup func(context.Context, workload.Ref) (workload.Ref, error)

// Walk returns the workload at or above an object: the first Deployment, StatefulSet, DaemonSet, CronJob or group, or else
// the top custom controller. One that cannot be read is the top, as far as can be told.
func Walk(ctx context.Context, ref workload.Ref, controller Lookup) (workload.Ref, error) {
	var top workload.Ref
	for range maxDepth {
		if ref.IsBuiltIn() || ref.IsGroup() {
			return ref, nil
		}
		if !ref.IsIntermediate() && ref.Group == "" { // nothing, a Node or a Pod
			break
		}
		parent, err := controller(ctx, ref)
		if errors.Is(err, ErrClusterScoped) {
			break
		}
		switch {
		case !ref.IsIntermediate():
			top = ref
		case err != nil:
			return workload.Ref{}, err
		}
		ref = parent
	}
	if top == (workload.Ref{}) {
		return top, ErrNoWorkload
	}
	return top, nil
}

// Ask is the Lookup that asks the API server each time.
func Ask(client metadata.Interface, mapper meta.ResettableRESTMapper) Lookup {
	return func(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
		resource, known := workload.Intermediates[ref.GroupKind()]
		if !known {
			mapping, err := kube.Mapping(mapper, ref.GroupKind())
			if err != nil {
				return workload.Ref{}, err
			}
			if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
				return workload.Ref{}, ErrClusterScoped
			}
			resource = mapping.Resource
		}
		ctx, cancel := context.WithTimeout(ctx, getTimeout)
		defer cancel()
		object, err := client.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return workload.Ref{}, fmt.Errorf("get %s: %w", ref, err)
		}
		return Of(object), nil
	}
}

// Of returns an object's controller. For one with none it returns its group, as of a Job that is a Helm hook, or the zero Ref.
func Of(object metav1.Object) workload.Ref {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return workload.GroupRef(object.GetNamespace(), podgroup.Rules{}.Name(podgroup.MarksOf(object)))
	}
	return refTo(informer.Shared(owner.APIVersion), informer.Shared(owner.Kind), informer.Shared(object.GetNamespace()), owner.Name)
}

// refTo returns the zero Ref for a reference that can name no object: the API server checks none of it.
func refTo(apiVersion, kind, namespace, name string) workload.Ref {
	ref := workload.RefTo(apiVersion, kind, namespace, name)
	if !workload.IsName(kind) || !workload.IsName(name) || ref.Group != "" && !workload.IsName(ref.Group) {
		return workload.Ref{}
	}
	return ref
}
