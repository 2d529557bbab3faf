package recommend

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

func small(t *testing.T) *world { return newWorld(t, res(200, 128*mi), res(0, 256*mi)) }

func TestAKillBeforeAnySampleIsBumpedAtOnce(t *testing.T) {
	w := small(t).killAt(256 * mi)
	c := w.app()
	assert.Equal(t, res(200, 356*mi), c.Requests)
	assert.Equal(t, res(0, 712*mi), c.Limits)
	assert.Equal(t, &annotation.OOM{Time: epoch, Cause: annotation.CauseLimit, Limit: 256 * mi, Floor: 356 * mi}, c.LastOOM)
	assert.Equal(t, "OOM floor of 356Mi: the container was killed at its limit of 256Mi on Mar 2 09:00 UTC.", c.Reason.Memory)
	assert.Equal(t, []annotation.CraneContainer{{Name: "app", Target: res(200, 356*mi)}}, w.crane())
}

func TestTheBumpStartsFromTheLimitAndTheLimitAtMostDoubles(t *testing.T) {
	w := newWorld(t, res(0, 128*mi), res(0, unit.Gi)).killAt(unit.Gi)
	assert.Equal(t, 1229*mi, w.app().Requests.Memory)
	assert.Equal(t, 2458*mi, w.app().Limits.Memory)

	w.run(30*time.Hour, load{cpu: 100, memory: unit.Gi})
	assert.Equal(t, 1229*mi, w.app().Requests.Memory, "usage up to the limit adds nothing to the floor")
	w.apply(Advise(w.Input))
	assert.Equal(t, 2458*mi, w.app().Limits.Memory, "applying the bump does not repeat it")
}

func TestHealthyReplicasCannotOutvoteAKill(t *testing.T) {
	w := newWorld(t, res(100, 128*mi), res(0, 512*mi))
	w.runEvery(time.Hour, 2*day, slices.Repeat([]load{{cpu: 50, memory: 100 * mi}}, 49)...).killAt(512 * mi)
	assert.Equal(t, 615*mi, w.app().Requests.Memory)
}

func TestAKillThatArrivesLateOrTwiceCountsOnce(t *testing.T) {
	w := small(t).run(3*time.Hour, load{cpu: 50, memory: 100 * mi})
	late := &report.Kill{ContainerId: "gone", Ordinal: 1, UnixNanos: epoch.UnixNano(), LimitBytes: int64(256 * mi)}
	w.series("app").AddKill(late)
	once := w.app()
	w.series("app").AddKill(late)
	assert.Equal(t, 356*mi, once.Requests.Memory)
	assert.Equal(t, once, w.app())
}

func TestACrashLoopDoesNotCompoundAndItsFloorExpires(t *testing.T) {
	w := small(t)
	for range 30 {
		w.wait(time.Minute).killAt(256 * mi)
	}
	assert.Equal(t, 356*mi, w.app().Requests.Memory)
	w.run(7*day-time.Hour, load{cpu: 50, memory: 150 * mi})
	assert.Equal(t, 356*mi, w.app().Requests.Memory)
	w.run(time.Hour, load{cpu: 50, memory: 150 * mi})
	between(t, 150*mi, 190*mi, w.app().Requests.Memory)
	assert.Nil(t, w.app().LastOOM)
}

func TestAMonthlyCronJobKeepsItsFloorAndHistoryForThreeRuns(t *testing.T) {
	w := small(t).set("warm-up=1h") // or one run would not settle it
	w.Workload.Schedule = "CRON_TZ=Europe/Paris 0 9 2 * *"
	w.run(time.Minute, load{startup: true, cpu: 800, memory: 250 * mi}).killAt(256 * mi).wait(92 * day)
	assert.Equal(t, 356*mi, w.app().Requests.Memory)
	between(t, 800, 1200, w.app().Requests.CPU)
	assert.Empty(t, Advise(w.wait(20*day).Input).Containers)
}

func TestACronJobThatRunsInClustersKeepsItsLastThreeRunsBetweenThem(t *testing.T) {
	w := small(t)
	w.Workload.Schedule = "0 9 1-5 * *"
	w.runEvery(day, 3*day, load{startup: true, cpu: 800, memory: 250 * mi}).killAt(256 * mi) // on the 5th
	for range 27 {
		assert.Equal(t, 356*mi, w.wait(day).app().Requests.Memory)
		between(t, 800, 1200, w.app().Requests.CPU)
	}
}

func TestOddSchedulesKeepThePlainHistory(t *testing.T) {
	for _, schedule := range []string{"", "*/5 * * * *", "@hourly", "0 0 30 2 *", "TZ=UTC", "whenever"} {
		w := small(t)
		w.Workload.Schedule = schedule
		assert.Equal(t, 14*day, Retention(w.Input, "app").Usage, schedule)
	}
	gone := small(t).Input
	gone.Workload = nil
	assert.Equal(t, 14*day, Retention(gone, "app").Kills)
}

func TestAKilledWorkerCountsThoughItsContainerLivesOn(t *testing.T) {
	w := small(t).run(2*day, load{cpu: 50, memory: 100 * mi})
	w.kill(&report.Kill{LimitBytes: int64(256 * mi), Process: "worker"}).run(time.Hour, load{cpu: 50, memory: 100 * mi})
	assert.Equal(t, 356*mi, w.app().Requests.Memory)
}

