package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// acrossZones is the fewest pods of a workload that spreads over zones.
const acrossZones = 3

// MinReplicas is a change of an HPA's minReplicas, or of a ScaledObject's minReplicaCount.
type MinReplicas struct {
	// Target is any of the scaler's.
	Target workload.Target `json:"-"`
	Before int32           `json:"before"`
	After  int32           `json:"after"`
	Reason string          `json:"reason,omitempty"`
}

// Spread is what a pod template says of how many pods there must be.
type Spread struct {
	labels labels.Set
	least  int32
}

// SpreadOf shares the template's labels.
func SpreadOf(podLabels map[string]string, spec *corev1.PodSpec) Spread {
	s := Spread{labels: podLabels}
	spreadsOver := func(key string) {
		if key == corev1.LabelTopologyZone || key == corev1.LabelFailureDomainBetaZone {
			s.least = max(s.least, acrossZones)
		}
	}
	for _, c := range spec.TopologySpreadConstraints {
		spreadsOver(c.TopologyKey)
		s.least = max(s.least, ptr.Deref(c.MinDomains, 0))
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			spreadsOver(term.TopologyKey)
		}
		for _, term := range spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			spreadsOver(term.PodAffinityTerm.TopologyKey)
		}
	}
	return s
}

// LowerMinimum returns nil where the pods' spread or budgets need today's. A budget must still let one pod be evicted.
func LowerMinimum(t workload.Target, advice annotation.Replicas, spread Spread, budgets []policyv1.PodDisruptionBudget) *MinReplicas {
	m := &MinReplicas{Target: t, Before: t.MinReplicas, After: advice.MinReplicas, Reason: advice.Reason}
	var cause string
	if spread.least > m.After {
		m.After, cause = spread.least, "The spread of its pods"
	}
	for _, b := range budgets {
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err != nil || !selector.Matches(spread.labels) || b.Spec.MinAvailable == nil {
			continue
		}
		for ; m.After < m.Before; m.After, cause = m.After+1, "PodDisruptionBudget "+b.Name {
			if needed, _ := intstr.GetScaledValueFromIntOrPercent(b.Spec.MinAvailable, int(m.After), true); needed < int(m.After) {
				break
			}
		}
	}
	if cause != "" {
		m.Reason += fmt.Sprintf(" %s needs %d.", cause, m.After)
	}
	if m.After >= m.Before {
		return nil
	}
	return m
}

// keepCounted takes out of the advice each decrease of what the HPA counts: fewer pods will each use more of that.
func (p *planner) keepCounted(advice annotation.Recommendation) annotation.Recommendation {
	advice.Containers = slices.Clone(advice.Containers)
	for _, c := range p.Containers {
		for _, t := range p.constraints.Targets {
			if a := advice.Container(c.Name); a != nil && t.Covers(c.Name, c.Role) && t.Of(a.Requests) < t.Of(c.Before.Requests) {
				a.Requests = workload.Minus(a.Requests, t.Amount(t.Of(a.Requests)))
			}
		}
	}
	return advice
}
