package benchmark

import (
	"cmp"
	"context"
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
)

// figures are by the names under which they are reported.
type figures map[string]float64

// BenchmarkHeadlineScale takes about 25 minutes at full size.
func BenchmarkHeadlineScale(b *testing.B) {
	var tenth figures
	require.True(b, b.Run("tenth", func(b *testing.B) { tenth = measure(b, size(b)/10) }))
	b.Run("full", func(b *testing.B) {
		full := measure(b, size(b))
		full["cost_growth_10x"] = full["aggregator_cpu_cores"] / 10 / tenth["aggregator_cpu_cores"]
		full.report(b)
	})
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
	r, f := newRig(b, nodes), figures{}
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
	flood := r.agents.flood(r.began.Add(-time.Hour), 60)
	r.say("replaying an hour")
	began, drained := time.Now(), make(chan struct{})
	var took []time.Duration
	var group errgroup.Group
	group.Go(func() error { return flood(r.b.Context()) })
	group.Go(func() (err error) {
		took, err = r.timeKills(r.b.Context(), drained)
		return err
	})
	r.until(func(m map[string]float64) bool {
		f["disk_peak_mib"] = max(f["disk_peak_mib"], r.diskUse()/mib)
		return int(m["snug_aggregator_reports_total"]) == 60*len(r.agents.all)
	})
	f["backlog_hour_seconds"] = time.Since(began).Seconds()
	close(drained)
	require.NoError(r.b, group.Wait())
	require.NotEmpty(r.b, took)
	r.say("timed %d kills; %.0f workloads still wait", len(took), r.metrics()["snug_aggregator_unpublished_workloads"])
	f["oom_p50_ms_under_backlog"] = took[len(took)/2].Seconds() * 1000
	f["oom_p99_ms_under_backlog"] = took[len(took)*99/100].Seconds() * 1000
	f["aggregator_peak_rss_mib"] = r.peakRSS() / mib
}

// steadyState measures one checkpoint interval of live reports, once every workload is written.
func (r *rig) steadyState(f figures) {
	ctx, stop := context.WithCancel(r.b.Context())
	defer stop()
	var group errgroup.Group
	group.Go(func() error { return r.agents.live(ctx) })
	warm := time.Now().Add(time.Minute)
	r.until(func(m map[string]float64) bool {
		return time.Now().After(warm) && int(m["snug_aggregator_api_writes_total"]) >= 2*len(r.fleet.Workloads) && m["snug_aggregator_unpublished_workloads"] == 0
	})

	r.say("in steady state")
	before, began := r.metrics(), time.Now()
	bytes, containers := r.agents.wireBytes.Load(), r.agents.containers.Load()
	r.until(func(m map[string]float64) bool {
		f["aggregator_rss_mib"] = max(f["aggregator_rss_mib"], m["process_resident_memory_bytes"]/mib)
		f["disk_peak_mib"] = max(f["disk_peak_mib"], r.diskUse()/mib)
		if r.checkpointed.IsZero() && m[checkpointSeconds] != before[checkpointSeconds] {
			r.checkpointed = time.Now()
		}
		return time.Since(began) >= checkpointInterval && !r.checkpointed.IsZero()
	})
	after, seconds := r.metrics(), time.Since(began).Seconds()
	rate := func(name string) float64 { return (after[name] - before[name]) / seconds }
	f["aggregator_cpu_cores"] = rate("process_cpu_seconds_total")
	f["api_writes_per_hour"] = 3600 * rate("snug_aggregator_api_writes_total")
	f["wire_bytes_per_container_minute"] = float64(r.agents.wireBytes.Load()-bytes) / float64(r.agents.containers.Load()-containers)
	f["recompute_all_seconds"] = after["snug_aggregator_last_recompute_duration_seconds"]
	f["checkpoint_seconds"] = after[checkpointSeconds]
	f["disk_mib"] = r.diskUse() / mib
	stop()
	require.NoError(r.b, group.Wait())
	require.InEpsilon(r.b, len(r.agents.all), 60*rate("snug_aggregator_reports_total"), 0.05, "the aggregator must keep up")
}

// restart is a kill -9 with as much in the log as just before a checkpoint ends, and all agents logging in again.
func (r *rig) restart(f figures) {
	minutes := int(math.Ceil((checkpointInterval - time.Since(r.checkpointed)).Minutes()))
	require.NoError(r.b, r.agents.flood(time.Now(), minutes)(r.b.Context()))
	r.process.Kill()
	ready := r.start()
	began := time.Now().Add(-ready)
	f["restart_replayed_reports"] = r.metrics()["snug_aggregator_reports_total"]
	f["restart_to_ready_seconds"] = ready.Seconds()
	r.until(func(map[string]float64) bool { return r.agents.connected() == len(r.agents.all) })
	f["restart_to_all_agents_seconds"] = time.Since(began).Seconds()
	f["aggregator_peak_rss_mib"] = max(f["aggregator_peak_rss_mib"], f["aggregator_rss_mib"], r.peakRSS()/mib)
}
