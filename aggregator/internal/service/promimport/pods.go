package promimport

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/common/model"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

var (
	podsQuery = query{text: `sum by (pod) (count_over_time(` + workingSetMetric + `{MATCH,` + realContainers + `}[SPAN]))`}
	// Joins in PromQL fail on series that were scraped twice, so the links are only listed here.
	ownersQuery = query{text: `max by (pod, replicaset, job_name, replicationcontroller, owner_kind, owner_name) (max_over_time({` +
		`__name__=~"kube_pod_owner|kube_replicaset_owner|kube_job_owner|kube_replicationcontroller_owner",` +
		`owner_is_controller!="false",MATCH}[SPAN]))`}
)

// A pod is one that has usage in Prometheus.
type pod struct {
	name string
	// days has a bit for each day with samples.
	days uint64
	// samples is the most that it has of one metric in a day.
	samples int
}

// A target is a workload with its pods, of today and of the past.
type target struct {
	workload.Ref
	pods []pod
}

// scan finds a namespace's pods and their workloads, by name.
func (r *run) scan(ctx context.Context, s *scope, namespace string) (targets []target, err error) {
	pods, owners := map[string]pod{}, newOwners(r.Cluster, r.customKinds, namespace)
	for i, day := range r.days {
		counts, err := s.read(ctx, podsQuery, day, nil)
		if err != nil {
			return nil, err
		}
		for _, series := range counts {
			name, samples := string(series.Metric["pod"]), 0
			for _, piece := range series.Values {
				samples += int(piece.Value)
			}
			pods[name] = pod{name, pods[name].days | 1<<i, max(pods[name].samples, samples)}
		}
		links, err := s.read(ctx, ownersQuery, day, nil)
		if err != nil {
			return nil, err
		}
		for _, series := range links {
			owners.learn(childOf(series.Metric), object{string(series.Metric["owner_kind"]), string(series.Metric["owner_name"])})
		}
	}
	delete(pods, "") // containers that are not Kubernetes'
	if len(pods) > 0 && !owners.hasPods {
		r.tally.note(noOwnerSeries, namespace)
	}

	byWorkload := map[workload.Ref][]pod{}
	groups := sync.OnceValues(func() (map[string]workload.Ref, error) { return r.groups(ctx, s, owners) })
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		ref, why, err := owners.workloadOf(ctx, name)
		if err == nil && !ref.IsBuiltIn() {
			var found map[string]workload.Ref
			if found, err = groups(); found[name].IsGroup() {
				ref, why = found[name], ""
			}
		}
		switch {
		case err != nil:
			return nil, err
		case why != "":
			r.tally.skip("pod", why, namespace+"/"+name)
		default:
			byWorkload[ref] = append(byWorkload[ref], pods[name])
		}
	}
	for ref, pods := range byWorkload {
		targets = append(targets, target{ref, pods})
	}
	slices.SortFunc(targets, func(a, b target) int { return cmp.Compare(a.String(), b.String()) })
	return targets, nil
}

// childOf looks at pod last: on the other series, that label may name kube-state-metrics' own.
func childOf(m model.Metric) object {
	for label, kind := range map[model.LabelName]string{"replicaset": "ReplicaSet", "job_name": "Job", "replicationcontroller": "ReplicationController"} {
		if name := m[label]; name != "" {
			return object{kind, string(name)}
		}
	}
	return object{"Pod", string(m["pod"])}
}

// One query is for this many pods, and this many samples, at most. So memory does not grow with a namespace.
const mostPods, mostSamples = 100, 100_000

// batches cuts a list into runs that are each worth one query, given the pods and samples of each item.
func batches[T any](items []T, size func(T) (pods, samples int)) (all [][]T) {
	var start, pods, samples int
	for i, item := range items {
		p, s := size(item)
		if pods, samples = pods+p, samples+s; i > start && (pods > mostPods || samples > mostSamples) {
			all, start, pods, samples = append(all, items[start:i]), i, p, s
		}
	}
	if start < len(items) {
		all = append(all, items[start:])
	}
	return all
}

// size is that of the workload's busiest day.
func (t target) size() (pods, samples int) {
	for day := range 64 {
		var n, sum int
		for _, p := range t.pods {
			if p.ranOn(day) {
				n, sum = n+1, sum+p.samples
			}
		}
		pods, samples = max(pods, n), max(samples, sum)
	}
	return pods, samples
}

func (p pod) ranOn(day int) bool { return p.days>>day&1 == 1 }
