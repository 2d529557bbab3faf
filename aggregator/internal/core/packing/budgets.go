package packing

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Karpenter gives a node this taint before it drains it.
var disruptedTaint = corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}

type budget struct {
	name        string
	selector    labels.Selector
	exhausted   bool
	stale       bool // its status is of an earlier spec
	met         bool // it has the healthy pods that it asks for
	alwaysAllow bool // unhealthyPodEvictionPolicy
}

// AddBudget adds a disruption budget.
func (c *Cluster) AddBudget(pdb *policyv1.PodDisruptionBudget) {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil {
		return // Eviction ignores such a budget too.
	}
	policy := pdb.Spec.UnhealthyPodEvictionPolicy
	c.budgets[pdb.Namespace] = append(c.budgets[pdb.Namespace], &budget{
		name:        pdb.Name,
		selector:    selector,
		exhausted:   pdb.Status.DisruptionsAllowed <= 0,
		stale:       pdb.Status.ObservedGeneration < pdb.Generation,
		met:         pdb.Status.DesiredHealthy > 0 && pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy,
		alwaysAllow: policy != nil && *policy == policyv1.AlwaysAllow,
	})
}

func (c *Cluster) budgetsOf(p *corev1.Pod) (budgets []*budget) {
	for _, b := range c.budgets[p.Namespace] {
		if b.selector.Matches(labels.Set(p.Labels)) {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

// whyRefused says why the Eviction API would refuse the pod, or Karpenter would not even ask, if so.
func (e *eviction) whyRefused() string {
	if len(e.budgets) == 0 || !e.usesEvictionAPI() {
		return ""
	}
	// A pod that has yet to report counts as ready, which it may well be by the time of a drain.
	unready := slices.ContainsFunc(e.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
	})
	b := e.budgets[0]
	// The API lets these two go, but Karpenter's own check knows of neither.
	pending, spare := unready && e.Status.Phase == corev1.PodPending, unready && b.met
	switch {
	case pending && e.manager != karpenter:
	case len(e.budgets) > 1:
		return "is under two disruption budgets, " + b.name + " and " + e.budgets[1].name + ", so it cannot be evicted"
	case unready && b.alwaysAllow, spare && e.manager != karpenter:
	case b.stale && !pending && !spare:
		return "is under the disruption budget " + b.name + ", which allows no eviction until its status is up to date"
	case b.exhausted:
		return "is under the disruption budget " + b.name + ", which allows no eviction"
	}
	return ""
}

// usesEvictionAPI says whether a drain must evict the pod. Karpenter goes by tolerations, so it evicts
// some DaemonSets' pods, and leaves any pod that could come straight back to end with the node.
func (e *eviction) usesEvictionAPI() bool {
	if e.manager != karpenter {
		return !belongsToNode(e.Pod, e.manager)
	}
	return !isStatic(e.Pod) && !slices.ContainsFunc(e.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(logr.Discard(), &disruptedTaint, false)
	})
}
