package benchmark

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const (
	mib               = 1 << 20
	checkpointSeconds = "snug_aggregator_last_checkpoint_duration_seconds"
	idleNodesSeconds  = "snug_aggregator_last_idle_nodes_duration_seconds"
	writtenBytes      = "snug_aggregator_checkpoint_written_bytes_total"
	cpuSeconds        = "process_cpu_seconds_total"
	rssBytes          = "process_resident_memory_bytes"
)

// figures are by the names under which they are reported.
type figures map[string]float64

// BenchmarkHeadlineScale takes about 45 minutes at full size. The cost of one more container leaves fixed costs out.
func BenchmarkHeadlineScale(b *testing.B) {
	var last figures
	for _, nodes := range []int{size(b) / 100, size(b) / 10, size(b)} {
		require.True(b, b.Run(fmt.Sprint(nodes, "_nodes"), func(b *testing.B) {
			f := measure(b, nodes)
			if last != nil {
				added := float64(2 * podsPerNode * (nodes - nodes/10))
				f["marginal_cpu_microcores"] = 1e6 * (f["aggregator_cpu_cores"] - last["aggregator_cpu_cores"]) / added
				f["marginal_rss_kib"] = 1024 * (f["aggregator_rss_mib"] - last["aggregator_rss_mib"]) / added
			}
			if before, ok := last["marginal_cpu_microcores"]; ok {
				f["marginal_cost_growth"] = f["marginal_cpu_microcores"] / before
			}
			last = f
			f.report(b)
		}))
	}
}

// BenchmarkScale measures one size, for the sizing table.
func BenchmarkScale(b *testing.B) { measure(b, size(b)).report(b) }

func size(b *testing.B) int {
	nodes, err := strconv.Atoi(cmp.Or(os.Getenv("SNUG_SCALE_NODES"), "5000"))
	require.NoError(b, err, "SNUG_SCALE_NODES")
	require.GreaterOrEqual(b, nodes, 10, "SNUG_SCALE_NODES")
	return nodes
}

func (f figures) report(b *testing.B) {
	for name, value := range f {
		b.ReportMetric(value, name)
	}
}

func measure(b *testing.B, nodes int) figures {
	r, f := newRig(b, nodes, false), figures{}
	r.say("ready after %s", r.start())
	require.NoError(b, r.connectAgents(b.Context()))
	for _, phase := range []func(figures){r.backlog, r.steadyState, r.restart} {
		phase(f)
		r.say("%v", f)
	}
	return f
}

// backlog replays an hour, while no workload has been written yet.
func (r *rig) backlog(f figures) {
	flood := r.agents.flood(r.b, r.began.Add(-time.Hour), 60)
	r.say("replaying an hour")
	began, drained := time.Now(), make(chan struct{})
	var took, bare []time.Duration
	var group errgroup.Group
	group.Go(func() error { return flood(r.b.Context()) })
	group.Go(func() (err error) {
		took, err = r.timeKills(r.b.Context(), drained)
		return err
	})
	group.Go(func() (err error) {
		bare, err = r.timeBarePatches(r.b.Context(), drained)
		return err
	})
	r.until(func(m map[string]float64) bool {
		f["disk_peak_mib"] = max(f["disk_peak_mib"], r.diskUse()/mib)
		return int(m["snug_aggregator_reports_total"]) == 60*len(r.agents.all)
	})
	f["backlog_hour_seconds"] = time.Since(began).Seconds()
	require.EqualValues(r.b, 60*2*podsPerNode*len(r.agents.all), r.metrics()["snug_aggregator_container_windows_total"])
	close(drained)
	require.NoError(r.b, group.Wait())
	require.NotEmpty(r.b, took)
	r.say("timed %d kills; %.0f workloads still wait", len(took), r.metrics()["snug_aggregator_unpublished_workloads"])
	f["oom_p50_ms_under_backlog"] = took[len(took)/2].Seconds() * 1000
	f["oom_p99_ms_under_backlog"] = took[len(took)*99/100].Seconds() * 1000
	f["bare_patch_p99_ms_under_backlog"] = bare[len(bare)*99/100].Seconds() * 1000
	f["aggregator_peak_rss_mib"] = r.peakRSS() / mib
}

