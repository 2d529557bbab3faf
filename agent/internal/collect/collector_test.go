package collect

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

func TestStartupEndsAfterTwoMinutesInTheMiddleOfAWindow(t *testing.T) {
	f := newFixture(t)
	f.pass(30 * time.Second)
	f.start(0, "hold=8Mi")
	f.publish()
	f.pass(150 * time.Second)

	assert.Len(t, f.reports, 3)
	assert.Equal(t, []bool{true, true, true, false}, each(f.spans(), (*report.Usage).GetStartup))
	assert.Equal(t, []uint64{30_000, 60_000, 30_000, 30_000}, each(f.spans(), (*report.Usage).GetSampledMillis))
}

func TestPeakOfOneSecondIsReportedAfterALongCalm(t *testing.T) {
	f := newFixture(t)
	_, load := f.start(0, "hold=16Mi", "await", "hold=24Mi", "await", "free")
	f.publish()
	f.pass(90 * time.Second)
	for _, step := range []string{"hold=24Mi", "free"} {
		load.GoOn()
		require.NoError(t, load.AwaitStep(t.Context(), step))
		f.pass(time.Second)
	}
	f.pass(88 * time.Second)

	peaks := each(f.spans(), func(u *report.Usage) int64 { return u.UnreclaimablePeakBytes / int64(unit.Mi) })
	assert.InDeltaSlice(t, []int64{17, 41, 1}, peaks, 3)
}

func TestSamplesWaitForALateStatus(t *testing.T) {
	f := newFixture(t)
	f.start(0, "hold=8Mi")
	f.pass(90 * time.Second)
	require.Empty(t, f.spans())

	f.publish()
	f.pass(30 * time.Second)
	assert.Equal(t, []uint64{120_000}, each(f.spans(), (*report.Usage).GetSampledMillis))
	assert.EqualValues(t, 120_000, f.reports[1].EndUnixMillis-f.reports[1].StartUnixMillis, "the report covers them")
}

func TestCgroupThatNoStatusNamesIsDropped(t *testing.T) {
	f := newFixture(t)
	f.start(0)
	f.pass(unmatchedFor)
	require.Len(t, f.collector.containers, 1)
	f.pass(time.Minute)
	assert.Empty(t, f.collector.containers)
	assert.Empty(t, f.spans())
}

func TestResizeSplitsTheWindow(t *testing.T) {
	f := newFixture(t)
	cgroup, _ := f.start(64*unit.Mi, "hold=8Mi")
	f.publish()
	f.pass(20 * time.Second)
	f.setLimit(cgroup, 96*unit.Mi)
	f.publish()
	f.pass(40 * time.Second)

	assert.Equal(t, []uint64{20_000, 40_000}, each(f.spans(), (*report.Usage).GetSampledMillis))
	assert.Equal(t, []int64{64 << 20, 96 << 20}, each(f.spans(), func(u *report.Usage) int64 { return u.Container.MemoryLimitBytes }))
}

func TestEndedRunKeepsTheResourcesThatItHad(t *testing.T) {
	f := newFixture(t)
	cgroup, _ := f.start(64*unit.Mi, "hold=8Mi")
	f.publish()
	f.pass(20 * time.Second)
	f.markEnded("Completed")
	f.setLimit(cgroup, 96*unit.Mi)
	f.publish()
	f.pass(40 * time.Second)

	require.Len(t, f.spans(), 1)
	assert.EqualValues(t, 20_000, f.spans()[0].SampledMillis)
	assert.EqualValues(t, 64*unit.Mi, f.spans()[0].Container.MemoryLimitBytes)
}

func TestPodDeletedByForceIsSampledUntilItsCgroupGoes(t *testing.T) {
	f := newFixture(t)
	cgroup, _ := f.start(0, "hold=8Mi")
	f.publish()
	f.change(nil)
	f.pass(100 * time.Second)
	require.NoError(t, cgroup.Remove())
	f.pass(20 * time.Second)

	assert.Equal(t, []uint64{60_000, 40_000}, each(f.spans(), (*report.Usage).GetSampledMillis))
	assert.Empty(t, f.collector.containers)
	assert.Empty(t, f.collector.pods)
}

func TestRunningContainerWithoutACgroupIsNotMeasurable(t *testing.T) {
	f := newFixture(t)
	f.markRunning()
	f.publish()
	f.pass(time.Minute)
	assert.Equal(t, []bool{true}, each(f.spans(), (*report.Usage).GetUnmeasurable))
}

func TestAPodThatIsEndingIsNotCalledUnmeasurable(t *testing.T) {
	f := newFixture(t)
	f.markRunning()
	f.pod.DeletionTimestamp = new(metav1.Now())
	f.publish()
	f.pass(time.Minute)
	assert.Empty(t, f.spans())
}

func TestStartIsSentOnceAndNotForAnOldContainer(t *testing.T) {
	f := newFixture(t)
	f.start(0)
	f.publish()
	f.publish()
	assert.Len(t, sent(f, (*report.Urgent).GetStart), 1)

	f.restart()
	f.pass(startup + time.Second)
	f.publish()
	assert.Empty(t, sent(f, (*report.Urgent).GetStart))
}

