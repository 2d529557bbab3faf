package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// A ListFunc is the List method of any client.
type ListFunc[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

// Cached lists from the API server's watch cache, in one piece. That can be a moment behind, so it is for showing and
// never for deciding a write. Pages may come from etcd, at several times the cost to the server.
func Cached[List runtime.Object](list ListFunc[List]) ListFunc[List] {
	return func(ctx context.Context, options metav1.ListOptions) (List, error) {
		return list(ctx, metav1.ListOptions{LabelSelector: options.LabelSelector, ResourceVersion: "0"})
	}
}

// IsLong says that a list has more than a page. Where that is not known, it is taken to be short.
func (c *Clients) IsLong(ctx context.Context, resource schema.GroupVersionResource, namespace string) bool {
	const page = 500
	first, err := c.Metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && ptr.Deref(first.RemainingItemCount, 0) >= page
}
