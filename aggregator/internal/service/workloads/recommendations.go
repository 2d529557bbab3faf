package workloads

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// recommendations hold the advice for custom controllers, and for workloads whose annotations are turned off.
type recommendations map[workload.Ref]stored

// recommendations finds none where the CRD is missing or the user may not list them.
func (c *Client) recommendations(ctx context.Context, namespace string) (recommendations, error) {
	found := recommendations{}
	return found.unless(kube.Each(ctx, c.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(namespace).List, "", found.add))
}

func (found recommendations) add(object *unstructured.Unstructured) error {
	field := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, path...)
		return value
	}
	target := func(name string) string { return field("spec", "targetRef", name) }
	// An object speaks only for its own namespace, or one team could advise another's workloads.
	ref := workload.RefTo(target("apiVersion"), target("kind"), object.GetNamespace(), target("name"))
	if field("spec", "type") == string(v1alpha1.TypeResource) && cmp.Or(target("namespace"), ref.Namespace) == ref.Namespace {
		found[ref] = stored{annotation: field("metadata", "annotations", annotation.Key), value: field("status", "recommendedValue")}
	}
	return nil
}

func (found recommendations) unless(err error) (recommendations, error) {
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list Recommendations: %w", err)
	}
	return found, nil
}
