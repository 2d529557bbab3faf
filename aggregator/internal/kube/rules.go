package kube

import (
	"k8s.io/client-go/gentype"

	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// RecommendationRules is the client of Crane's cluster-wide rules.
func (c *Clients) RecommendationRules() *gentype.ClientWithList[*v1alpha1.RecommendationRule, *v1alpha1.RecommendationRuleList] {
	return gentype.NewClientWithList(v1alpha1.RecommendationRuleResource.Resource, c.analysis, c.codec, "",
		func() *v1alpha1.RecommendationRule { return &v1alpha1.RecommendationRule{} },
		func() *v1alpha1.RecommendationRuleList { return &v1alpha1.RecommendationRuleList{} })
}
