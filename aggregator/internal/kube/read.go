package kube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
)

// Each lists in pages, so that a large cluster is never held whole.
func Each[List, Item runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), selector string, visit func(Item) error,
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageBufferSize = 0 // One page is read while the next is fetched.
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error { return visit(item.(Item)) })
}

// Mapping finds where a custom kind is served, even if its CRD is newer than what the mapper has cached.
func Mapping(mapper meta.ResettableRESTMapper, kind schema.GroupKind) (*meta.RESTMapping, error) {
	mapping, err := mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		mapper.Reset()
		mapping, err = mapper.RESTMapping(kind)
	}
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", kind, err)
	}
	return mapping, nil
}
