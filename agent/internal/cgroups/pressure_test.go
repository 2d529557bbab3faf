package cgroups

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// BenchmarkRefaultEstimate measures PSI and the estimate from refaults on the same load. test/guests runs it on a
// disk that is as slow as a cloud's.
func BenchmarkRefaultEstimate(b *testing.B) {
	for _, load := range []struct{ name, size, how, rate string }{
		{"fits", "32Mi", "random", "8Mi"},
		{"scan-slow", "128Mi", "scan", "4Mi"},
		{"scan-fast", "128Mi", "scan", "64Mi"},
		{"random-slow", "128Mi", "random", "1Mi"},
		{"random-fast", "128Mi", "random", "8Mi"},
		{"random-near", "72Mi", "random", "8Mi"},
		{"mapped-slow", "128Mi", "mapped", "128Ki"},
		{"mapped-fast", "128Mi", "mapped", "1Mi"},
	} {
		b.Run(load.name, func(b *testing.B) {
			cgroup, group := oneContainer(b, unit.Resources{Memory: 64 * unit.Mi})
			if group.place.pressure != report.PressureSource_PRESSURE_SOURCE_PSI {
				b.Skip("needs cgroup v2 with PSI")
			}
			startLoad(b, cgroup, "reread="+load.size+",/var/tmp,"+load.how+","+load.rate, "wait=35s")
			read := func() (psi time.Duration, refaults int64) {
				counters, err := group.Counters(new(Buffer))
				require.NoError(b, err)
				return counters.MemoryPressure, group.breakdown.refaults
			}
			const length = 20 * time.Second
			psiBefore, refaultsBefore := read()
			time.Sleep(length)
			psi, refaults := read()
			b.ReportMetric(100*float64(psi-psiBefore)/float64(length), "psi_percent")
			b.ReportMetric(100*float64(refaultWait(refaults-refaultsBefore))/float64(length), "estimate_percent")
			b.ReportMetric(float64(refaults-refaultsBefore)*float64(os.Getpagesize())/float64(unit.Mi)/length.Seconds(), "refaulted_mib_per_second")
		})
	}
}

func TestOnlyACacheThatIsTooSmallShowsPressure(t *testing.T) {
	pressure := func(t require.TestingT, group *Group) time.Duration {
		counters, err := group.Counters(new(Buffer))
		require.NoError(t, err)
		return counters.MemoryPressure
	}
	roomy, roomyGroup := oneContainer(t, unit.Resources{Memory: 96 * unit.Mi})
	tight, tightGroup := oneContainer(t, unit.Resources{Memory: 24 * unit.Mi})
	if tightGroup.place.pressure == report.PressureSource_PRESSURE_SOURCE_NONE {
		t.Skip("this kernel has neither PSI nor refaults")
	}
	const load = "reread=40Mi,/var/tmp,mapped,1Mi"
	startLoad(t, roomy, load)
	startLoad(t, tight, load)
	before := pressure(t, tightGroup)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Greater(c, pressure(c, tightGroup)-before, 500*time.Millisecond)
	}, cluster.Patience, 50*time.Millisecond)
	assert.Less(t, pressure(t, roomyGroup), 50*time.Millisecond)
}
