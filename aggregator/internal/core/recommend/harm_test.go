package recommend

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const week = 7 * day

func size(requests, limits unit.Resources) workload.Requirements {
	return workload.Requirements{Requests: requests, Limits: limits}
}

func TestNoLimitKeepsAnHPAFromFiring(t *testing.T) {
	light := load{cpu: 100, memory: 100 * mi}
	scaled := func(target workload.Target, requests, limits unit.Resources) *world {
		w := newWorld(t, requests, limits).set("limits=keep-ratio").run(week, light)
		target.HPA, target.Resource = "web", cmp.Or(target.Resource, corev1.ResourceCPU)
		w.Constraints.Targets = []workload.Target{target}
		return w
	}
	w := scaled(workload.Target{Value: 800}, res(1000, 0), res(2000, 0))
	assert.Equal(t, []unit.Millicores{462, 924}, []unit.Millicores{w.app().Requests.CPU, w.app().Limits.CPU})
	assert.Contains(t, w.app().Reason.CPU, "the 800m a pod at which HPA web scales")
	assert.EqualValues(t, 462, w.set("limits=keep").crane()[0].Target.CPU, "nor the limit that a tool works out")
	between(t, 100, 140, w.app().Requests.CPU)

	assert.EqualValues(t, 1260, scaled(workload.Target{Value: 800, Tolerance: 0.5}, res(1000, 0), res(2000, 0)).app().Limits.CPU)
	assert.EqualValues(t, 924, scaled(workload.Target{Value: 800}, res(300, 0), res(600, 0)).app().Limits.CPU, "one that cannot fire today")
	assert.EqualValues(t, 900, scaled(workload.Target{Value: 800}, res(450, 0), res(900, 0)).app().Limits.CPU, "one that just can")
	assert.EqualValues(t, 1733, scaled(workload.Target{Percent: 150}, res(1000, 0), res(1200, 0)).app().Limits.CPU)
	assert.Equal(t, 1184*mi, scaled(workload.Target{Resource: corev1.ResourceMemory, Value: 1 << 30}, res(0, 2*unit.Gi), res(0, 4*unit.Gi)).app().Limits.Memory)

	w = scaled(workload.Target{Value: 800}, res(1000, 0), res(2000, 0)).with("proxy", annotation.RoleSidecar, res(500, 0), res(1000, 0))
	w.run(day, light, load{name: "proxy", cpu: 10, memory: 20 * mi})
	between(t, 914, 915, w.app().Limits.CPU)
	between(t, 84, 86, w.advice("proxy").Limits.CPU)
}

func TestASmallContainerGetsItsOwnNeed(t *testing.T) {
	advice := func(requests unit.Resources, l load) *world { return newWorld(t, requests, none).run(week, l) }
	w := advice(res(10, 20*mi), load{cpu: 2, memory: 10 * mi})
	assert.Equal(t, res(10, 16*mi), w.app().Requests)
	assert.Equal(t, res(125, 125*mi), w.crane()[0].Target)
	assert.Equal(t, res(20, 32*mi), w.set("cpu-min=20m", "mem-min=32Mi").crane()[0].Target, "a minimum that is set applies to both")

	between(t, 60, 200, advice(res(10, 20*mi), load{cpu: 2, memory: 10 * mi}).set("cpu-risk=0.001").app().Requests.CPU)

	c := advice(res(10, 20*mi), load{cpu: 8, memory: 17 * mi}).app()
	between(t, 10, 12, c.Requests.CPU)
	between(t, 18*mi, 22*mi, c.Requests.Memory)
	between(t, 24, 33, advice(res(100, 0), load{cpu: 20, memory: 100 * mi}).app().Requests.CPU)

	cached := load{cpu: 2, memory: 10 * mi, cache: 200 * mi}
	between(t, 20*mi, 24*mi, advice(res(10, 20*mi), cached).app().Requests.Memory)
	assert.Equal(t, 48*mi, advice(res(10, 48*mi), cached).app().Requests.Memory, "its own files are neither cut nor a cause to grow")
	between(t, 74*mi, 90*mi, advice(res(10, 512*mi), cached).app().Requests.Memory)
}

