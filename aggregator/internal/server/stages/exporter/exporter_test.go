package exporter

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

func TestPastTheBoundTheTroubledAndTheLargestStay(t *testing.T) {
	ctx, c, quiet := t.Context(), cluster.New(t), slog.New(slog.DiscardHandler)
	var workloads []fleet.Workload
	for name, replicas := range map[string]int{"harmed": 1, "small": 2, "large": 9} {
		workloads = append(workloads, fleet.Workload{Kind: "StatefulSet", Namespace: "shop", Name: name, Replicas: replicas, Containers: []fleet.Container{
			{Name: "app", Requests: unit.Resources{CPU: 500, Memory: unit.Gi}, Usage: unit.Resources{CPU: 100, Memory: 100 * unit.Mi}},
		}})
	}
	f := fleet.New(1, []string{"node"}, workloads)
	require.NoError(t, f.Create(ctx, c.Client))
	clients, err := kube.New(c.Config)
	require.NoError(t, err)
	known := catalog.New(catalog.Config{Namespace: "shop", ConfigMap: "policy", LastGood: &catalog.LastGood{}}, clients, event.NewRecorder(ctx, clients), quiet)
	go known.Run(ctx, func(workload.Ref) {})
	require.NoError(t, known.AwaitSync(ctx))

	refOf := func(name string) workload.Ref {
		return workload.Ref{Group: "apps", Kind: "StatefulSet", Namespace: "shop", Name: name}
	}
	h := histories.New(nil, 100, problem.NewTally(quiet, prometheus.NewRegistry()), prometheus.NewRegistry())
	r := &update.Report{Position: store.Position{Log: 1, UnixNanos: 1}, Start: time.Now().Add(-time.Minute), End: time.Now()}
	for _, pod := range f.Nodes[0].Pods {
		r.Pods = append(r.Pods, update.Pod{Workload: refOf(pod.Workload.Name), Usage: &report.PodUsage{Containers: []*report.Usage{pod.Usage(0, r.Start, r.End)}}})
	}
	h.AddReport(r)
	h.AddUrgent(update.Urgent{Workload: refOf("harmed"), Urgent: f.Nodes[0].Pods[0].Kill(0, r.End)})
	h.Edit(refOf("harmed"), func(r *histories.Record) bool {
		r.Published.Advice.Containers = []annotation.Container{{Name: "app", SuspectedLeak: true, Harm: &annotation.Harm{Sign: "throttling"}}}
		return true
	})

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(New(Config{MaxContainers: 2}, h, known, func(workload.Ref, string) uint64 { return 0 },
		func() []api.Node { return []api.Node{{Name: "removed"}} }, clock.RealClock{}))
	families, err := registry.Gather()
	require.NoError(t, err)
	var page string
	for _, family := range families {
		for _, m := range family.GetMetric() {
			page += family.GetName()
			for _, label := range m.GetLabel() {
				page += " " + label.GetValue()
			}
			page += fmt.Sprintln("", m.GetGauge().GetValue())
		}
	}
	assert.Subset(t, strings.Split(page, "\n"), []string{
		"snug_workload_harmful_change app shop throttling harmed statefulset 1",
		"snug_workload_suspected_leak app shop harmed statefulset 1",
		"snug_workload_pods shop large statefulset 9",
		"snug_aggregator_omitted_containers 1",
	})
	assert.NotRegexp(t, "small|removed", page)
	assert.Equal(t, seriesEach, strings.Count(page, " harmed "))
}

func TestLabelsThatCannotBeExportedAreRefused(t *testing.T) {
	assert.ErrorContains(t, (&Config{Labels: []string{"cost-centre", "cost.centre"}}).Validate(), "would both be label_cost_centre")
	assert.ErrorContains(t, (&Config{Labels: []string{"team=shop"}}).Validate(), "no label's key")
}
