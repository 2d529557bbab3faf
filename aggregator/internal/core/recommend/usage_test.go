package recommend

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

var steady = load{cpu: 300, memory: 450 * mi}

func TestAdviceIsProvisionalAfterFiveMinutesAndSettlesAfterADay(t *testing.T) {
	w := newWorld(t, res(2000, 2*unit.Gi), none).runEvery(time.Minute, 4*time.Minute, steady)
	assert.Empty(t, Advise(w.Input).Containers)

	advice := Advise(w.runEvery(time.Minute, time.Minute, steady).Input)
	assert.True(t, advice.Provisional)
	assert.Equal(t, epoch.Add(day), advice.SettlesAt)
	assert.Empty(t, w.crane())
	young := advice.Containers[0].Requests

	advice = Advise(w.run(14*day, steady).Input)
	assert.False(t, advice.Provisional)
	assert.Zero(t, advice.SettlesAt)
	c := advice.Containers[0]
	between(t, 300, min(370, young.CPU-1), c.Requests.CPU)
	between(t, 450*mi, min(510*mi, young.Memory-1), c.Requests.Memory)
	assert.Zero(t, c.Limits, "no limit stays no limit")
	assert.Equal(t, []annotation.CraneContainer{{Name: "app", Target: c.Requests}}, w.crane())
	assert.Regexp(t, `^\d+m for a risk of 1% of minutes above it; in 14 days the median minute used 30\dm and the busiest 30\dm\.$`, c.Reason.CPU)
	assert.Regexp(t, `^\d+Mi for a risk of 5% of days with a peak above it; in 14 days the highest peak was 450Mi\.$`, c.Reason.Memory)
}

func TestSecondLongWindowsOfStartupAloneGiveAdviceOnAFastClock(t *testing.T) {
	w := newWorld(t, none, none).set("warm-up=10s")
	w.runEvery(time.Second, 10*time.Second, load{seconds: 1, startup: true, cpu: 300, memory: 450 * mi}).wait(-10 * time.Minute)
	assert.False(t, w.app().Provisional)
	between(t, 300, 450, w.app().Requests.CPU)
	between(t, 450*mi, 600*mi, w.app().Requests.Memory)
}

func TestAJobThatLivesForSecondsIsSizedByItsPeakAndItsRunningTime(t *testing.T) {
	w := newWorld(t, none, none)
	w.Workload.Schedule = "0 * * * *"
	w.runEvery(time.Hour, 14*day, load{startup: true, seconds: 20, cpu: 900, memory: 700 * mi})
	between(t, 700*mi, 800*mi, w.app().Requests.Memory)
	between(t, 900, 1100, w.app().Requests.CPU)
}

func TestNoLimitIsBelowAStartupPeak(t *testing.T) {
	for _, rule := range []string{"limits=keep-ratio", "limits=keep"} {
		w := newWorld(t, res(0, unit.Gi), res(0, 2*unit.Gi)).set(rule)
		c := w.run(30*day, steady).run(time.Minute, load{startup: true, cpu: 300, memory: 1127 * mi}).run(10*day, steady).app()
		between(t, 1127*mi, 2*unit.Gi, c.Limits.Memory)
		between(t, 450*mi, 650*mi, c.Requests.Memory)
		assert.Contains(t, c.Reason.Memory, "Start-up is counted apart, and reaches 1127Mi.")
	}
}

func TestFrequentStartupsDoNotSetTheCPURequest(t *testing.T) {
	calm := load{cpu: 100, memory: 200 * mi}
	c := newWorld(t, res(2000, 0), none).set("cpu-min=10m").
		run(3*day, load{startup: true, cpu: 100, burst: 2000, burstSeconds: 40, memory: 200 * mi}, calm, calm).app()
	between(t, 100, 140, c.Requests.CPU)
	assert.Contains(t, c.Reason.CPU, "Start-up is counted apart, and reaches 2.")
}

