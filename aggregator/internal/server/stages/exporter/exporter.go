// Package exporter puts metrics for each workload and node on /metrics. It works them out at each scrape, and keeps nothing.
package exporter

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/savings"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// seriesEach is the most for one container, with the two of its workload. A measured JVM has four more.
const seriesEach = 12

// Exporter is a prometheus.Collector.
type Exporter struct {
	config    Config
	histories *histories.Histories
	catalog   *catalog.Catalog
	kills     func(ref workload.Ref, container string) uint64
	nodes     func() []api.Node
	clock     clock.PassiveClock

	all                                 []*prometheus.Desc
	pods, lastSample, omitted, nodeLast *prometheus.Desc
	requested, advised, used            resourceDescs
	killCount, lastKill, leak, harm     *prometheus.Desc
	jvm                                 jvmDescs
}

type resourceDescs struct{ cpu, memory *prometheus.Desc }

// New returns an Exporter that is yet to be registered.
func New(config Config, h *histories.Histories, c *catalog.Catalog, kills func(workload.Ref, string) uint64, nodes func() []api.Node,
	clock clock.PassiveClock,
) *Exporter {
	e := &Exporter{config: config, histories: h, catalog: c, kills: kills, nodes: nodes, clock: clock}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		e.all = append(e.all, prometheus.NewDesc("snug_"+name, help, labels, nil))
		return e.all[len(e.all)-1]
	}
	ofWorkload := slices.Clip(append([]string{"namespace", "workload_type", "workload"}, config.labelNames()...))
	ofContainer := slices.Clip(append(ofWorkload, "container"))
	resources := func(what, cpu, memory string) resourceDescs {
		return resourceDescs{desc("workload_"+what+"_cpu_cores", cpu, ofContainer...), desc("workload_"+what+"_memory_bytes", memory, ofContainer...)}
	}
	e.pods = desc("workload_pods", "Pods that the workload wants; for one on a schedule, those that run on average.", ofWorkload...)
	e.lastSample = desc("workload_last_sample_timestamp_seconds", "The end of the latest usage that its advice can rest on.", ofWorkload...)
	e.requested = resources("requested", "CPU that the container requests in one pod.", "Memory that the container requests in one pod.")
	e.advised = resources("advised", "The CPU request that snug advises.", "The memory request that snug advises.")
	e.used = resources("used", "Mean CPU in one pod over the last day.", "Mean hourly peak of the working set over the last day.")
	e.killCount = desc("workload_oom_kills_total", "OOM kills and evictions for memory, over all pods.", ofContainer...)
	e.lastKill = desc("workload_last_oom_kill_timestamp_seconds", "The latest OOM kill or eviction for memory.", ofContainer...)
	e.leak = desc("workload_suspected_leak", "1 if memory grew steadily until each kill, else 0.", ofContainer...)
	e.harm = desc("workload_harmful_change", "1 while a decrease is held to have done harm, and absent otherwise.", append(ofContainer, "sign")...)
	e.jvm = newJVMDescs(desc, ofContainer)
	e.omitted = desc("aggregator_omitted_containers", "Containers that have no metrics, because of --workload-metrics-max-containers.")
	e.nodeLast = desc("node_last_report_timestamp_seconds", "The latest report from the node's agent.", "node")
	return e
}

