package publish

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// labelForRule marks a Recommendation as Crane marks those of a RecommendationRule.
func labelForRule(r *v1alpha1.Recommendation) {
	r.Labels[v1alpha1.LabelRuleUID] = r.Labels[v1alpha1.LabelAnalyticsUID]
	delete(r.Labels, v1alpha1.LabelAnalyticsUID)
	delete(r.Labels, v1alpha1.LabelAnalyticsName)
	delete(r.Labels, v1alpha1.LabelAnalyticsType)
}

// ruleStatus says all that is wrong twice: Crane's own CRD, which may be the one installed, has no conditions.
func ruleStatus(a *catalog.Analytics, made []v1alpha1.RecommendationRef) v1alpha1.RecommendationRuleStatus {
	status := v1alpha1.RecommendationRuleStatus{Conditions: slices.Clone(a.Rule.Status.Conditions)}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Selecting"}
	messages := []string{"The label " + v1alpha1.LabelRuleUID + " finds its Recommendations."}
	tell := func(recommender, message string) {
		status.Recommendations = append(status.Recommendations, v1alpha1.RuleResult{RecommenderRef: v1alpha1.Recommender{Name: recommender}, Message: message})
	}
	for _, name := range a.Rule.Unsupported[:min(len(a.Rule.Unsupported), maxListed)] {
		messages = append(messages, catalog.UnsupportedRecommender(name))
		tell(name, catalog.UnsupportedRecommender(name))
	}
	switch {
	case a.Invalid != nil:
		ready.Status, ready.Reason, messages[0] = metav1.ConditionFalse, "InvalidPolicy", a.Invalid.Error()+"."
		for _, r := range a.Rule.Spec.Recommenders[:min(len(a.Rule.Spec.Recommenders), maxListed)] {
			if !slices.Contains(a.Rule.Unsupported, r.Name) {
				tell(r.Name, messages[0])
			}
		}
	case len(a.Rule.Unsupported) == len(a.Rule.Spec.Recommenders):
		ready.Status, ready.Reason, messages[0] = metav1.ConditionFalse, "Unsupported", "It has no recommender that snug runs."
	}
	for _, ref := range made[:min(len(made), maxListed)] {
		status.Recommendations = append(status.Recommendations, v1alpha1.RuleResult{
			RecommendationRef: ref, RecommenderRef: v1alpha1.Recommender{Name: string(v1alpha1.TypeResource)}, Message: "Success",
		})
	}
	ready.Message = strings.Join(messages, " ")
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

// writeRuleStatus patches, so that no field is lost that Crane's CRD has and ours has not.
func (p *Publisher) writeRuleStatus(ctx context.Context, a *catalog.Analytics, made []v1alpha1.RecommendationRef) error {
	next, now := ruleStatus(a, made), a.Rule.Status
	dropsConditions := now.LastUpdateTime != nil && len(now.Conditions) == 0
	if equality.Semantic.DeepEqual(next.Recommendations, now.Recommendations) &&
		(dropsConditions || equality.Semantic.DeepEqual(next.Conditions, now.Conditions)) {
		return nil
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": a.Rule.ResourceVersion},
		"status":   map[string]any{"conditions": next.Conditions, "recommendations": next.Recommendations, "lastUpdateTime": metav1.Now()},
	})
	if err != nil {
		return err
	}
	p.writes.WithLabelValues("recommendationrule").Inc()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	options := metav1.PatchOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationIgnore}
	if _, err := p.clients.RecommendationRules().Patch(ctx, a.Name, types.MergePatchType, patch, options); err != nil {
		return fmt.Errorf("write the status of RecommendationRule %s: %w", a.Name, err)
	}
	return nil
}