func TestTheLimitStaysAboveBurstsWhoeverAppliesTheRatio(t *testing.T) {
	w := newWorld(t, res(1000, 0), res(2000, 0)).set("limits=keep-ratio").run(3*day, load{cpu: 107, burst: 1500, burstSeconds: 4, memory: 200 * mi})
	between(t, 1500, 2000, w.app().Limits.CPU)
	between(t, 1500, 2000, 2*w.crane()[0].Target.CPU)
	assert.Contains(t, w.app().Reason.CPU, "limits: keep would free")

	kept := w.set().app()
	between(t, 200, 260, kept.Requests.CPU)
	assert.EqualValues(t, 2000, kept.Limits.CPU)
	between(t, 1500, 2000, 2*w.crane()[0].Target.CPU)
}

func TestCPUIsNotLoweredWhereUsageUnderstatesDemand(t *testing.T) {
	w := newWorld(t, res(1000, 0), res(1000, 0)).run(3*day, load{cpu: 300, memory: 200 * mi, throttled: 40})
	for _, rule := range []string{"limits=keep-ratio", "limits=keep"} {
		c := w.set(rule).app()
		assert.EqualValues(t, 1000, c.Requests.CPU)
		assert.EqualValues(t, 1000, c.Limits.CPU)
		assert.Contains(t, c.Reason.CPU, "throttled in 40%")
	}
	assert.Less(t, w.run(8*day, steady).app().Requests.CPU, unit.Millicores(400), "the hold ends")

	c := newWorld(t, res(1000, unit.Gi), none).run(day, load{cpu: 300, memory: 200 * mi, cpuWait: 50, memoryWait: 20}).app()
	assert.Equal(t, res(1000, unit.Gi), c.Requests)
	assert.Contains(t, c.Reason.CPU, "waited for CPU 50%")
	assert.Contains(t, c.Reason.Memory, "waited for memory 20%")
}

func TestPageCacheThatFillsAnyLimitDoesNotRatchetAdviceUp(t *testing.T) {
	w := newWorld(t, res(0, 512*mi), res(0, unit.Gi))
	w.run(2*day, load{cpu: 100, memory: 200 * mi, cache: 824 * mi})
	assert.Contains(t, w.app().Reason.Memory, "200Mi that cannot be reclaimed and 824Mi of page cache")
	for range 5 {
		between(t, 200*mi, 360*mi, w.app().Requests.Memory)
		w.apply(Advise(w.Input))
		w.run(day, load{cpu: 100, memory: 200 * mi, cache: w.app().Limits.Memory - 200*mi})
	}
}

func TestEveryRoleHasAdviceButCraneListsOnlyTheTemplatesOrdinaryContainers(t *testing.T) {
	w := newWorld(t, none, none).with("proxy", annotation.RoleSidecar, none, none).with("migrate", annotation.RoleInit, none, none)
	w.run(time.Minute, load{name: "migrate", role: report.Role_ROLE_INIT, startup: true, cpu: 700, memory: 900 * mi})
	w.run(2*day, steady, load{name: "proxy", cpu: 200, memory: 200 * mi}, load{name: "mesh", cpu: 200, memory: 200 * mi})

	assert.Equal(t, annotation.RoleSidecar, w.advice("proxy").Role)
	assert.Equal(t, annotation.RoleInit, w.advice("migrate").Role)
	between(t, 900*mi, 1200*mi, w.advice("migrate").Requests.Memory)
	assert.True(t, w.advice("mesh").Injected)
	between(t, 200, 280, w.advice("mesh").Requests.CPU)
	assert.Equal(t, []annotation.CraneContainer{{Name: "app", Target: w.app().Requests}}, w.crane())

	assert.Nil(t, Advise(w.set("proxy.ignore=true").Input).Container("proxy"))
	assert.Nil(t, Advise(w.run(2*time.Hour, steady).Input).Container("mesh"), "a container that was removed")
}

func TestWithoutATemplateThePodsGiveTheRatio(t *testing.T) {
	w := newWorld(t, none, none).set("limits=keep-ratio")
	w.Workload = &workload.Workload{}
	u := steady.usage()
	u.Container.MemoryRequestBytes, u.Container.MemoryLimitBytes = 1<<30, 3<<30
	w.series("app").Add(epoch, epoch.Add(time.Minute), u)
	c := w.wait(day).app()
	assert.False(t, c.Injected)
	assert.Equal(t, 3*c.Requests.Memory, c.Limits.Memory)
}

