package recommend

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

func settled(t *testing.T) *world {
	w := newWorld(t, res(1000, unit.Gi), res(0, 2*unit.Gi)).run(10*day, steady)
	require.True(t, w.publish())
	return w
}

func (w *world) standing() annotation.Container { return *w.published.Advice.Container("app") }

// offer settles the standing advice with its requests scaled, and a new reason.
func (w *world) offer(cpu, memory float64) (changed bool) {
	c := w.standing()
	c.Requests = res(scale(c.Requests.CPU, cpu), scale(c.Requests.Memory, memory))
	c.Reason = annotation.Reason{CPU: "new", Memory: "new"}
	w.published, changed = Settle(w.published, annotation.Recommendation{Containers: []annotation.Container{c}}, w.Input)
	return changed
}

func TestNothingIsPublishedBeforeThereIsAdvice(t *testing.T) {
	assert.False(t, small(t).publish())
}

func TestIncreasesPassAtOnceDecreasesOnceAPeriodAndTriflesNever(t *testing.T) {
	w := settled(t)
	before := w.standing()
	assert.False(t, w.offer(0.5, 1))

	require.True(t, w.offer(0.5, 1.1))
	assert.Equal(t, before.Requests.CPU, w.standing().Requests.CPU)
	assert.Equal(t, annotation.Reason{CPU: before.Reason.CPU, Memory: "new"}, w.standing().Reason)

	assert.False(t, w.wait(12*time.Hour).offer(0.96, 1.03))
	assert.True(t, w.offer(0.5, 1))
	assert.False(t, w.wait(11*time.Hour).offer(1, 0.5))
	assert.True(t, w.wait(time.Hour).offer(1, 0.5))
}

func TestSteadyUsageIsNotWrittenAgainThoughItsHistoryGrows(t *testing.T) {
	w := settled(t)
	before, writes := w.standing(), 0
	for range 10 * 24 {
		if w.run(time.Hour, steady).publish() {
			writes++
		}
	}
	assert.Equal(t, 1, writes, "the margin over the peak falls once")
	assert.Less(t, w.standing().SafeLimits.Memory, before.SafeLimits.Memory)
	assert.Equal(t, before.Requests, w.standing().Requests)
	assert.NotEqual(t, w.standing().Reason, w.app().Reason)
}

func TestABumpSmallerThanATrifleIsPublished(t *testing.T) {
	w := newWorld(t, none, none).run(10*day, load{cpu: 100, memory: 1150 * mi})
	w.publish()
	standing := w.standing().Requests.Memory
	limit := scale(standing, 1.01/1.2)
	require.True(t, w.killAt(limit).publish())
	between(t, standing+mi, scale(standing, 1.02), w.standing().Requests.Memory)
}

func TestAKillBringsNoDecreaseForward(t *testing.T) {
	w := newWorld(t, none, none).run(day, load{cpu: 100, memory: unit.Gi})
	w.set("mem-risk=0.001").publish()
	standing := w.standing().Requests.Memory
	require.Greater(t, standing, 1400*mi)

	require.True(t, w.killAt(unit.Gi).publish())
	assert.Equal(t, standing, w.standing().Requests.Memory)
	assert.Equal(t, 1229*mi, w.standing().LastOOM.Floor)

	require.True(t, w.wait(12*time.Hour).killAt(1100*mi).publish())
	assert.False(t, w.publish(), "a decrease that is due goes in the same write")
}

func TestRepeatKillsAreWrittenHourlyAndTheLastIsNotLost(t *testing.T) {
	w := small(t).set("warm-up=48h").killAt(256 * mi)
	require.True(t, w.publish())
	writes := 0
	for minute := range 240 {
		if w.wait(time.Minute); minute < 150 {
			w.killAt(256 * mi)
		}
		if w.publish() {
			writes++
		}
	}
	assert.Equal(t, 3, writes)
	assert.Equal(t, epoch.Add(150*time.Minute), w.standing().LastOOM.Time)
	assert.True(t, w.killAt(712*mi).publish(), "a higher floor does not wait")
}

func TestAKillWithoutABumpIsPublishedAndMovesNoNumber(t *testing.T) {
	w := settled(t)
	before := w.standing()
	require.True(t, w.kill(&report.Kill{Cause: report.Cause_CAUSE_NODE, RequestBytes: 1 << 30, UsageBytes: 1 << 20}).publish())
	assert.Equal(t, before.Requests, w.standing().Requests)
	assert.Equal(t, annotation.CauseNode, w.standing().LastOOM.Cause)
}

func TestAnEarlyWarningRaisesTheLimitBeforeItsReportArrives(t *testing.T) {
	w := settled(t)
	w.series("app").AddPeak(w.Now, 2000*mi)
	require.True(t, w.publish())
	assert.Equal(t, 2300*mi, w.standing().Limits.Memory)
}

func TestAnExpiredFloorIsWithdrawn(t *testing.T) {
	w := settled(t)
	require.True(t, w.killAt(2*unit.Gi).publish())
	require.True(t, w.run(7*day, steady).publish())
	assert.Nil(t, w.standing().LastOOM)
	assert.Less(t, w.standing().Requests.Memory, 600*mi)
}

func TestANewPolicyTemplateOrHPAIsPublishedAtOnce(t *testing.T) {
	w := settled(t)
	require.True(t, w.set("cpu-max=200m").publish())
	assert.EqualValues(t, 200, w.standing().Requests.CPU)

	w.Workload.Containers[0].Limits.Memory = 0
	require.True(t, w.publish())
	assert.Zero(t, w.standing().Limits)

	w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceMemory, Percent: 70}}
	require.True(t, w.publish())
	assert.Equal(t, unit.Gi, w.standing().Requests.Memory)
}

func TestApplyingAdviceDoesNotCallForAnotherRollout(t *testing.T) {
	w := settled(t)
	w.run(4*day, steady).publish()
	w.apply(w.published.Advice)
	require.NotEqual(t, w.standing().Requests, w.app().Requests)
	assert.False(t, w.publish())
}

func TestTheEndOfWarmUpIsPublishedWhole(t *testing.T) {
	w := newWorld(t, none, none).run(23*time.Hour, steady)
	w.publish()
	require.True(t, w.run(time.Hour, steady).publish())
	want := Advise(w.Input)
	want.AsOf = w.series("app").Last()
	assert.Equal(t, want, w.published.Advice)
}

func TestARestartPublishesNothingNew(t *testing.T) {
	w := settled(t)
	w.killAt(2 * unit.Gi).publish()
	text, err := json.Marshal(w.published)
	require.NoError(t, err)
	w.published = Published{}
	require.NoError(t, json.Unmarshal(text, &w.published))
	assert.False(t, w.run(time.Hour, load{cpu: 10, memory: mi}).publish())
}

// BenchmarkAdviseAndSettle is one container with 14 days of varied history.
func BenchmarkAdviseAndSettle(b *testing.B) {
	w, random := newWorld(b, res(1000, unit.Gi), res(2000, 2*unit.Gi)), rand.New(rand.NewPCG(1, 1))
	for i := range 14 * 1440 {
		cpu := unit.Millicores(300 * math.Exp(0.7*math.Sin(2*math.Pi*float64(i)/1440)+0.2*random.NormFloat64()))
		w.runEvery(time.Minute, time.Minute, load{cpu: cpu, burst: 4 * cpu, burstSeconds: 2, memory: unit.Bytes(400+random.IntN(100)) * mi})
	}
	b.ReportAllocs()
	for b.Loop() {
		w.publish()
	}
}
