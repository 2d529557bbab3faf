package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// GroupVersion is the API group and version of every kind.
	GroupVersion = schema.GroupVersion{Group: "analysis.crane.io", Version: "v1alpha1"}
	// AnalyticsResource is where Analytics objects are served.
	AnalyticsResource = GroupVersion.WithResource("analytics")
	// RecommendationResource is where Recommendation objects are served.
	RecommendationResource = GroupVersion.WithResource("recommendations")
	// RecommendationRuleResource is where RecommendationRule objects are served.
	RecommendationRuleResource = GroupVersion.WithResource("recommendationrules")
)

// AddToScheme registers the kinds and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Analytics{}, &AnalyticsList{}, &Recommendation{}, &RecommendationList{},
		&RecommendationRule{}, &RecommendationRuleList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
