package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// OutdatedLabel is on a Recommendation while snug fails to write the same advice to the workload's annotation. It lets a
// reader of many workloads skip the other Recommendations.
const OutdatedLabel = "snug.dev/annotation-outdated"

// PublishedAdvice reads snug's advice back from the API server: from the annotations of the built-in workloads, and from
// the Recommendations if those are in use. It is for a start after history was lost.
func (c *Clients) PublishedAdvice(ctx context.Context, recommendations bool) (map[workload.Ref]annotation.Recommendation, error) {
	found := map[workload.Ref]annotation.Recommendation{}
	add := func(ref workload.Ref, annotations map[string]string) error {
		if advice, err := annotation.Parse(annotations[annotation.Key]); err == nil && len(advice.Containers) > 0 && !advice.AsOf.Before(found[ref].AsOf) {
			found[ref] = advice
		}
		return nil
	}
	for kind, resource := range workload.BuiltIn {
		if err := Each(ctx, c.Metadata.Resource(resource).List, "", func(o *metav1.PartialObjectMetadata) error {
			return add(workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: o.Namespace, Name: o.Name}, o.Annotations)
		}); err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
	}
	if !recommendations {
		return found, nil
	}
	return found, Each(ctx, c.Recommendations("").List, "", func(r *v1alpha1.Recommendation) error {
		return add(workload.RefTo(r.Spec.TargetRef.APIVersion, r.Spec.TargetRef.Kind, r.Namespace, r.Spec.TargetRef.Name), r.Annotations)
	})
}
