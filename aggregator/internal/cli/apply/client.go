// Package apply reads workloads and their advice, and changes them by the planner's word, all with the user's own rights.
// The CLI and the dashboard both work through it.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// Client is safe for concurrent use.
type Client struct {
	typed   kubernetes.Interface
	dynamic dynamic.Interface
	mapper  meta.ResettableRESTMapper
}

// New returns a client that acts as the config's user.
func New(config *rest.Config) (*Client, error) {
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	dyn, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(typed.Discovery()))
	return &Client{typed: typed, dynamic: dyn, mapper: mapper}, nil
}

func (c *Client) resource(kind schema.GroupKind, namespace string) (dynamic.ResourceInterface, error) {
	if resource, found := workload.BuiltIn[kind]; found {
		return c.dynamic.Resource(resource).Namespace(namespace), nil
	}
	mapping, err := kube.Mapping(c.mapper, kind)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.dynamic.Resource(mapping.Resource), nil
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

func (c *Client) object(ctx context.Context, ref workload.Ref) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ref.GroupKind(), ref.Namespace)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, ref.Name, metav1.GetOptions{})
}

// Owner returns the workload that an object belongs to: the first built-in workload among it and its controllers,
// else the top custom controller. The aggregator files history by the same rule.
func (c *Client) Owner(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	for path := []workload.Ref{ref}; ; path = append(path, ref) {
		if ref.IsBuiltIn() {
			return ref, nil
		}
		object, err := c.object(ctx, ref)
		if err != nil {
			return ref, err
		}
		if object.GetNamespace() == "" && len(path) > 1 { // a workload is in a namespace
			return path[len(path)-2], nil
		}
		owner := metav1.GetControllerOfNoCopy(object)
		if owner == nil || owner.Kind == "Node" {
			if _, intermediate := workload.Intermediates[ref.GroupKind()]; intermediate || ref.GroupKind() == (schema.GroupKind{Kind: "Pod"}) {
				return ref, fmt.Errorf("%s belongs to no workload: bare pods, bare ReplicaSets and one-off Jobs get OOM Events, but no advice", Name(path[0]))
			}
			return ref, nil
		}
		ref = workload.RefTo(owner.APIVersion, owner.Kind, ref.Namespace, owner.Name)
		if slices.Contains(path, ref) {
			return ref, errors.New("the owners of " + Name(path[0]) + " form a loop")
		}
	}
}

// Name is the workload as kubectl takes it within a namespace, such as deployment/web.
func Name(ref workload.Ref) string { return strings.ToLower(ref.Kind) + "/" + ref.Name }
