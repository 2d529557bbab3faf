package packing

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The time is that of reducing the pods and planning. It leaves out fetching them.
func BenchmarkHeadlineNodePlan(b *testing.B) {
	heap := func() float64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	nodes := variedNodes(5000)
	before := heap()
	var spent time.Duration
	c := NewCluster(now)
	for _, n := range nodes {
		c.AddNode(n)
	}
	for p := range variedPods(1, nodes, 150_000) {
		start := time.Now()
		c.AddPod(p, nil)
		spent += time.Since(start)
	}
	start := time.Now()
	plan := c.Consolidate(Options{Scoring: DefaultScoring()})
	spent += time.Since(start)
	require.Greater(b, plan.Removable(), 1000)

	simulation := newSimulation(c, Options{Scoring: DefaultScoring()})
	b.ReportMetric(heap()-before, "node_plan_heap_mib")
	b.ReportMetric(spent.Seconds(), "node_plan_seconds")
	var requested, all, kept float64
	for _, n := range plan.Nodes {
		requested += float64(n.Requested.CPU)
		if all += float64(n.Allocatable.CPU); !n.Removable {
			kept += float64(n.Allocatable.CPU)
		}
	}
	b.Logf("%d nodes are removable, and CPU requests go from %.0f%% to %.0f%% of allocatable", plan.Removable(), 100*requested/all, 100*requested/kept)
	runtime.KeepAlive(simulation)
}
