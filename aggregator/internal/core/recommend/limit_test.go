package recommend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/heap"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	gi     = unit.Gi
	jvm    = report.Runtime_RUNTIME_JVM
	nodejs = report.Runtime_RUNTIME_NODEJS
)

// equal has a memory request that equals its limit, in a Burstable pod.
func equal(t *testing.T, limit unit.Bytes) *world { return newWorld(t, res(100, limit), res(0, limit)) }

func (w *world) assertMemory(t *testing.T, request, limit unit.Bytes) {
	t.Helper()
	c := w.app()
	assert.Equal(t, []string{request.String(), limit.String()}, []string{c.Requests.Memory.String(), c.Limits.Memory.String()}, c.Reason.Memory)
}

func xmx(size unit.Bytes) heap.Settings { return heap.Settings{Name: "-Xmx", Size: size, Runtime: jvm} }

func TestALimitAboveItsRequestStays(t *testing.T) {
	w := newWorld(t, res(2000, 4*gi), res(4000, 8*gi)).run(40*day, steady)
	w.Constraints.LargestNode = res(3000, 6*gi)
	between(t, 300, 370, w.app().Requests.CPU)
	between(t, 450*mi, 510*mi, w.app().Requests.Memory)
	assert.Equal(t, res(4000, 8*gi), w.app().Limits)
	assert.Zero(t, w.app().Held)
}

func TestTheMarginOverThePeakFallsAsHistoryGrows(t *testing.T) {
	w, uses := equal(t, 8*gi).set("mem-model-history-length=2d", "cpu-model-history-length=2d"), load{cpu: 100, memory: 1000 * mi}
	for _, step := range []struct {
		more  time.Duration
		limit unit.Bytes
	}{{day, 3000}, {6*day - time.Hour, 3000}, {time.Hour, 2000}, {7*day - time.Hour, 2000}, {time.Hour, 1500}, {21*day - time.Hour, 1500}, {time.Hour, 1150}} {
		w.run(step.more, uses).assertMemory(t, step.limit*mi, step.limit*mi)
		between(t, 1150*mi, 1250*mi, step.limit*mi-w.app().Held.PeakMargin.Memory)
	}

	idle := equal(t, 8*gi).run(2*day, uses).wait(40*day).run(2*day, uses)
	idle.assertMemory(t, 3000*mi, 3000*mi)
	assert.Contains(t, idle.app().Reason.Memory, "The margin falls to 2 with 7 days of history.", "days without samples do not count")
}

func TestTheMarginCausesNoIncrease(t *testing.T) {
	equal(t, 2*gi).run(day, load{cpu: 100, memory: gi}).assertMemory(t, 2*gi, 2*gi)
	c := newWorld(t, res(0, 2*gi), none).run(day, load{cpu: 100, memory: gi}).app()
	between(t, gi, 1400*mi, c.Requests.Memory)
	assert.Zero(t, c.Limits)
}

func TestTheLowestLimitBindsEveryRule(t *testing.T) {
	w := newWorld(t, res(0, 4*gi), res(0, 8*gi)).run(day, load{cpu: 100, memory: 1000 * mi})
	assert.Equal(t, 1500*mi, w.crane()[0].Target.Memory, "its readers keep the ratio")
	w.set("limits=keep-ratio").assertMemory(t, 1500*mi, 3000*mi)
	newWorld(t, none, res(1000, 8*gi)).run(day, load{cpu: 100, memory: 1000 * mi}).assertMemory(t, 3000*mi, 3000*mi)
}

func TestAPeakIsRememberedForAHundredDays(t *testing.T) {
	calm := load{cpu: 100, memory: gi}
	for name, peak := range map[string]func(*world){
		"in a report":  func(w *world) { w.run(time.Hour, load{cpu: 100, memory: 7 * gi}) },
		"at start-up":  func(w *world) { w.run(time.Minute, load{startup: true, cpu: 100, memory: 7 * gi}) },
		"in a warning": func(w *world) { w.series("app").AddPeak(w.Now, 7*gi) },
		"at a kill":    func(w *world) { w.killAt(7 * gi) },
	} {
		t.Run(name, func(t *testing.T) {
			w := equal(t, 8*gi).run(day, calm)
			peak(w)
			w.runEvery(time.Hour, 25*day, calm).assertMemory(t, 8*gi, 8*gi)
			assert.Contains(t, w.app().Reason.Memory, "The limit stays at 8Gi: its highest peak was 7Gi, on Mar 3,")
			assert.Contains(t, w.app().Reason.Memory, "forgotten on Jun 12, or by the policy forget-peak=2026-03-03.")
			w.set("forget-peak=2026-03-03").assertMemory(t, 1536*mi, 1536*mi)

			w.set().runEvery(time.Hour, 75*day, calm).assertMemory(t, 8*gi, 8*gi)
			w.runEvery(time.Hour, day, calm).assertMemory(t, 1178*mi, 1178*mi)
			assert.LessOrEqual(t, len(w.series("app").Stored("app").GetPeaks()), 3*101+2)
		})
	}
}

