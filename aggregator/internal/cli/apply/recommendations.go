package apply

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// These selectors part snug's own Recommendations from those that anyone else wrote.
const (
	ownRecommendations   = "app.kubernetes.io/managed-by=" + kube.FieldManager
	otherRecommendations = "app.kubernetes.io/managed-by!=" + kube.FieldManager
)

// recommendations hold the advice for custom controllers, and for workloads whose annotations are turned off.
type recommendations map[workload.Ref]stored

// recommendations finds none where the CRD is missing or the user may not list them.
func (c *Client) recommendations(ctx context.Context, namespace string) (recommendations, error) {
	found := recommendations{}
	return found.unless(kube.Each(ctx, c.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(namespace).List, "", found.add))
}

// manyRecommendations is for a Listing. Custom resources come as JSON, which is slow at both ends, so where there are
// many it reads only the metadata of snug's own: that has the advice, and the workload as owner.
func (c *Client) manyRecommendations(ctx context.Context, namespace string) (recommendations, error) {
	if !c.IsLong(ctx, v1alpha1.RecommendationResource, namespace) {
		return c.recommendations(ctx, namespace)
	}
	found, whole := recommendations{}, kube.Cached(c.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(namespace).List)
	if err := kube.Each(ctx, whole, otherRecommendations, found.add); err != nil {
		return found.unless(err)
	}
	// The aggregator cannot name the owner of a kind that it may not read.
	unowned := map[string]bool{}
	resources := ownRecommendations + "," + v1alpha1.LabelRuleRecommender + "=" + string(v1alpha1.TypeResource)
	err := kube.EachCached(ctx, c.Clients, v1alpha1.RecommendationResource, namespace, resources, func(r *metav1.PartialObjectMetadata) error {
		if owners, kind := r.OwnerReferences, r.Labels[v1alpha1.LabelTargetKind]; len(owners) == 1 && owners[0].Kind == kind {
			found[workload.RefTo(owners[0].APIVersion, kind, r.Namespace, owners[0].Name)] = stored{annotation: r.Annotations[annotation.Key]}
		} else {
			unowned[kind] = true
		}
		return nil
	})
	for kind := range unowned {
		err = cmp.Or(err, kube.Each(ctx, whole, resources+","+v1alpha1.LabelTargetKind+"="+kind, found.add))
	}
	return found.unless(err)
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
