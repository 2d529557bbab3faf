package api

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// KillsPath answers a KillQuery with Kills.
const KillsPath = "/v1/kills"

// KillQuery selects kills. Every filter applies before the limit.
type KillQuery struct {
	// Namespace is empty for all.
	Namespace string
	// Selector is on the workloads' labels. One that is gone has none.
	Selector labels.Selector
	// Since reaches back from now, by the aggregator's clock.
	Since time.Duration
	// Limit is the most workloads to list. Zero means all.
	Limit int
	// Each asks for every kill, beside the count and the last.
	Each bool
}

// URL is the path and query.
func (q KillQuery) URL() string {
	query := url.Values{
		"namespace": {q.Namespace}, "since": {q.Since.String()}, "limit": {strconv.Itoa(q.Limit)}, "each": {strconv.FormatBool(q.Each)},
	}
	if q.Selector != nil {
		query.Set("selector", q.Selector.String())
	}
	return KillsPath + "?" + query.Encode()
}

// ParseKillQuery undoes URL.
func ParseKillQuery(query url.Values) (q KillQuery, err error) {
	q.Namespace = query.Get("namespace")
	if q.Selector, err = labels.Parse(query.Get("selector")); err != nil {
		return q, fmt.Errorf("read the selector: %w", err)
	}
	if q.Since, err = ParseKillSpan(cmp.Or(query.Get("since"), DefaultKillSpan)); err != nil {
		return q, err
	}
	if q.Limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), "0")); err != nil || q.Limit < 0 {
		return q, fmt.Errorf("the limit is a number of workloads, or 0 for all, not %q", query.Get("limit"))
	}
	if q.Each, err = strconv.ParseBool(cmp.Or(query.Get("each"), "false")); err != nil {
		return q, fmt.Errorf("each is true or false, not %q", query.Get("each"))
	}
	return q, nil
}

// DefaultKillSpan is as long as a kill holds up a request by default.
const DefaultKillSpan = "7d"

// ParseKillSpan reads a KillQuery's Since as policy reads its lengths of time.
func ParseKillSpan(text string) (time.Duration, error) {
	span, err := policy.ParseSpan(text)
	if err != nil {
		return 0, fmt.Errorf("since %q: %w", text, err)
	}
	return span, nil
}

// Kills are the OOM kills and evictions of a span, by workload.
type Kills struct {
	Since time.Time `json:"since"`
	Now   time.Time `json:"now"`
	// KeptSince is set where the span reaches further back than the cluster's policy keeps kills.
	KeptSince time.Time `json:"keptSince,omitzero"`
	// Items have the latest kill first. They are fewer than Workloads if the limit cut the list.
	Items []WorkloadKills `json:"items"`
	// Workloads and the KillCount cover all that match, listed or not.
	Workloads int `json:"workloads"`
	KillCount
}

// KillCount is a number of kills.
type KillCount struct {
	Count int `json:"count"`
	// AtLeast says that there may have been more, which are no longer kept.
	AtLeast bool `json:"atLeast"`
}

// WorkloadKills are one workload's kills within a span.
type WorkloadKills struct {
	workload.Ref
	KillCount
	// Gone says that the workload no longer exists.
	Gone bool `json:"gone,omitempty"`
	Last Kill `json:"last"`
	// Kills are newest first, and only there for a query with Each.
	Kills []Kill `json:"kills,omitempty"`
}
