package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// IdleNodeRule is the recommender IdleNode of a RecommendationRule.
type IdleNodeRule struct {
	Name string
	UID  types.UID
	// Interval is zero if the rule has none.
	Interval time.Duration
	// A node is not idle above these.
	Requested, Used Shares

	selectors []selector
}

// Shares are of a node's allocatable. Zero means no threshold.
type Shares struct{ CPU, Memory float64 }

// Selects says whether the rule is about a node.
func (r *IdleNodeRule) Selects(node string, has map[string]string) bool {
	return slices.ContainsFunc(r.selectors, func(s selector) bool {
		return s.match(workload.Ref{Kind: "Node", Name: node}, labels.Set(has)) != noMatch
	})
}

func (r *IdleNodeRule) readConfig(config map[string]string) (notes []string, err error) {
	thresholds := map[string]*float64{
		"cpu-request-utilization": &r.Requested.CPU, "memory-request-utilization": &r.Requested.Memory,
		"cpu-usage-utilization": &r.Used.CPU, "memory-usage-utilization": &r.Used.Memory,
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if key == "cpu-percentile" || key == "memory-percentile" {
			notes = append(notes, key+" has no effect in snug, which goes by a node's latest report")
			continue
		}
		if thresholds[key] == nil {
			return nil, fmt.Errorf("IdleNode has no key %.64q: its keys are %s", key, strings.Join(slices.Sorted(maps.Keys(thresholds)), ", "))
		}
		share, err := strconv.ParseFloat(strings.TrimSpace(config[key]), 64)
		if *thresholds[key] = share; err != nil || !(share >= 0 && share <= 1) {
			return nil, fmt.Errorf("%s is %.64q, and not a number from 0 to 1", key, config[key])
		}
	}
	return notes, nil
}
