package idlenodes

import (
	"cmp"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/pkg/unit"
)

// Selection says which nodes may be called idle. With no rules, all may.
type Selection struct {
	Rules []*catalog.IdleNodeRule
	// Period is the cluster's, for rules that have no interval and for no rule at all.
	Period time.Duration
	// Reports are the agents' latest.
	Reports func() []api.Node
}

func (s Selection) periodOf(rule *catalog.IdleNodeRule) time.Duration {
	if rule == nil || rule.Interval == 0 {
		return s.Period
	}
	return rule.Interval
}

// period is the shortest of any rule, since all nodes are planned together.
func (s Selection) period() time.Duration {
	if len(s.Rules) == 0 {
		return s.Period
	}
	return s.periodOf(slices.MinFunc(s.Rules, func(a, b *catalog.IdleNodeRule) int { return cmp.Compare(s.periodOf(a), s.periodOf(b)) }))
}

// apply keeps the nodes that no rule lets go, so that the plan empties those that one does. It returns the rule for each of them.
func (s Selection) apply(cluster *packing.Cluster) map[string]*catalog.IdleNodeRule {
	if len(s.Rules) == 0 {
		return nil
	}
	used := map[string]unit.Resources{}
	for _, report := range s.Reports() {
		used[report.Name] = report.Used
	}
	rules := map[string]*catalog.IdleNodeRule{}
	cluster.KeepNodes(func(n packing.Candidate) string {
		usage, reported := used[n.Name]
		for _, rule := range s.Rules {
			if rule.Selects(n.Name, n.Labels) && within(rule.Requested, n.Requested.CPU, n.Requested.Memory, n.Allocatable) &&
				(rule.Used == catalog.Shares{} || reported && within(rule.Used, usage.CPU, usage.Memory, n.Allocatable)) {
				rules[n.Name] = rule
				return ""
			}
		}
		return "no RecommendationRule calls it idle"
	})
	return rules
}

func within(most catalog.Shares, cpu unit.Millicores, memory unit.Bytes, of packing.Amounts) bool {
	return (most.CPU == 0 || float64(cpu) <= most.CPU*float64(of.CPU)) && (most.Memory == 0 || float64(memory) <= most.Memory*float64(of.Memory))
}
