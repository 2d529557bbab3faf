package v1alpha1

// Labels by which clients find a Recommendation. Values are cut at 63 characters, so only spec.targetRef is exact.
const (
	LabelTargetKind      = "analysis.crane.io/recommendation-target-kind"
	LabelTargetVersion   = "analysis.crane.io/recommendation-target-version"
	LabelTargetName      = "analysis.crane.io/recommendation-target-name"
	LabelTargetNamespace = "analysis.crane.io/recommendation-target-namespace"
	LabelRuleName        = "analysis.crane.io/recommendation-rule-name"
	LabelRuleUID         = "analysis.crane.io/recommendation-rule-uid"
	LabelRuleRecommender = "analysis.crane.io/recommendation-rule-recommender"
	LabelAnalyticsName   = "analysis.crane.io/analytics-name"
	LabelAnalyticsUID    = "analysis.crane.io/analytics-uid"
	LabelAnalyticsType   = "analysis.crane.io/analytics-type"
)