func TestTheWarmUpCountsWhatWasSampled(t *testing.T) {
	fresh := func() *world { return newWorld(t, res(1000, unit.Gi), none) }
	assert.True(t, fresh().run(time.Minute, steady).wait(30*time.Hour).run(time.Minute, steady).app().Provisional, "two minutes")
	assert.True(t, fresh().runEvery(time.Hour, 30*time.Hour, steady).app().Provisional, "a minute of each hour")
	assert.True(t, fresh().run(time.Hour, slices.Repeat([]load{steady}, 500)...).wait(day).app().Provisional, "many pods for an hour")

	w := fresh().run(8*time.Hour, steady).wait(16*time.Hour).run(8*time.Hour, steady)
	assert.Equal(t, w.Now.Add(3*time.Hour), Advise(w.Input).SettlesAt)
	assert.False(t, w.run(4*time.Hour, steady).app().Provisional)

	job := fresh()
	job.Workload.Schedule = "0 9 * * *"
	assert.True(t, job.runEvery(day, 2*day, steady).app().Provisional, "two runs")
	assert.False(t, job.runEvery(day, day, steady).app().Provisional, "three")
}

func TestAdviceSaysWhatThePodsReallyHave(t *testing.T) {
	template := size(res(2000, unit.Gi), none)
	w := newWorld(t, template.Requests, none).run(week, load{cpu: 500, memory: 500 * mi, has: template})
	require.True(t, w.publish())
	assert.Nil(t, w.standing().Running)

	resized := load{cpu: 500, memory: 500 * mi, has: size(res(693, unit.Gi), none)}
	require.True(t, w.run(10*time.Minute, resized).publish())
	assert.Equal(t, &annotation.Size{Requests: res(693, unit.Gi)}, w.standing().Running)

	w.apply(w.published.Advice)
	w.run(time.Minute, resized).publish()
	assert.Nil(t, w.standing().Running, "the pods are on their way out")
}

func TestAnInjectedSidecarCountsInTheQoSClass(t *testing.T) {
	guaranteed := res(2000, 2*unit.Gi)
	w := newWorld(t, guaranteed, guaranteed).run(week, steady)
	assert.EqualValues(t, 1000, w.app().Requests.CPU, "whole CPUs stay whole")
	w.run(day, steady, load{name: "mesh", cpu: 20, memory: 50 * mi, has: size(res(100, 128*mi), res(2000, unit.Gi))})
	between(t, 345, 400, w.app().Requests.CPU)
	assert.Equal(t, res(100, 128*mi), w.advice("mesh").Running.Requests)
}

func TestAJobIsWeightedByItsRunningTime(t *testing.T) {
	w := newWorld(t, res(1000, 8*unit.Gi), none)
	w.Workload.Schedule = "0 9 * * *"
	w.runEvery(day, week, load{seconds: 3600, cpu: 100, memory: unit.Gi})
	assert.InEpsilon(t, 1.0/24, Advise(w.Input).MeanPods, 0.01)
	assert.Zero(t, Advise(newWorld(t, none, none).run(day, steady).Input).MeanPods, "replicas say it")
}

func TestOnlyAStepThatWasTakenAndFailedIsEnlarged(t *testing.T) {
	floor := func(second *report.Kill) unit.Bytes {
		return newWorld(t, res(0, unit.Gi), res(0, unit.Gi)).killAt(1000 * mi).wait(time.Minute).kill(second).app().LastOOM.Floor
	}
	assert.Equal(t, 2074*mi, floor(&report.Kill{LimitBytes: int64(1200 * mi)}))
	assert.Equal(t, 1260*mi, floor(&report.Kill{LimitBytes: int64(1050 * mi)}), "pods of two sizes start together")
	assert.Equal(t, 1440*mi, floor(&report.Kill{LimitBytes: int64(1200 * mi), Retold: true}), "an agent starts, and finds an old kill")
}