func TestAPastPeakIsNamedBesideALimitThatStaysAnyway(t *testing.T) {
	w := newWorld(t, res(0, 2*gi), res(0, 8*gi)).run(time.Hour, load{cpu: 100, memory: 7 * gi}).run(25*day, load{cpu: 100, memory: gi})
	assert.Contains(t, w.app().Reason.Memory, "its highest peak was 7Gi, on Mar 2,")
	assert.Equal(t, 2*gi, w.crane()[0].Target.Memory)
}

func TestAForgottenDayLeavesTheForecastToo(t *testing.T) {
	w := newWorld(t, res(0, gi), res(0, 2*gi)).run(2*day, steady).run(time.Hour, load{cpu: 300, memory: 1900 * mi})
	w.series("app").AddPeak(w.Now, 2000*mi)
	assert.Equal(t, 2300*mi, w.run(2*day, steady).app().Limits.Memory)
	between(t, 450*mi, 560*mi, w.set("forget-peak=2026-03-04").app().Requests.Memory)
	assert.Equal(t, 2*gi, w.app().Limits.Memory)
}

func TestImportedDaysCountTowardsTheMargin(t *testing.T) {
	w, uses := equal(t, 8*gi), load{cpu: 100, memory: 1000 * mi}
	var hours []history.ImportedUsage
	for hour := w.Now.Add(-40*day).Unix() / 3600; hour < w.Now.Unix()/3600; hour++ {
		hours = append(hours, history.ImportedUsage{Hour: hour, Usage: uses.usage()})
	}
	w.series("app").SetImport(history.NewImport(hours, nil))
	w.run(2*day, uses).assertMemory(t, 1150*mi, 1150*mi)
	w.run(15*day, uses).assertMemory(t, 1150*mi, 1150*mi)
	require.False(t, w.app().Imported, "its days have gone, and their peaks stay")
}

func TestARuntimeThatSizesItsHeapFromTheLimitKeepsIt(t *testing.T) {
	for runtime, name := range map[report.Runtime]string{jvm: "a JVM", nodejs: "Node.js", report.Runtime_RUNTIME_DOTNET: ".NET", 17: "a runtime"} {
		// Its shell is seen too, and some pods are on nodes whose agents cannot tell.
		w := equal(t, 2*gi).run(day, load{cpu: 100, memory: 300 * mi, runtime: runtime}, load{memory: mi}, load{memory: mi, untold: true})
		w.assertMemory(t, 2*gi, 2*gi)
		assert.Contains(t, w.app().Reason.Memory, "The limit stays at 2Gi: it runs "+name)
		assert.Equal(t, 2*gi, w.crane()[0].Target.Memory)
		assert.Zero(t, w.app().Held.PeakMargin, "time will not free it")
		between(t, 1600*mi, 1750*mi, w.app().Held.Heap.Memory)
		w.set("heap-size=none").assertMemory(t, 900*mi, 900*mi)
		w.set("heap-size=1Gi").assertMemory(t, 1536*mi, 1536*mi)
	}
}

func TestALimitStaysUntilAnAgentHasToldTheRuntime(t *testing.T) {
	w := equal(t, 8*gi).run(day, load{cpu: 100, memory: 300 * mi, untold: true})
	w.publish()
	w.assertMemory(t, 8*gi, 8*gi)
	assert.Contains(t, w.app().Reason.Memory, "no agent has yet seen")

	require.True(t, w.run(time.Minute, load{cpu: 100, memory: 300 * mi}).publish())
	assert.Equal(t, 900*mi, w.standing().Limits.Memory)
	assert.Equal(t, "other", w.standing().Runtime)
	require.True(t, w.run(time.Minute, load{cpu: 100, memory: 300 * mi, runtime: jvm}).publish(), "its script has started java")
	assert.Equal(t, 8*gi, w.standing().Limits.Memory)
	assert.Equal(t, "jvm", w.standing().Runtime)
}