func TestEachRefusedResizeIsSentOnce(t *testing.T) {
	f := newFixture(t)
	for _, generation := range []int64{2, 2, 3} {
		f.pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred, ObservedGeneration: generation,
		}}
		f.publish()
	}
	f.pod.Status.Conditions = nil
	f.publish()
	assert.Len(t, sent(f, (*report.Urgent).GetResizePending), 2)
}

func TestResizeErrorIsSentOnceThoughItsMessageChanges(t *testing.T) {
	f := newFixture(t)
	inProgress := corev1.PodCondition{Type: corev1.PodResizeInProgress, Status: corev1.ConditionTrue, ObservedGeneration: 2}
	failed := func(message string) corev1.PodCondition {
		c := inProgress
		c.Reason, c.Message = corev1.PodReasonError, message
		return c
	}
	deferred := corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred, Message: "full"}
	for _, conditions := range [][]corev1.PodCondition{{inProgress}, {failed("usage 1")}, {failed("usage 2")}, {failed("usage 3"), deferred}} {
		f.pod.Status.Conditions = conditions
		f.publish()
	}
	var answers []string
	for _, resize := range sent(f, (*report.Urgent).GetResizePending) {
		answers = append(answers, resize.Reason+": "+resize.Message)
	}
	assert.Equal(t, []string{"Error: usage 1", "Deferred: full"}, answers)
}

func TestLostReadinessIsFlaggedInItsWindowOnly(t *testing.T) {
	f := newFixture(t)
	f.start(0, "hold=1Mi")
	window := func(readiness ...bool) {
		for _, f.status().Ready = range readiness {
			f.publish()
		}
		f.pass(time.Minute)
	}
	window(false, false, true)
	window(false, true)
	window(true)
	f.pod.DeletionTimestamp = new(metav1.Now())
	window(false)
	assert.Equal(t, []bool{false, true, false, false}, each(f.spans(), (*report.Usage).GetLostReadiness))
}

func TestContainerThatEndsHasNotLostItsReadiness(t *testing.T) {
	f := newFixture(t)
	f.pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	f.start(0, "hold=1Mi")
	f.status().Ready = true
	f.publish()
	f.pass(10 * time.Second)
	f.markEnded("Error")
	f.status().Ready = false
	f.publish()
	f.pass(50 * time.Second)
	assert.Equal(t, []bool{false}, each(f.spans(), (*report.Usage).GetLostReadiness))
}

func TestWarningUsesTheCgroupsLimitWhileTheStatusLags(t *testing.T) {
	f := newFixture(t)
	cgroup, load := f.start(64*unit.Mi, "hold=8Mi", "await", "hold=52Mi")
	f.publish()
	f.pass(time.Minute)
	require.NoError(t, cgroup.Limit(unit.Resources{Memory: 256 * unit.Mi}))
	load.GoOn()
	require.NoError(t, load.AwaitStep(t.Context(), "hold=52Mi"))
	f.pass(10 * time.Second)
	assert.Empty(t, sent(f, (*report.Urgent).GetWarning))
}

func TestKillInTheCounterAndTheStatusIsSentOnce(t *testing.T) {
	f := newFixture(t)
	_, load := f.start(32*unit.Mi, "hold=16Mi", "await", "hold=64Mi")
	f.publish()
	f.pass(5 * time.Second)
	load.GoOn()
	require.Error(t, load.Wait())
	f.pass(time.Second)
	f.markEnded("OOMKilled")
	f.publish()
	f.pass(time.Minute)

	kills := sent(f, (*report.Urgent).GetKill)
	require.Len(t, kills, 1)
	assert.Equal(t, report.Source_SOURCE_COUNTER, kills[0].Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, kills[0].Cause)
	assert.Greater(t, kills[0].UsageBytes, int64(15*unit.Mi), "that of the living container")
}

func TestKilledPodIsOneRecordUnlessItIsTerminating(t *testing.T) {
	for terminating, want := range map[bool]int{false: 1, true: 0} {
		f := newFixture(t)
		f.start(0, "hold=8Mi")
		f.status().Resources.Requests = cluster.ResourceList(unit.Resources{Memory: unit.Gi})
		if terminating {
			f.pod.DeletionTimestamp = new(metav1.Now())
		}
		f.publish()
		for range 2 {
			f.pass(time.Second)
			f.collector.podKilled(f.now, f.published)
		}
		f.pass(time.Second)
		assert.Len(t, sent(f, (*report.Urgent).GetKill), want)
	}
}

func TestLivenessFailsWhenTicksStop(t *testing.T) {
	f := newFixture(t)
	f.collector.tick(time.Now().Add(-2 * stalled))
	require.ErrorContains(t, f.collector.Alive(), "no sample for 2m")
	f.collector.tick(time.Now())
	assert.NoError(t, f.collector.Alive())
}