func TestWhenTheNodeRunsOutOnlyAVictimAboveItsRequestIsBumped(t *testing.T) {
	for _, cause := range []report.Cause{report.Cause_CAUSE_NODE, report.Cause_CAUSE_EVICTION} {
		w := newWorld(t, res(0, 512*mi), res(0, 4*unit.Gi)).run(2*day, load{cpu: 50, memory: 200 * mi}).set("limits=keep")
		before := w.app()
		w.kill(&report.Kill{Cause: cause, LimitBytes: 4 << 30, RequestBytes: 512 << 20, UsageBytes: 200 << 20})
		assert.Equal(t, before.Requests, w.app().Requests)
		assert.Equal(t, &annotation.OOM{Time: w.Now, Cause: CauseOf(cause), Limit: 4 * unit.Gi}, w.app().LastOOM)

		w.kill(&report.Kill{Cause: cause, LimitBytes: 4 << 30, RequestBytes: 512 << 20, UsageBytes: 1000 << 20}).set()
		assert.Equal(t, 1200*mi, w.app().Requests.Memory)
		assert.Equal(t, 4*unit.Gi, w.app().Limits.Memory, "a floor lowers no limit")
	}
}

func TestAMaximumCapsTheBump(t *testing.T) {
	w := small(t).killAt(256 * mi).set("mem-max=300Mi")
	c := w.app()
	assert.Equal(t, 300*mi, c.Requests.Memory)
	assert.Equal(t, 300*mi, c.Limits.Memory)
	assert.Equal(t, 300*mi, c.LastOOM.Floor)
	assert.True(t, c.Capped)
	assert.Contains(t, c.Reason.Memory, "Capped at 300Mi by mem-max, below the 356Mi needed.")

	w.Constraints.LargestNode.Memory = 280*mi + 5
	assert.Contains(t, w.app().Reason.Memory, "Capped at 280Mi by the largest node")
}

func TestARequestThatMeetsItsLimitLeavesThePodBurstable(t *testing.T) {
	c := newWorld(t, res(400, 128*mi), res(500, 256*mi)).set("cpu-max=500m", "mem-max=300Mi").run(2*day, load{cpu: 490, memory: 100 * mi}).killAt(256 * mi).app()
	assert.Equal(t, res(499, 300*mi), c.Requests)
	assert.Equal(t, res(500, 300*mi), c.Limits)
	assert.Contains(t, c.Reason.CPU, "stays Burstable")
}

func TestQuickRepeatsAtRaisedLimitsTakeBiggerSteps(t *testing.T) {
	limitsAfterKills := func(pause time.Duration) (limits []unit.Bytes) {
		w := newWorld(t, res(1000, 1000*mi), res(1000, 1000*mi))
		for range 4 {
			w.wait(pause).killAt(w.Workload.Container("app").Limits.Memory).apply(Advise(w.Input))
			limits = append(limits, w.app().Limits.Memory/mi)
		}
		return limits
	}
	assert.Equal(t, []unit.Bytes{1200, 2074, 4148, 8296}, limitsAfterKills(time.Minute))
	assert.Equal(t, []unit.Bytes{1200, 1440, 1728, 2074}, limitsAfterKills(2*time.Hour))
}

func TestSteadyGrowthUntilEachKillIsALeakAndRaisingStops(t *testing.T) {
	w := newWorld(t, res(100, 500*mi), res(0, 500*mi))
	leakUntilKilled := func() annotation.Container {
		limit := w.Workload.Container("app").Limits.Memory
		w.run(12*time.Hour, load{cpu: 50, memory: limit}).kill(&report.Kill{LimitBytes: int64(limit), GrowingSeconds: 40_000})
		w.apply(Advise(w.Input))
		return w.app()
	}
	assert.False(t, leakUntilKilled().SuspectedLeak)
	assert.Equal(t, 720*mi, leakUntilKilled().Limits.Memory)
	for range 2 * 30 { // days, long after the first kills would have expired
		c := leakUntilKilled()
		require.True(t, c.SuspectedLeak)
		assert.Equal(t, 720*mi, c.Requests.Memory)
		assert.Equal(t, 720*mi, c.Limits.Memory)
		assert.Contains(t, c.Reason.Memory, "Suspected leak")
	}

	mended := w.run(15*day, load{cpu: 50, memory: 200 * mi}).app()
	assert.False(t, mended.SuspectedLeak)
	assert.Equal(t, 720*mi, mended.Limits.Memory, "its peaks are remembered")
	assert.Equal(t, 230*mi, w.set("forget-peak=2026-03-02..2026-04-02").run(21*day, load{cpu: 50, memory: 200 * mi}).app().Limits.Memory)
}

func TestAKillDuringWarmUpLowersNothing(t *testing.T) {
	w := small(t).with("proxy", annotation.RoleApp, res(1000, unit.Gi), none)
	w.run(time.Hour, load{cpu: 10, memory: 100 * mi}, load{name: "proxy", cpu: 10, memory: 20 * mi})
	assert.Empty(t, w.crane())
	assert.Equal(t, []annotation.CraneContainer{
		{Name: "app", Target: res(200, 356*mi)}, {Name: "proxy", Target: res(1000, unit.Gi)},
	}, w.killAt(256*mi).crane())
}

func TestOOMPolicyKeys(t *testing.T) {
	w := small(t).run(2*day, load{cpu: 50, memory: 100 * mi}).killAt(256 * mi).wait(2 * time.Hour)
	assert.Equal(t, 512*mi, w.set("oom-bump-ratio=2").app().Requests.Memory)
	assert.Less(t, w.set("oom-protection=false").app().Requests.Memory, 150*mi)
	assert.Less(t, w.set("oom-history-length=1h").app().Requests.Memory, 150*mi)
}
