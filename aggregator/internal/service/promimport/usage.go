package promimport

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// cpuQuery is for raw samples: rate() would smooth minutes over, by a window that depends on how often they were scraped.
var cpuQuery = query{
	text:   cpuMetric + `{MATCH,` + realContainers + `,cpu=~"total|"}[SPAN]`,
	before: longestInterval + startupTime, after: longestInterval,
}

// startsQuery keeps the labels that tell a container's runs apart.
var startsQuery = query{
	text: `max by (pod, container, id, name) (max_over_time(container_start_time_seconds{MATCH,` + realContainers + `}[10m]))`,
	step: 10 * time.Minute, before: 10 * time.Minute, after: 10 * time.Minute,
}

func runOf(m model.Metric) [4]model.LabelValue {
	return [...]model.LabelValue{m["pod"], m["container"], m["id"], m["name"]}
}

// stepQuery takes the maximum of a container's series, since they are the same one scraped twice, or runs that overlap.
func stepQuery(function, metric string, step time.Duration) query {
	return query{step: step, text: "max by (pod, container) (" +
		function + "(" + metric + "{MATCH," + realContainers + "}[" + model.Duration(step).String() + "]))"}
}

var stepQueries = []struct {
	query
	add func(*trace, []model.SamplePair)
}{
	{stepQuery("max_over_time", workingSetMetric, memoryStep),
		func(t *trace, points []model.SamplePair) { fill(t.workingSet[:], t.day, memoryStep, points) }},
	{stepQuery("max_over_time", "container_memory_rss", memoryStep),
		func(t *trace, points []model.SamplePair) { fill(t.rss[:], t.day, memoryStep, points) }},
	{stepQuery("increase", "container_cpu_cfs_periods_total", time.Hour),
		func(t *trace, points []model.SamplePair) { fill(t.periods[:], t.day, time.Hour, points) }},
	{stepQuery("increase", "container_cpu_cfs_throttled_periods_total", time.Hour),
		func(t *trace, points []model.SamplePair) { fill(t.throttled[:], t.day, time.Hour, points) }},
}

// An instance is a container of one pod.
type instance struct{ pod, container string }

func instanceOf(m model.Metric) instance { return instance{string(m["pod"]), string(m["container"])} }

// traces reads one day of some pods.
func (s *scope) traces(ctx context.Context, day span, pods []string) (map[instance]*trace, error) {
	traces, err := s.cpuTraces(ctx, day, pods)
	if err != nil {
		return nil, err
	}
	for _, q := range stepQueries {
		matrix, err := s.read(ctx, q.query, day, pods)
		if err != nil {
			return nil, err
		}
		for _, series := range matrix {
			if t := traces[instanceOf(series.Metric)]; t != nil {
				q.add(t, series.Values)
			}
		}
	}
	return traces, nil
}

func (s *scope) cpuTraces(ctx context.Context, day span, pods []string) (map[instance]*trace, error) {
	matrix, err := s.read(ctx, startsQuery, day, pods)
	if err != nil {
		return nil, err
	}
	starts := map[[4]model.LabelValue][]model.Time{}
	for _, series := range matrix {
		for _, p := range slices.CompactFunc(series.Values, func(a, b model.SamplePair) bool { return a.Value == b.Value }) {
			starts[runOf(series.Metric)] = append(starts[runOf(series.Metric)], model.TimeFromUnix(int64(p.Value)))
		}
	}
	if matrix, err = s.read(ctx, cpuQuery, day, pods); err != nil {
		return nil, err
	}
	traces := map[instance]*trace{}
	for _, series := range matrix {
		key := instanceOf(series.Metric)
		if traces[key] == nil {
			traces[key] = &trace{day: day}
		}
		traces[key].addCPU(series.Values, starts[runOf(series.Metric)])
	}
	return traces, nil
}
