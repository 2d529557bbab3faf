package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// Query selects workloads. The zero value selects all.
type Query struct {
	Namespace string
	// Selector is a label selector.
	Selector string
	// Kinds default to the built-in workloads and every kind that has a Recommendation.
	Kinds []schema.GroupKind
}

// Listing is the answer to a Query.
type Listing struct {
	// Items have the greatest waste first, and those without advice last.
	Items []Item
	// Warnings say what could not be read.
	Warnings []string
}

// List needs only the right to list one kind of workload. It reads what else the user may.
func (c *Client) List(ctx context.Context, query Query) (Listing, error) {
	around, err := c.surroundings(ctx, query.Namespace)
	if err != nil {
		return Listing{}, err
	}
	kinds := query.Kinds
	if len(kinds) == 0 {
		kinds = allKinds(around.recommendations)
	}

	var listing Listing
	var forbidden []error
	now, listed := time.Now(), false
	for _, kind := range kinds {
		resource, err := c.resource(kind, query.Namespace)
		if err == nil {
			err = kube.Each(ctx, resource.List, query.Selector, func(object *unstructured.Unstructured) error {

				if item, err := newItem(object, around, now); err != nil {
					listing.Warnings = append(listing.Warnings, err.Error())
				} else {
					listing.Items = append(listing.Items, item)
				}
				return nil
			})
		}
		switch {
		case err == nil:
			listed = true
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, err)
			listing.Warnings = append(listing.Warnings, fmt.Sprintf("you may not list the kind %s, so it is left out", kind.Kind))
		case !meta.IsNoMatchError(err): // a Recommendation can outlive its target's CRD
			return Listing{}, fmt.Errorf("list the kind %s: %w", kind.Kind, err)
		}
	}
	if !listed && len(forbidden) > 0 {
		return Listing{}, forbidden[0]
	}
	c.readHeaps(ctx, query.Namespace, listing.Items)
	Sort(listing.Items)
	return listing, nil
}

// Sort puts the greatest waste first, and the items without advice last.
func Sort(items []Item) {
	slices.SortFunc(items, func(a, b Item) int {
		order := cmp.Or(cmp.Compare(min(len(a.NoAdvice), 1), min(len(b.NoAdvice), 1)), cmp.Compare(b.Waste(), a.Waste()))
		return cmp.Or(order, cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
}

// Get reads one workload.
func (c *Client) Get(ctx context.Context, ref workload.Ref) (Item, error) {
	return c.Batch(Options{}).Get(ctx, ref)
}

func allKinds(recommendations map[workload.Ref]stored) []schema.GroupKind {
	kinds := maps.Clone(workload.BuiltIn)
	for ref := range recommendations {
		kinds[ref.GroupKind()] = schema.GroupVersionResource{}
	}
	return slices.SortedFunc(maps.Keys(kinds), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
}
