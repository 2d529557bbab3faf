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

	"github.com/snug-dev/snug/aggregator/internal/workload"
)

// Client is safe for concurrent use.
type Client struct {
	kube    kubernetes.Interface
	dynamic dynamic.Interface
	mapper  meta.ResettableRESTMapper
}

// New returns a client that acts as the config's user.
func New(config *rest.Config) (*Client, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	dyn, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kube.Discovery()))
	return &Client{kube: kube, dynamic: dyn, mapper: mapper}, nil
}

func (c *Client) resource(kind schema.GroupKind, namespace string) (dynamic.ResourceInterface, error) {
	if resource, found := workload.BuiltIn[kind]; found {
		return c.dynamic.Resource(resource).Namespace(namespace), nil
	}
	mapping, err := workload.Mapping(c.mapper, kind)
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
		if _, found := workload.BuiltIn[ref.GroupKind()]; found {
			return ref, nil
		}
		object, err := c.object(ctx, ref)
		if err != nil {
			return ref, err
		}
		owner := metav1.GetControllerOfNoCopy(object)
		if owner == nil || owner.Kind == "Node" {
			if ref.GroupKind() == (schema.GroupKind{Kind: "Pod"}) || ref.GroupKind() == (schema.GroupKind{Group: "batch", Kind: "Job"}) {
				return ref, fmt.Errorf("%s belongs to no workload: bare pods and one-off Jobs get OOM Events, but no advice", Name(path[0]))
			}
			return ref, nil
		}
		ref = workload.Ref{Group: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, Kind: owner.Kind, Namespace: ref.Namespace, Name: owner.Name}
		if slices.Contains(path, ref) {
			return ref, errors.New("the owners of " + Name(path[0]) + " form a loop")
		}
	}
}

// Name is the workload as kubectl takes it within a namespace, such as deployment/web.
func Name(ref workload.Ref) string { return strings.ToLower(ref.Kind) + "/" + ref.Name }