// steadyState measures one checkpoint interval of live reports and churn, once every workload is written.
func (r *rig) steadyState(f figures) {
	ctx, stop := context.WithCancel(r.b.Context())
	defer stop()
	var group errgroup.Group
	group.Go(func() error { return r.agents.live(ctx, r.replacePods) })
	group.Go(func() error { return r.rollOut(ctx) })
	r.findIdleNodes(f) // first, since one may be due as the backlog ends, and the next would wait for minutes
	r.awaitPublished()

	r.say("in steady state")
	before, began := r.metrics(), time.Now()
	bytes, containers, replaced := r.agents.wireBytes.Load(), r.agents.containers.Load(), r.agents.replaced.Load()
	r.until(func(m map[string]float64) bool {
		f["aggregator_rss_mib"] = max(f["aggregator_rss_mib"], m[rssBytes]/mib)
		f["disk_peak_mib"] = max(f["disk_peak_mib"], r.diskUse()/mib)
		if r.checkpointed.IsZero() && m[checkpointSeconds] != before[checkpointSeconds] {
			r.checkpointed = time.Now()
		}
		return time.Since(began) >= checkpointInterval && !r.checkpointed.IsZero()
	})
	after, seconds := r.metrics(), time.Since(began).Seconds()
	rate := func(name string) float64 { return (after[name] - before[name]) / seconds }
	f["aggregator_cpu_cores"] = rate(cpuSeconds) + f["idle_nodes_cpu_seconds"]/period.Seconds()
	f["pods_replaced_percent_minute"] = 100 * float64(r.agents.replaced.Load()-replaced) / float64(podsPerNode*len(r.agents.all)) / (seconds / 60)
	f["wire_bytes_per_container_minute"] = float64(r.agents.wireBytes.Load()-bytes) / float64(r.agents.containers.Load()-containers)
	f["recompute_all_seconds"] = after["snug_aggregator_last_recompute_duration_seconds"]
	f["checkpoint_seconds"] = after[checkpointSeconds]
	f["checkpoint_written_mib_per_day"] = r.writtenPerDay(after[writtenBytes]-before[writtenBytes], seconds) / mib
	f["disk_mib"] = r.diskUse() / mib
	stop()
	require.NoError(r.b, group.Wait())
	require.InEpsilon(r.b, len(r.agents.all), 60*rate("snug_aggregator_reports_total"), 0.05, "the aggregator must keep up")
}

// writtenPerDay scales one checkpoint interval up, and adds the open day for each hour and for its close. A day is
// a fourteenth of what was seeded at most.
func (r *rig) writtenPerDay(bytes, seconds float64) float64 {
	return bytes*(24*time.Hour).Seconds()/min(seconds, checkpointInterval.Seconds()) + 25*r.seeded/14
}

// findIdleNodes has the pass that comes once a period run now, by adding a rule for it. Its CPU includes that of the
// other work meanwhile, and its memory counts as steady state.
func (r *rig) findIdleNodes(f figures) {
	r.say("finding idle nodes")
	require.NoError(r.b, r.cluster.Apply(r.b.Context(), `{apiVersion: analysis.crane.io/v1alpha1, kind: RecommendationRule, metadata: {name: idle},
		spec: {runInterval: 12h, namespaceSelector: {any: true}, resourceSelectors: [{apiVersion: v1, kind: Node}], recommenders: [{name: IdleNode}]}}`))
	before := r.metrics()
	r.until(func(m map[string]float64) bool {
		f["aggregator_rss_mib"] = max(f["aggregator_rss_mib"], m[rssBytes]/mib)
		f["idle_nodes_seconds"], f["idle_nodes_cpu_seconds"] = m[idleNodesSeconds], m[cpuSeconds]-before[cpuSeconds]
		return m[idleNodesSeconds] != before[idleNodesSeconds]
	})
}

// restart is a kill -9 with as much in the log as just before a checkpoint ends, and all agents logging in again.
func (r *rig) restart(f figures) {
	minutes := int(math.Ceil((checkpointInterval - time.Since(r.checkpointed)).Minutes()))
	require.NoError(r.b, r.agents.flood(r.b, time.Now(), minutes)(r.b.Context()))
	back := r.agents.reconnects()
	r.process.Kill()
	began := time.Now()
	ready := r.start()
	f["restart_replayed_reports"] = r.metrics()["snug_aggregator_reports_total"]
	f["restart_to_ready_seconds"] = ready.Seconds()
	for range r.agents.all {
		f["restart_to_all_agents_seconds"] = max(f["restart_to_all_agents_seconds"], (<-back).Sub(began).Seconds())
	}
	f["aggregator_peak_rss_mib"] = max(f["aggregator_peak_rss_mib"], f["aggregator_rss_mib"], r.peakRSS()/mib)
}