func TestALimitFallsOnlyToAHeapOfKnownSize(t *testing.T) {
	with := func(h heap.Settings, uses unit.Bytes, runtimes ...report.Runtime) *world {
		w := equal(t, 8*gi)
		w.Workload.Containers[0].Heap = workload.Heap(h)
		var loads []load
		for _, runtime := range runtimes {
			loads = append(loads, load{cpu: 100, memory: uses, runtime: runtime})
		}
		return w.runEvery(time.Hour/2, 36*day, loads...).run(day, loads...)
	}
	with(xmx(2*gi), 2253*mi, jvm).assertMemory(t, 2816*mi, 2816*mi)
	with(xmx(2*gi), 3000*mi, jvm).assertMemory(t, 3450*mi, 3450*mi)
	with(xmx(2*gi), gi, nodejs).assertMemory(t, 8*gi, 8*gi)
	with(xmx(2*gi), gi, jvm, nodejs).assertMemory(t, 8*gi, 8*gi)
	with(heap.Settings{Name: "--maxmemory"}, gi, report.Runtime_RUNTIME_OTHER).assertMemory(t, 8*gi, 8*gi)
}

func TestAPodsOwnHeapCountsAsATemplatesDoes(t *testing.T) {
	has := size(res(100, 8*gi), res(0, 8*gi))
	kafka := load{cpu: 100, memory: 2 * gi, runtime: jvm, has: has, heap: xmx(4 * gi)}
	smaller := kafka
	smaller.heap = xmx(gi)
	w := newWorld(t, none, none)
	w.Workload = &workload.Workload{UID: "kafka"}
	w.run(week, kafka, smaller).assertMemory(t, 5376*mi, 5376*mi)
	w.run(2*day, smaller).assertMemory(t, 4*gi, 4*gi)
}

func TestAHeapThatIsHandedTheRequestKeepsThat(t *testing.T) {
	w := newWorld(t, res(0, 4*gi), res(0, 5*gi)).run(3*day, steady)
	w.Workload.Containers[0].Heap = workload.Heap{Name: "a resourceFieldRef to requests.memory", FromRequest: true}
	w.assertMemory(t, 4*gi, 5*gi)
}

func TestAHeapThatFillsWhatItIsGivenIsRaisedOnlyByAKill(t *testing.T) {
	for _, rule := range []string{"limits=keep-ratio", "limits=keep"} {
		w := newWorld(t, res(0, 500*mi), res(0, 1000*mi)).set(rule)
		c := w.Workload.Container("app")
		c.Heap.Name, c.Heap.FromLimit = "-XX:MaxRAMPercentage", true
		fillAndApply := func() {
			for range 3 {
				w.run(day, load{cpu: 100, memory: c.Limits.Memory * 95 / 100}).apply(Advise(w.Input))
			}
		}
		fillAndApply()
		assert.Equal(t, 1000*mi, c.Limits.Memory, rule)

		w.killAt(1000 * mi).apply(Advise(w.Input))
		bumped := c.Limits.Memory
		between(t, 1200*mi, 2400*mi, bumped)
		fillAndApply()
		assert.Equal(t, bumped, c.Limits.Memory, rule)
	}
}

func TestCranesAnnotationIsSafeForAToolThatKeepsTheRatioUnderEveryPolicy(t *testing.T) {
	for _, settings := range [][]string{{}, {"limits=keep-ratio"}, {"mem-max=1Gi"}, {"limits=keep-ratio", "mem-max=1Gi"}, {"mem-request-percentile=0.5"}} {
		for _, cpuLimit := range []unit.Millicores{0, 1000} { // Burstable and Guaranteed
			w := newWorld(t, res(1000, 2*gi), res(cpuLimit, 2*gi)).set(settings...).run(week, load{cpu: 100, memory: 600 * mi, runtime: jvm})
			w.Workload.Containers[0].Heap = workload.Heap(xmx(1400 * mi))
			assert.Equal(t, []annotation.CraneContainer{{Name: "app", Target: res(w.crane()[0].Target.CPU, 2006*mi)}}, w.crane())
			assert.Equal(t, 2006*mi, w.app().Limits.Memory)
		}
	}
}

func TestAllThatBoundsALimitIsStored(t *testing.T) {
	w := equal(t, 8*gi).run(time.Hour, load{cpu: 100, memory: 3 * gi}).run(20*day, load{cpu: 100, memory: gi, runtime: jvm, heap: xmx(gi)})
	before := w.app()
	require.Equal(t, 4608*mi, before.Limits.Memory)
	var err error
	w.Series["app"], err = history.FromStored(w.series("app").Stored("app"))
	require.NoError(t, err)
	assert.Equal(t, before, w.app())
}

func TestAHistoryThatWasStoredWithoutPeaksHasThoseOfItsDays(t *testing.T) {
	series := equal(t, 8*gi).run(time.Hour, load{cpu: 100, memory: 3 * gi}).run(5*day, steady).series("app")
	old := series.Stored("app")
	old.Peaks = nil
	restored, err := history.FromStored(old)
	require.NoError(t, err)
	require.Len(t, restored.Peaks(time.Time{}), 6)
	assert.Equal(t, series.Peaks(time.Time{}), restored.Peaks(time.Time{}))
}
