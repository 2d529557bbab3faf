package publish

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

const managedByLabel = "app.kubernetes.io/managed-by"

// nameOf names a workload's Recommendation.
func nameOf(ref workload.Ref) string {
	return workload.UniqueName("", strings.ToLower(ref.Kind+"-"+ref.Name), ref.Group+"/"+ref.Kind+"/"+ref.Name)
}

// describe returns a selected workload's Recommendation, without its times.
func describe(a update.Advice) (*v1alpha1.Recommendation, error) {
	w := a.Workload
	target := v1alpha1.ObjectRef{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
	r := &v1alpha1.Recommendation{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Recommendation"},
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: nameOf(w.Ref), Labels: map[string]string{
			managedByLabel:                kube.FieldManager,
			v1alpha1.LabelTargetKind:      w.Kind,
			v1alpha1.LabelTargetVersion:   schema.FromAPIVersionAndKind(w.APIVersion, w.Kind).Version,
			v1alpha1.LabelTargetName:      workload.Shorten(w.Name, validation.LabelValueMaxLength),
			v1alpha1.LabelTargetNamespace: w.Namespace,
			v1alpha1.LabelRuleName:        workload.Shorten(a.Analytics.Name, validation.LabelValueMaxLength),
			v1alpha1.LabelRuleRecommender: string(v1alpha1.TypeResource),
			v1alpha1.LabelAnalyticsName:   workload.Shorten(a.Analytics.Name, validation.LabelValueMaxLength),
			v1alpha1.LabelAnalyticsUID:    string(a.Analytics.UID),
			v1alpha1.LabelAnalyticsType:   string(v1alpha1.TypeResource),
		}},
		Spec: v1alpha1.RecommendationSpec{TargetRef: target, Type: v1alpha1.TypeResource, CompletionStrategy: a.Analytics.Spec.CompletionStrategy},
	}
	if w.UID != "" {
		r.OwnerReferences = []metav1.OwnerReference{{APIVersion: w.APIVersion, Kind: w.Kind, Name: w.Name, UID: w.UID}}
	}
	if len(a.Advice.Containers) > 0 || a.Advice.NoAdvice != "" {
		advice, err := a.Advice.Encode()
		if err != nil {
			return nil, err
		}
		r.Annotations = map[string]string{annotation.Key: advice}
	}
	status, err := statusOf(a)
	r.Status, r.Status.TargetRef = status, target
	return r, err
}

func statusOf(a update.Advice) (v1alpha1.RecommendationStatus, error) {
	status := v1alpha1.RecommendationStatus{Action: v1alpha1.ActionNone}
	conclude := func(ready metav1.ConditionStatus, reason, description string) (v1alpha1.RecommendationStatus, error) {
		status.Description = description
		status.Conditions = []metav1.Condition{{Type: "Ready", Status: ready, Reason: reason, Message: description}}
		return status, nil
	}
	if a.Advice.NoAdvice != "" {
		return conclude(metav1.ConditionFalse, "NoRoom", "There is no advice: "+a.Advice.NoAdvice+".")
	}
	if len(a.Advice.Containers) == 0 {
		return conclude(metav1.ConditionFalse, "NoHistory", "There is too little history for advice yet.")
	}
	crane := craneOf(a)
	if len(crane.Containers) == 0 {
		return conclude(metav1.ConditionFalse, "WarmingUp", "The advice is provisional. The annotation "+annotation.Key+" has it, and when it settles.")
	}
	value, err := crane.Encode()
	if err != nil {
		return status, fmt.Errorf("encode the advice for %s: %w", a.Workload.Ref, err)
	}
	status.RecommendedValue = "resourceRequest:" + strings.ReplaceAll("\n"+strings.TrimSpace(value), "\n", "\n  ") + "\n"

	// Clients apply the patch blindly. Provisional advice gets this far only after a kill, and then may only raise.
	change, refusal := plan.Make(a.Workload, a.Advice, a.Constraints, plan.Options{RaiseOnly: a.Advice.Provisional})
	if refusal != nil {
		return conclude(metav1.ConditionTrue, "NotApplicable", "The advice cannot be applied: "+strings.ReplaceAll(refusal.Error(), "\n", "; ")+".")
	}
	recommended, current, how := change.Patch(), change.CurrentPatch(), "Patch the workload with recommendedInfo"
	if !a.Workload.IsBuiltIn() { // its API server would refuse a strategic merge, and a plain one would replace the containers
		recommended, current = change.JSONPatches()
		how += ", which is a JSON patch"
	}
	status.RecommendedInfo, status.CurrentInfo = string(recommended), string(current)
	summary := "The template has the recommended resources"
	if change.Changed() {
		status.Action, summary = v1alpha1.ActionPatch, how
	}
	return conclude(metav1.ConditionTrue, "Advised", strings.Join(append([]string{summary}, change.Warnings...), "; ")+".")
}
