package benchmark

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/fleet"
)

// BenchmarkHeadlineWrites counts the changes of published advice over whole days, so with the decreases that come once
// a period. Days cannot be waited for, so it runs the advisor's arithmetic at each sweep, on a clock of its own.
func BenchmarkHeadlineWrites(b *testing.B) {
	const (
		day, sweep      = 24 * time.Hour, 5 * time.Minute
		counted         = 2 * day
		workloads       = 30_000
		writesPerChange = 2 // the workload and its Recommendation
	)
	f, end := newFleet(habits/workloadsPerNode), time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	from, changes := end.Add(-counted), 0
	for w, pods := range replicasOf(f) {
		in := inputOf(w)
		add := func(pods []fleet.Pod, start, end time.Time) {
			for _, pod := range pods {
				for i, c := range w.Containers {
					in.Series[c.Name].Add(start, end, pod.Usage(i, start, end))
				}
			}
		}
		for start, end := range fleet.Spans(from.Add(-14*day), from.Add(-day), time.Hour) {
			add(pods, start, end)
		}
		var published recommend.Published
		for start, end := range fleet.Spans(from.Add(-day), end, sweep) {
			add(pods, start, end)
			in.Now = end
			recommend.Expire(in, 0)
			next, changed := recommend.Settle(published, recommend.Advise(in), in)
			if published = next; changed && end.After(from) {
				changes++
			}
		}
		require.Len(b, published.Advice.Containers, len(w.Containers))
	}
	perWorkload := float64(changes) / float64(len(f.Workloads))
	b.ReportMetric(perWorkload/(counted.Hours()/24), "changes_per_workload_day")
	b.ReportMetric(perWorkload*writesPerChange*workloads/counted.Hours(), "api_writes_per_hour")
}

func inputOf(w *fleet.Workload) recommend.Input {
	defaults := policy.Default()
	in := recommend.Input{
		Workload: &workload.Workload{Ref: refOf(w), Replicas: w.Replicas, TemplatePath: []string{"spec", "template"}},
		Series:   map[string]*history.Series{}, Policy: func(string) policy.Policy { return defaults },
	}
	for _, c := range w.Containers {
		in.Series[c.Name] = new(history.Series)
		in.Workload.Containers = append(in.Workload.Containers, workload.Container{
			Name: c.Name, Role: annotation.RoleApp, Requirements: workload.Requirements{Requests: c.Requests, Limits: c.Limits},
		})
	}
	return in
}
