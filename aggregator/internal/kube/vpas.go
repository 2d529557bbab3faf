package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// VPAResource is served only where the VerticalPodAutoscaler is installed.
var VPAResource = schema.GroupVersionResource{Group: "autoscaling.k8s.io", Version: "v1", Resource: "verticalpodautoscalers"}

// ActiveVPAs lists those of one namespace, or of all if that is "".
func (c *Clients) ActiveVPAs(ctx context.Context, namespace string) (workload.VPAs, error) {
	found := workload.VPAs{}
	err := Each(ctx, c.Dynamic.Resource(VPAResource).Namespace(namespace).List, "", func(vpa *unstructured.Unstructured) error {
		if target, active := workload.TargetOfVPA(vpa); active {
			found[target] = append(found[target], vpa.GetName())
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}