func TestZerosFromASandboxGiveNoNumbers(t *testing.T) {
	w := newWorld(t, res(500, unit.Gi), none)
	w.series("app").Add(epoch, epoch.Add(time.Minute), &report.Usage{Unmeasurable: true})
	c := w.wait(2 * day).app()
	assert.Zero(t, c.Requests)
	assert.Contains(t, c.Reason.CPU, "Not measurable")
	assert.Empty(t, w.crane())
}

func TestARequestThatFeedsAnHPAHolds(t *testing.T) {
	w := newWorld(t, res(1000, 2*unit.Gi), none).with("proxy", annotation.RoleSidecar, res(50, 0), none)
	w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceCPU, Percent: 80}}
	w.run(14*day, load{cpu: 800, memory: 450 * mi}, load{name: "proxy", cpu: 200, memory: 50 * mi})
	assert.EqualValues(t, 1000, w.app().Requests.CPU)
	assert.Contains(t, w.app().Reason.CPU, "Held at 1, since HPA web targets 80% of it.")
	between(t, 20, 100, w.app().Held.HPA.CPU)
	assert.EqualValues(t, 50, w.advice("proxy").Requests.CPU, "up as well as down")
	assert.Less(t, w.app().Requests.Memory, unit.Gi)

	w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceMemory, Container: "app", Percent: 60}}
	assert.Equal(t, 2*unit.Gi, w.app().Requests.Memory)
	assert.Equal(t, 2400*mi, w.killAt(2000*mi).app().Requests.Memory, "only a floor overrides the hold")
}

func TestALimitRangesDefaultIsNamedAndItsLimitMovesToo(t *testing.T) {
	w := newWorld(t, none, none).run(3*day, load{cpu: 430, memory: 200 * mi})
	w.Constraints.LimitRanges = []*corev1.LimitRange{{
		ObjectMeta: metav1.ObjectMeta{Name: "tenant"},
		Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
			Type:           corev1.LimitTypeContainer,
			DefaultRequest: corev1.ResourceList{corev1.ResourceCPU: *unit.Millicores(100).Quantity()},
			Default:        corev1.ResourceList{corev1.ResourceCPU: *unit.Millicores(200).Quantity()},
		}}},
	}}
	c := w.app()
	between(t, c.Requests.CPU+1, 2*c.Requests.CPU, c.Limits.CPU)
	assert.Contains(t, c.Reason.CPU, "LimitRange tenant defaults the request to 100m and the limit to 200m")
	assert.NotContains(t, c.Reason.Memory, "LimitRange")
}

func TestAStartupThatSaturatesItsCPULimitDoesNotRaiseIt(t *testing.T) {
	w := newWorld(t, none, res(1000, unit.Gi))
	c := w.run(time.Minute, load{startup: true, cpu: 1010, memory: 450 * mi, throttled: 90}).run(2*day, steady).app()
	assert.EqualValues(t, 1000, c.Limits.CPU)
	assert.EqualValues(t, 1000, c.Requests.CPU)
}

func TestCranesRuleDoesNotFollowPageCacheEither(t *testing.T) {
	w := newWorld(t, none, none).set("mem-request-percentile=0.99").run(2*day, load{cpu: 100, memory: 200 * mi, cache: 4 * unit.Gi})
	assert.Equal(t, 304*mi, w.app().Requests.Memory)
}

func TestThePeakOfARunOfUnderASecondCounts(t *testing.T) {
	w := newWorld(t, none, none)
	w.series("app").Add(epoch, epoch.Add(time.Minute), &report.Usage{
		Startup: true, SampledMillis: 1, CpuMicros: 500, WorkingSetPeakBytes: 700 << 20, UnreclaimablePeakBytes: 700 << 20,
	})
	c := w.wait(day).app()
	between(t, 700*mi, 900*mi, c.Requests.Memory)
	between(t, 500, 800, c.Requests.CPU)
	assert.Contains(t, c.Reason.Memory, "Requests make the pod Burstable")
}

