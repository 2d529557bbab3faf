package workloads

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// This file reads Recommendations for a long Listing. They cost the API server more than the workloads do, and most only
// repeat a workload's annotation, so those are left out.

// These selectors part snug's own Recommendations from those that anyone else wrote.
const (
	ownRecommendations = "app.kubernetes.io/managed-by=" + kube.FieldManager + "," +
		v1alpha1.LabelRuleRecommender + "=" + string(v1alpha1.TypeResource)
	otherRecommendations = "app.kubernetes.io/managed-by!=" + kube.FieldManager
)

const (
	// namesPerList keeps an address within the 8 KiB that proxies allow.
	namesPerList = 100
	// Past mostNames, one list of all is cheaper.
	mostNames = 20 * namesPerList
)

// hasOwnAdvice says that snug was the last to write the annotation, and had advice for it. The Recommendation is then
// newer only while it has kube.OutdatedLabel.
func hasOwnAdvice(object metav1.Object) bool {
	value := object.GetAnnotations()[annotation.Key]
	return value != "" && !strings.Contains(value, `"noAdvice":`) &&
		slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == kube.FieldManager && OwnsAnnotation(entry, annotation.Key)
		})
}

func builtInKinds() string {
	var kinds []string
	for kind := range workload.BuiltIn {
		kinds = append(kinds, kind.Kind)
	}
	return "(" + strings.Join(kinds, ",") + ")"
}

// fewRecommendations reads all but those of snug's own that repeat a built-in workload's annotation.
func (c *Client) fewRecommendations(ctx context.Context, namespace string) (recommendations, error) {
	found := recommendations{}
	return found.unless(cmp.Or(
		kube.Each(ctx, c.cachedRecommendations(namespace), otherRecommendations, found.add),
		c.addOwn(ctx, found, namespace, v1alpha1.LabelTargetKind+" notin "+builtInKinds()),
		c.addOwn(ctx, found, namespace, kube.OutdatedLabel),
	))
}

// addMissing adds to fewRecommendations those that may say more than their workloads' annotations.
func (c *Client) addMissing(ctx context.Context, found recommendations, namespace string, objects []reduced) error {
	names := map[string]bool{}
	for _, object := range objects {
		if !object.ownAdvice && object.IsBuiltIn() {
			names[workload.Shorten(object.Name, validation.LabelValueMaxLength)] = true
		}
	}
	selector := v1alpha1.LabelTargetKind + " in " + builtInKinds()
	if len(names) > mostNames {
		return c.addOwn(ctx, found, namespace, selector)
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(names)), namesPerList) {
		if err := c.addOwn(ctx, found, namespace, selector+","+v1alpha1.LabelTargetName+" in ("+strings.Join(some, ",")+")"); err != nil {
			return err
		}
	}
	return nil
}

// addOwn reads only the metadata, which has the advice and the workload as owner. A whole custom resource comes as JSON,
// which is slow at both ends.
func (c *Client) addOwn(ctx context.Context, found recommendations, namespace, selector string) error {
	// The aggregator cannot name the owner of a kind that it may not read.
	unowned, selector := map[string]bool{}, ownRecommendations+","+selector
	list := kube.Cached(c.Metadata.Resource(v1alpha1.RecommendationResource).Namespace(namespace).List)
	err := kube.Each(ctx, list, selector, func(r *metav1.PartialObjectMetadata) error {
		if owners, kind := r.OwnerReferences, r.Labels[v1alpha1.LabelTargetKind]; len(owners) == 1 && owners[0].Kind == kind {
			found[workload.RefTo(owners[0].APIVersion, kind, r.Namespace, owners[0].Name)] = stored{annotation: r.Annotations[annotation.Key]}
		} else {
			unowned[kind] = true
		}
		return nil
	})
	for kind := range unowned {
		err = cmp.Or(err, kube.Each(ctx, c.cachedRecommendations(namespace), selector+","+v1alpha1.LabelTargetKind+"="+kind, found.add))
	}
	return err
}

func (c *Client) cachedRecommendations(namespace string) kube.ListFunc[*unstructured.UnstructuredList] {
	return kube.Cached(c.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(namespace).List)
}
