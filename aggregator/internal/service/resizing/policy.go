package resizing

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/install"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// policies are the layers above a namespace's own. They apply in the order of catalog.Lookup.
type policies struct {
	cluster policy.Layer
	// selectors have the config of each Analytics and RecommendationRule that has any, by UID.
	selectors map[string]policy.Layer
	// selectedBy has that UID by workload, and is read only if there are such.
	selectedBy map[workload.Ref]string
}

func (r *reader) readPolicies(ctx context.Context, installed install.Install, namespace string) error {
	p := &r.policies
	p.selectors, p.selectedBy = map[string]policy.Layer{}, map[workload.Ref]string{}
	name := append([]string{"recommendation-config"}, installed.Flag("--policy-configmap")...)
	if m, err := r.Typed.CoreV1().ConfigMaps(installed.Namespace).Get(ctx, name[len(name)-1], metav1.GetOptions{}); err == nil {
		p.cluster, _, _ = policy.Parse(m.Data) // the advice has a note on each layer that is refused
	} else if err := r.optional(err, "the cluster's policy"); err != nil {
		return err
	}
	flags, _, _ := policy.ParseFlags(installed.Flag("--set"))
	p.cluster = p.cluster.With(flags)

	add := func(object metav1.Object, config map[string]string) error {
		if len(config) > 0 {
			p.selectors[string(object.GetUID())], _, _ = policy.Parse(config)
		}
		return nil
	}
	ofAnalytics := func(a *v1alpha1.Analytics) error { return add(a, a.Spec.Config) }
	ofRule := func(rule *v1alpha1.RecommendationRule) error {
		i := slices.IndexFunc(rule.Spec.Recommenders, func(r v1alpha1.Recommender) bool { return r.Name == string(v1alpha1.TypeResource) })
		if i < 0 {
			return nil
		}
		return add(rule, rule.Spec.Recommenders[i].Config)
	}
	err := cmp.Or(
		r.optional(kube.Each(ctx, r.Analytics(namespace).List, "", ofAnalytics), "Analytics"),
		r.optional(kube.Each(ctx, r.Analytics(installed.Namespace).List, "", ofAnalytics), "Analytics"),
		r.optional(kube.Each(ctx, r.RecommendationRules().List, "", ofRule), "RecommendationRules"),
	)
	if err != nil || len(p.selectors) == 0 {
		return err
	}
	return r.optional(kube.Each(ctx, r.Recommendations(namespace).List, "", func(rec *v1alpha1.Recommendation) error {
		ref := workload.RefTo(rec.Spec.TargetRef.APIVersion, rec.Spec.TargetRef.Kind, rec.Namespace, rec.Spec.TargetRef.Name)
		p.selectedBy[ref] = cmp.Or(rec.Labels[v1alpha1.LabelAnalyticsUID], rec.Labels[v1alpha1.LabelRuleUID], p.selectedBy[ref])
		return nil
	}), "Recommendations")
}

func (p policies) of(w *workload.Workload, namespace policy.Layer) func(container string) policy.Policy {
	own, _, _ := policy.ParseAnnotations(w.Annotations)
	return policy.ResolveEach(p.cluster, p.selectors[p.selectedBy[w.Ref]], namespace, own)
}