func TestTheMinimumNeverRaisesARequestThatIsEnough(t *testing.T) {
	idle := load{cpu: 5, memory: 10 * mi}
	tke := []string{"cpu-min=125m", "mem-min=125Mi"}
	w := newWorld(t, res(50, 64*mi), none).set(tke...).run(3*day, idle)
	assert.Equal(t, res(50, 64*mi), w.app().Requests)
	assert.Equal(t, res(125, 125*mi), w.crane()[0].Target)
	for _, requests := range []unit.Resources{none, res(1, mi), res(1000, unit.Gi)} {
		assert.Equal(t, res(125, 125*mi), newWorld(t, requests, none).set(tke...).run(3*day, idle).app().Requests)
	}
}

func TestAGuaranteedPodGetsTheSafeLimitAndKeepsWholeCPUs(t *testing.T) {
	bursty := load{cpu: 100, burst: 1200, burstSeconds: 2, memory: 1000 * mi}
	c := newWorld(t, none, res(4000, 4*unit.Gi)).run(14*day, bursty).app()
	assert.Equal(t, res(2000, 1500*mi), c.Requests)
	assert.Equal(t, c.Requests, c.Limits)
	assert.Equal(t, res(1380, 1500*mi), newWorld(t, none, res(3500, 4*unit.Gi)).run(14*day, bursty).app().Limits)
}

func TestCranesRuleWeighsEachSampleByItsValue(t *testing.T) {
	// A tenth of the minutes, but over half of the load.
	w := newWorld(t, none, none).run(9*day, load{cpu: 100, memory: 500 * mi}).run(day, load{cpu: 1000, memory: 500 * mi})
	c := w.set("cpu-request-percentile=0.5", "mem-request-percentile=0.99", "mem-request-margin-fraction=0", "mem-target-utilization=0.5").app()
	between(t, 1127, 1173, c.Requests.CPU)
	between(t, 980*mi, 1020*mi, c.Requests.Memory)
	assert.Contains(t, c.Reason.CPU, "Crane's rule")
}

func TestEachResourceHasItsOwnHistoryLength(t *testing.T) {
	w := newWorld(t, none, none).run(5*day, load{cpu: 2000, memory: 2 * unit.Gi}).run(4*day, steady)
	c := w.set("cpu-model-history-length=2d").app()
	between(t, 300, 400, c.Requests.CPU)
	between(t, 2*unit.Gi, 3*unit.Gi, c.Requests.Memory)
}

func TestSteadyGrowthIsForeseen(t *testing.T) {
	w, memory := newWorld(t, none, none), 1000*mi
	for range 10 {
		w.run(day, load{cpu: 100, memory: memory})
		memory += memory / 10
	}
	between(t, memory, memory*5/4, w.app().Requests.Memory)
}

func TestTheRiskThatComesAboutFollowsTheRiskAsked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func() float64 { return 500 * math.Exp(0.3*random.NormFloat64()) }
	w := newWorld(t, none, none)
	for range 14 * 1440 {
		w.runEvery(time.Minute, time.Minute, load{cpu: unit.Millicores(draw()), memory: unit.Gi})
	}
	for text, asked := range map[string]float64{"0.0001": 0.0001, "0.001": 0.001, "0.01": 0.01, "0.1": 0.1, "0.5": 0.5} {
		request := w.set("cpu-risk=" + text).app().Requests.CPU
		risk := 0.5 * math.Erfc(math.Log(float64(request)/500)/0.3/math.Sqrt2)
		assert.True(t, risk > asked/10 && risk < 1.1*asked, "asked %v, got %v at %v", asked, risk, request)
	}
}

func TestRareToweringPeaksAreCoveredOnceTheyPassTwiceTheRisk(t *testing.T) {
	w := newWorld(t, none, none)
	for range 7 {
		w.run(time.Hour, load{cpu: 4000, memory: unit.Gi}).run(23*time.Hour, load{cpu: 100, memory: unit.Gi})
	}
	between(t, 4000, 4600, w.app().Requests.CPU)
	between(t, 100, 140, w.set("cpu-risk=0.1").app().Requests.CPU)
}

