package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// charge is one entry of a quota that the plan bears on.
type charge struct {
	key   corev1.ResourceName
	d     dimension
	limit bool
}

var charges = []charge{
	{corev1.ResourceCPU, cpu, false},
	{corev1.ResourceRequestsCPU, cpu, false},
	{corev1.ResourceLimitsCPU, cpu, true},
	{corev1.ResourceMemory, memory, false},
	{corev1.ResourceRequestsMemory, memory, false},
	{corev1.ResourceLimitsMemory, memory, true},
}

func (c charge) of(r workload.Requirements) int64 {
	if c.limit {
		return c.d.of(r.Limits)
	}
	return c.d.of(r.Requests)
}

// withOverhead is what a quota counts for a pod. The RuntimeClass's overhead adds to a limit only if there is one.
func (c charge) withOverhead(pod workload.Requirements, overhead corev1.ResourceList) int64 {
	if c.limit && c.of(pod) == 0 {
		return 0
	}
	return c.of(pod) + c.d.in(overhead)
}

// Quota is one entry of a ResourceQuota, in millicores or bytes.
type Quota struct {
	Name string
	// Amount is requests.cpu, requests.memory, limits.cpu or limits.memory.
	Amount     corev1.ResourceName
	Used, Hard int64
}

// QuotasOn returns the entries for CPU and memory that count a pod of this spec and class.
func QuotasOn(spec *corev1.PodSpec, class corev1.PodQOSClass, quotas []corev1.ResourceQuota) (entries []Quota) {
	for i := range quotas {
		for _, c := range charges {
			if _, limited := quotas[i].Spec.Hard[c.key]; limited && inScope(&quotas[i], spec, class) {
				amount := c.key
				if amount == c.d.name {
					amount = "requests." + amount
				}
				entries = append(entries, Quota{quotas[i].Name, amount, c.in(quotas[i].Status.Used), c.in(quotas[i].Spec.Hard)})
			}
		}
	}
	return entries
}

func (c charge) in(list corev1.ResourceList) int64 {
	return c.d.in(corev1.ResourceList{c.d.name: list[c.key]})
}

// claim is what a rollout takes from a quota at its peak.
type claim struct {
	quota  string
	charge charge
	amount int64
}

// Reserve counts the rollout as used in the quotas, so that the plans of one batch do not each take the same room.
func (p Plan) Reserve(quotas []corev1.ResourceQuota) {
	for _, claim := range p.claims {
		i := slices.IndexFunc(quotas, func(quota corev1.ResourceQuota) bool { return quota.Name == claim.quota })
		status, c := &quotas[i].Status, claim.charge
		if status.Used == nil {
			status.Used = corev1.ResourceList{}
		}
		status.Used[c.key] = c.d.quantity(c.in(status.Used) + claim.amount)
	}
}

func (p *planner) checkQuotas() *Refusal {
	if p.opts.Cluster == nil {
		return nil
	}
	for i := range p.opts.Cluster.Quotas {
		quota := &p.opts.Cluster.Quotas[i]
		if !inScope(quota, p.opts.Cluster.Spec, p.qos(after)) {
			continue
		}
		for _, c := range charges {
			if _, limited := quota.Spec.Hard[c.key]; !limited {
				continue
			}
			if refusal := p.checkCharge(quota, c); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

func (p *planner) checkCharge(quota *corev1.ResourceQuota, c charge) *Refusal {
	for _, container := range p.Containers {
		zeroRequest, zeroLimit := c.d.zeros(&container.will)
		if written := *zeroLimit || *zeroRequest && !c.limit; c.of(container.After) == 0 && !written && !container.Injected && !p.hasPodLevel() {
			return refuse("pods would be refused: ResourceQuota %s counts %s, which %s does not set", quota.Name, c.key, container.Name)
		}
	}

	// Floats, since replicas × bytes can overflow. They are exact far beyond any real quota.
	rollout, replicas := p.opts.Cluster.Rollout, float64(p.workload.Replicas)
	overhead := p.opts.Cluster.Spec.Overhead
	old, next := float64(c.withOverhead(p.Before, overhead)), float64(c.withOverhead(p.podTotal(after), overhead))
	if !inScope(quota, p.opts.Cluster.Spec, p.class) {
		old = 0
	}
	used, hard := float64(c.in(quota.Status.Used)), float64(c.in(quota.Spec.Hard))
	others := max(used-float64(rollout.Running)*old, 0)
	settled := others + replicas*next
	// The peak comes as the first new pods join the old, or as the last old ones leave the new.
	surge := min(float64(rollout.Surge), replicas)
	peak := max(others+replicas*old+surge*next, settled+surge*old)
	if surge == 0 {
		peak = settled
	}
	if room := min(peak, hard) - used; room > 0 {
		p.claims = append(p.claims, claim{quota.Name, c, int64(room)})
	}
	format := func(amount float64) string { return c.d.format(int64(min(amount, 1<<62))) }
	switch {
	case peak <= hard || replicas == 0 || next == 0:
		return nil
	case settled > hard:
		return refuse("ResourceQuota %s allows %s %s, and %d pods of %s would bring it from %s to %s",
			quota.Name, c.key, format(hard), p.workload.Replicas, format(next), format(used), format(settled))
	case next <= old && rollout.Unavailable > 0:
		// Each old pod that stops makes room for a new one, and a full quota is when shrinking matters most.
		p.warn("ResourceQuota %s has no room for the surge in %s (%s of %s), so old pods will stop before new ones start",
			quota.Name, c.key, format(peak), format(hard))
		return nil
	}
	return refuse("ResourceQuota %s allows %s %s, and the rollout would bring it from %s to %s, with %d pods of %s and a surge of %d",
		quota.Name, c.key, format(hard), format(used), format(peak), p.workload.Replicas, format(next), int(surge))
}

// inScope says whether the quota counts pods of this spec and class.
func inScope(quota *corev1.ResourceQuota, spec *corev1.PodSpec, class corev1.PodQOSClass) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matches(scope, spec, class) })
}

func matches(scope corev1.ScopedResourceSelectorRequirement, spec *corev1.PodSpec, class corev1.PodQOSClass) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return class == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return class != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(spec.Affinity)
	case corev1.ResourceQuotaScopePriorityClass:
		listed := slices.Contains(scope.Values, spec.PriorityClassName)
		return map[corev1.ScopeSelectorOperator]bool{
			corev1.ScopeSelectorOpIn:           listed,
			corev1.ScopeSelectorOpNotIn:        !listed,
			corev1.ScopeSelectorOpExists:       spec.PriorityClassName != "",
			corev1.ScopeSelectorOpDoesNotExist: spec.PriorityClassName == "",
		}[scope.Operator]
	default: // a scope for other objects than pods
		return false
	}
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	var terms []corev1.PodAffinityTerm
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		terms = append(terms, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, preferred.PodAffinityTerm)
		}
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}
