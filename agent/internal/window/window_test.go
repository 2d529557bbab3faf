package window

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/snug-dev/snug/agent/internal/cgroups"
	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

var (
	epoch = time.Unix(1_800_000_000, 0)
	app   = &report.Container{Name: "app"}
)

func decode(t require.TestingT, data []byte) *histogram.Histogram {
	var h histogram.Histogram
	require.NoError(t, h.Decode(data))
	return &h
}

func TestCPUTimeIsExactAndRatesAreBySecond(t *testing.T) {
	var m Meter
	for _, s := range []struct{ at, cpu time.Duration }{
		{0, time.Hour},
		{100 * time.Millisecond, time.Hour + 400*time.Millisecond}, // four cores, for a tenth of a second
		{1100 * time.Millisecond, time.Hour + 600*time.Millisecond},
		{6100 * time.Millisecond, time.Hour + 1100*time.Millisecond}, // the agent stalled
	} {
		m.Add(epoch.Add(s.at), cgroups.Sample{CPU: s.cpu, WorkingSet: unit.Mi})
	}
	usage := m.Take(app, false)
	assert.EqualValues(t, 6100, usage.SampledMillis)
	assert.EqualValues(t, 1_100_000, usage.CpuMicros)
	assert.EqualValues(t, 400, usage.CpuPeakMillicores)
	assert.EqualValues(t, 7, decode(t, usage.CpuHistogram).Count())
	assert.InEpsilon(t, 100, decode(t, usage.CpuHistogram).Quantile(0.5), 0.02)
	assert.Nil(t, m.Take(app, false))
}

func TestEmptyCgroupsAndCountersThatGoBackGiveNoSample(t *testing.T) {
	var m Meter
	m.Add(epoch, cgroups.Sample{})
	m.Add(epoch.Add(time.Second), cgroups.Sample{})
	assert.Nil(t, m.Take(app, false))

	m.Restart()
	m.Add(epoch, cgroups.Sample{CPU: time.Hour, WorkingSet: 1})
	m.Add(epoch.Add(time.Second), cgroups.Sample{CPU: time.Second, WorkingSet: 1})
	assert.Nil(t, m.Take(app, false))
}

func TestFastSamplesRaisePeaksOnlyAndCountersAreDeltas(t *testing.T) {
	var m Meter
	m.AddCounters(cgroups.Counters{Periods: 1000, ThrottledPeriods: 500, CPUPressure: time.Hour})
	m.Add(epoch, cgroups.Sample{CPU: 1, WorkingSet: 10})
	m.AddPeak(cgroups.Sample{WorkingSet: 90, Unreclaimable: 80})
	m.Add(epoch.Add(time.Second), cgroups.Sample{CPU: 1, WorkingSet: 10})
	m.AddCounters(cgroups.Counters{Periods: 1010, ThrottledPeriods: 504, CPUPressure: time.Hour + time.Millisecond})

	u := m.Take(app, false)
	assert.Equal(t, []int64{90, 80}, []int64{u.WorkingSetPeakBytes, u.UnreclaimablePeakBytes})
	assert.Equal(t, []uint64{10, 4, 1000}, []uint64{u.Periods, u.ThrottledPeriods, u.CpuPressureMicros})
	assert.InEpsilon(t, 10, decode(t, u.MemoryHistogram).Quantile(1), 0.02)
}

func TestMemoryPressureIsAtMostTheWholeTime(t *testing.T) {
	var m Meter
	for _, elapsed := range []time.Duration{0, time.Second, 2 * time.Second} {
		m.Add(epoch.Add(elapsed), cgroups.Sample{WorkingSet: 1})
		m.AddCounters(cgroups.Counters{MemoryPressure: 60 * elapsed})
	}
	assert.EqualValues(t, 2_000_000, m.Take(app, false).MemoryPressureMicros)
}

func reportOf(pod string, spans ...*report.Usage) *report.Report {
	return &report.Report{Pods: []*report.PodUsage{{Pod: &report.Pod{Name: pod}, Containers: spans}}}
}

func TestMergedWindowsEqualOneLongWindowAndKeepTheirMeans(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		var short, long Meter
		var wantMeans histogram.Histogram
		now, sample, counters := epoch, cgroups.Sample{}, cgroups.Counters{}
		feed := func() {
			for _, m := range []*Meter{&short, &long} {
				m.Add(now, sample)
				m.AddCounters(counters)
			}
		}
		feed()
		merged := &report.Report{}
		for range rapid.IntRange(1, 8).Draw(t, "windows") {
			for range rapid.IntRange(1, 5).Draw(t, "seconds") {
				now = now.Add(time.Second)
				sample.CPU += time.Duration(rapid.IntRange(0, 4000).Draw(t, "cpu")) * time.Millisecond
				sample.WorkingSet = unit.Bytes(rapid.Int64Range(1, 1<<36).Draw(t, "memory"))
				sample.Unreclaimable = sample.WorkingSet / 2
				counters = cgroups.Counters{
					Periods: counters.Periods + 10, ThrottledPeriods: counters.ThrottledPeriods + 3,
					CPUPressure: counters.CPUPressure + time.Millisecond, MemoryPressure: counters.MemoryPressure + time.Second,
				}
				feed()
			}
			if rapid.Bool().Draw(t, "lost readiness") {
				short.MarkLostReadiness()
				long.MarkLostReadiness()
			}
			usage := short.Take(app, false)
			wantMeans.Add(int64(usage.CpuMicros/usage.SampledMillis), usage.SampledMillis)
			require.NoError(t, Merge(merged, reportOf("web", usage)))
		}
		want := long.Take(app, false)
		want.CpuMeansHistogram = wantMeans.Encode(nil)
		require.True(t, proto.Equal(reportOf("web", want), merged), "want %v\ngot %v", want, merged)
	})
}

func TestMergeKeepsPodsRunsPhasesAndSizesApart(t *testing.T) {
	merged := reportOf("web", &report.Usage{Container: app})
	require.NoError(t, Merge(merged, reportOf("other", &report.Usage{Container: app})))
	require.NoError(t, Merge(merged, reportOf("web",
		&report.Usage{Container: app},
		&report.Usage{Container: app, Startup: true},
		&report.Usage{Container: app, Unmeasurable: true},
		&report.Usage{Container: &report.Container{Name: "app", StartedUnixSeconds: 1}},
		&report.Usage{Container: &report.Container{Name: "app", MemoryLimitBytes: 1}})))
	require.Len(t, merged.Pods, 2)
	assert.Len(t, merged.Pods[0].Containers, 5)
}