func TestARestoredHistoryGivesTheSameAdviceToARecreatedWorkload(t *testing.T) {
	w := small(t).run(3*day, steady).killAt(256 * mi)
	restored, err := history.FromStored(w.series("app").Stored("app"))
	require.NoError(t, err)
	again := small(t)
	again.Now, again.Workload.UID, again.Series["app"] = w.Now, "another", restored
	assert.Equal(t, Advise(w.Input), Advise(again.Input))
}

func drawAmounts[T amount](t *rapid.T, grain T) (request, limit T) {
	request = T(rapid.SampledFrom([]int64{0, 10, 333, 1000, 4000}).Draw(t, "request")) * grain
	return request, request * T(rapid.SampledFrom([]int64{0, 2, 2, 3, 16}).Draw(t, "twice the ratio")) / 2
}

func TestWhatHoldsForAnyTemplateUsageAndPolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var requests, limits unit.Resources
		requests.CPU, limits.CPU = drawAmounts(t, unit.Millicores(1))
		requests.Memory, limits.Memory = drawAmounts(t, 2*mi)
		w := newWorld(t, requests, limits).set(
			"limits="+rapid.SampledFrom([]string{"keep", "keep-ratio"}).Draw(t, "rule"),
			"mem-max="+rapid.SampledFrom([]string{"500Mi", "1Ti"}).Draw(t, "mem-max"),
			"cpu-max="+rapid.SampledFrom([]string{"1500m", "1000"}).Draw(t, "cpu-max"))
		w.publish()
		for range rapid.IntRange(1, 4).Draw(t, "stretches") {
			w.runEvery(time.Hour, time.Duration(rapid.IntRange(1, 40).Draw(t, "hours"))*time.Hour, load{
				cpu: unit.Millicores(rapid.IntRange(0, 5000).Draw(t, "cpu")), memory: unit.Bytes(rapid.Int64Range(0, 8<<30).Draw(t, "memory")),
				startup: rapid.Bool().Draw(t, "startup"), throttled: rapid.Uint64Range(0, 15).Draw(t, "throttled"),
			})
			if limits.Memory > 0 && rapid.Bool().Draw(t, "killed") {
				w.killAt(limits.Memory)
			}
			w.publish()
			require.False(t, w.publish(), "the same input is published once")
		}

		p := w.Policy("app")
		for _, c := range []annotation.Container{w.app(), w.published.Advice.Containers[0]} {
			require.Equal(t, workload.Requirements{Requests: requests, Limits: limits}.Fixed(), workload.Requirements{Requests: c.Requests, Limits: c.Limits}.Fixed(), "QoS class")
			require.Equal(t, limits.CPU > 0, c.Limits.CPU > 0)
			require.Equal(t, limits.Memory > 0, c.Limits.Memory > 0)
			require.Zero(t, c.Requests.Memory%mi+c.Limits.Memory%mi)
			between(t, 1, p.MemMax, c.Requests.Memory)
			between(t, 1, max(p.CPUMax, requests.CPU), c.Requests.CPU)
			if limits.Memory > 0 {
				between(t, max(c.Requests.Memory, min(c.SafeLimits.Memory, p.MemMax)), max(p.MemMax, limits.Memory), c.Limits.Memory)
			}
			if limits.CPU > 0 {
				between(t, max(c.Requests.CPU, min(c.SafeLimits.CPU, 1000)), max(p.CPUMax, limits.CPU+1), c.Limits.CPU)
			}
			require.GreaterOrEqual(t, c.Requests.Memory, Floor(&c))
			if p.Limits == policy.Keep && requests.Memory < limits.Memory {
				require.GreaterOrEqual(t, c.Limits.Memory, limits.Memory, "a limit above its request is not lowered")
			}
			if p.Limits == policy.Keep && requests.CPU < limits.CPU {
				require.GreaterOrEqual(t, c.Limits.CPU, limits.CPU, "a limit above its request is not lowered")
			}
			if peaks := w.series("app").Peaks(time.Time{}); len(peaks) > 0 {
				require.GreaterOrEqual(t, c.Limits.Memory, min(3*peaks[0].Memory, limits.Memory, p.MemMax))
			}
		}
	})
}