// Describe implements prometheus.Collector.
func (e *Exporter) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range e.all {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (e *Exporter) Collect(out chan<- prometheus.Metric) {
	room, omitted := e.config.MaxContainers, 0
	for _, w := range e.rank() {
		if w.containers > room {
			omitted += w.containers
			continue
		}
		metrics, containers := e.workload(w.ref)
		if containers > room { // it has grown since it was ranked
			omitted += containers
			continue
		}
		room -= containers
		for _, m := range metrics {
			out <- m
		}
	}
	out <- gauge(e.omitted, float64(omitted), nil)
	for _, node := range e.nodes() {
		if e.catalog.Node(node.Name) != nil { // one that was removed is not silent
			out <- gauge(e.nodeLast, seconds(node.LastReport), []string{node.Name})
		}
	}
}

type ranked struct {
	ref        workload.Ref
	containers int
	troubled   int
	size       float64
}

// rank puts first the workloads that an alert could be about, and then those that request the most.
func (e *Exporter) rank() (all []ranked) {
	for _, ref := range e.histories.Workloads() {
		w := ranked{ref: ref}
		e.histories.ViewFacts(ref, func(r *histories.Record) {
			if r.Gone {
				return
			}
			w.containers = len(r.Series)
			for name, series := range r.Series {
				advice := r.Published.Advice.Container(name)
				if len(series.Kills()) > 0 || advice != nil && (advice.SuspectedLeak || advice.Harm != nil) {
					w.troubled = 1
				}
				w.size += savings.Over(series.Latest().Requests, 1).Weight()
			}
		})
		if w.containers > 0 {
			w.size *= float64(max(e.catalog.Replicas(ref), 1))
			all = append(all, w)
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		return cmp.Or(b.troubled-a.troubled, cmp.Compare(float32(b.size), float32(a.size)), // a sum's last digits depend on its order
			cmp.Compare(a.ref.Namespace, b.ref.Namespace), cmp.Compare(a.ref.Name, b.ref.Name), cmp.Compare(a.ref.Kind, b.ref.Kind))
	})
	return all
}

// workload gathers its metrics first, since a slow scrape must not hold the histories' lock.
func (e *Exporter) workload(ref workload.Ref) (metrics []prometheus.Metric, containers int) {
	entry := e.catalog.Lookup(ref)
	labels, _ := e.catalog.Labels(ref)
	values := []string{ref.Namespace, typeOf(ref), ref.Name}
	for _, key := range e.config.Labels {
		values = append(values, labels.Get(key))
	}
	values = slices.Clip(values)
	var names []string
	e.histories.View(ref, func(r histories.Record) {
		advice, last := r.Published.Advice, time.Time{}
		if !entry.Selected || entry.Policy("").Ignore {
			advice = annotation.Recommendation{}
		}
		for name, series := range r.Series {
			names, last = append(names, name), slices.MaxFunc([]time.Time{last, series.Last()}, time.Time.Compare)
			metrics = append(metrics, e.container(series, advice.Container(name), append(values, name))...)
		}
		metrics = append(metrics, gauge(e.pods, cmp.Or(advice.MeanPods, float64(entry.Workload.Replicas)), values))
		if !last.IsZero() {
			metrics = append(metrics, gauge(e.lastSample, seconds(last), values))
		}
	})
	for _, name := range names {
		metrics = append(metrics, prometheus.MustNewConstMetric(e.killCount, prometheus.CounterValue, float64(e.kills(ref, name)), append(values, name)...))
	}
	return metrics, len(names)
}

func (e *Exporter) container(series *history.Series, advice *annotation.Container, values []string) (metrics []prometheus.Metric) {
	if kills := series.Kills(); len(kills) > 0 {
		metrics = append(metrics, gauge(e.lastKill, seconds(kills[len(kills)-1].Time), values))
	}
	leaks := 0.0
	if advice != nil && advice.SuspectedLeak {
		leaks = 1
	}
	metrics = append(metrics, gauge(e.leak, leaks, values))
	if advice != nil && advice.Harm != nil {
		metrics = append(metrics, gauge(e.harm, 1, append(slices.Clip(values), advice.Harm.Sign)))
	}
	metrics = append(metrics, e.jvm.metrics(series.JVM(), advice, e.clock.Now(), values)...)
	// An init container has ended by the time that the others run, so it would spoil every sum.
	if series.Latest().Role == report.Role_ROLE_INIT || series.First().IsZero() {
		return metrics
	}
	add := func(descs resourceDescs, r unit.Resources) {
		metrics = append(metrics, gauge(descs.cpu, float64(r.CPU)/float64(unit.Core), values), gauge(descs.memory, float64(r.Memory), values))
	}
	requests := series.Running().Requests
	add(e.requested, requests)
	add(e.used, series.Used(e.clock.Now().Add(-24*time.Hour)))
	if advice != nil {
		add(e.advised, workload.Or(advice.Requests, requests))
	}
	return metrics
}

// typeOf is as in kubectl. A custom kind has its group, since two groups may have kinds of one name.
func typeOf(ref workload.Ref) string {
	if !ref.IsCustom() {
		return strings.ToLower(ref.Kind)
	}
	return strings.ToLower(ref.GroupKind().String())
}

func gauge(desc *prometheus.Desc, value float64, labels []string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