func TestAfterALossNothingIsLoweredAndFloorsStay(t *testing.T) {
	w := newWorld(t, res(1000, unit.Gi), res(0, unit.Gi)).run(week, load{cpu: 1500, memory: 500 * mi}).killAt(unit.Gi)
	before := Advise(w.Input)
	w.Series, w.Loss = map[string]*history.Series{}, &Loss{Time: w.Now, Advice: before}
	quiet := load{cpu: 50, memory: 100 * mi}

	c := w.run(12*time.Hour, quiet).app()
	assert.True(t, c.Provisional)
	assert.Equal(t, before.Containers[0].Requests, c.Requests)
	assert.Contains(t, Advise(w.Input).Notes[0], "history was lost")

	c = w.run(day, quiet).app()
	assert.False(t, c.Provisional)
	assert.Equal(t, 1229*mi, c.Requests.Memory)
	assert.Less(t, c.Requests.CPU, unit.Millicores(100))
	assert.Equal(t, 200*mi, w.run(week, quiet).app().Requests.Memory, "twice its peak")
	assert.False(t, w.Loss.Matters(w.Input))
}

func TestWhatIsHeldAddsUpToTheWasteThatStays(t *testing.T) {
	bursty := load{cpu: 20, burst: 900, burstSeconds: 1, memory: 200 * mi}
	need := newWorld(t, res(2000, 0), none).run(week, bursty).app().Requests.CPU
	w := newWorld(t, res(2000, 0), res(4000, 0)).set("cpu-min=100m", "limits=keep-ratio").run(week, bursty)
	w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceCPU, Percent: 10}}
	assert.Equal(t, annotation.Held{Minimum: res(100-need, 0), LimitRatio: res(418, 0), HPA: res(1482, 0)}, w.app().Held)
}

func TestADecreaseThatDidHarmIsNotAdvisedUntilItsHoldEnds(t *testing.T) {
	earlier, lowered := annotation.Size{Requests: res(1000, unit.Gi), Limits: res(0, 2*unit.Gi)}, annotation.Size{Requests: res(200, 400*mi), Limits: res(0, 800*mi)}
	for template, restored := range map[annotation.Size]bool{earlier: true, lowered: false} {
		w := newWorld(t, template.Requests, template.Limits).set("mode=auto").run(week, load{cpu: 100, memory: 300 * mi})
		w.publish()
		w.Resizes, w.Harms = true, map[string]*annotation.Harm{"app": {Time: w.Now, Sign: "a restart in pod web-0", Earlier: earlier, Lowered: lowered, Until: w.Now.Add(day)}}
		assert.True(t, w.publish())
		c := w.app()
		assert.Equal(t, earlier, annotation.Size{Requests: c.Requests, Limits: c.Limits})
		assert.Equal(t, restored, c.Harm.Restored)
		assert.Equal(t, !restored, strings.Contains(Advise(w.Input).Notes[0], "snug apply --undo"))
		assert.False(t, w.publish())
	}
}

func TestAStartUpThatNeedsMoreGetsABoost(t *testing.T) {
	boost := func(starting load, settings ...string) unit.Millicores {
		starting.startup, starting.memory = true, 300*mi
		return newWorld(t, res(2000, unit.Gi), none).set(settings...).run(2*time.Minute, starting).run(week, load{cpu: 100, memory: 300 * mi}).app().StartupCPU
	}
	burst := load{cpu: 100, burst: 1500, burstSeconds: 15}
	between(t, 1500, 1750, boost(burst, "mode=auto"))
	assert.Equal(t, unit.Millicores(2000), boost(load{cpu: 30_000}, "mode=auto"), "no more than is known to find a node")
	assert.Zero(t, boost(load{cpu: 130}, "mode=auto"))
	assert.Zero(t, boost(burst, "mode=auto", "startup-boost=false"))
}
