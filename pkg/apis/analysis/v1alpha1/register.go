package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// GroupVersion is the API group and version of both kinds.
	GroupVersion = schema.GroupVersion{Group: "analysis.crane.io", Version: "v1alpha1"}
	// AnalyticsResource is where Analytics objects are served.
	AnalyticsResource = GroupVersion.WithResource("analytics")
	// RecommendationResource is where Recommendation objects are served.
	RecommendationResource = GroupVersion.WithResource("recommendations")
)

// AddToScheme registers both kinds and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Analytics{}, &AnalyticsList{}, &Recommendation{}, &RecommendationList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
