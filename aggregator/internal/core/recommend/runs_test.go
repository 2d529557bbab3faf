package recommend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// firstMinute is a run so short that all of it counts as a start.
var firstMinute = load{cpu: 300, memory: 200 * mi, seconds: 20, startup: true, has: workload.Requirements{Requests: res(2000, unit.Gi), Limits: res(0, 2*unit.Gi)}}

func groupWorld(t *testing.T) *world {
	w := newWorld(t, none, none)
	w.Workload = &workload.Workload{Ref: workload.GroupRef("ci", "builds"), Replicas: 1}
	return w
}

func TestAGroupIsAdvisedByItsRuns(t *testing.T) {
	w := groupWorld(t).runEvery(10*time.Hour, 10*time.Hour, firstMinute)
	assert.Empty(t, Advise(w.Input).Containers, "one run may be all that its name ever has")
	assert.True(t, w.runEvery(20*time.Hour, 20*time.Hour, firstMinute).app().Provisional)
	advice := w.runEvery(time.Hour, time.Hour, firstMinute).app()
	assert.False(t, advice.Provisional)
	assert.InDelta(t, 400, int64(advice.Requests.CPU), 100)
	assert.Equal(t, 2*unit.Gi, advice.Limits.Memory)

	assert.InEpsilon(t, 60.0/(31*3600), Advise(w.Input).MeanPods, 0.01)
	assert.InEpsilon(t, 30.0/(31*3600), Advise(w.wait(31*time.Hour).Input).MeanPods, 0.01, "it counts for less once its runs have stopped")
}

func TestAGroupsFloorAwaitsItsNextRuns(t *testing.T) {
	seldom := groupWorld(t).killAt(2*unit.Gi).runEvery(8*day, 9*day, firstMinute)
	assert.Equal(t, 2458*unit.Mi, seldom.app().Requests.Memory)
	often := groupWorld(t).killAt(2*unit.Gi).runEvery(day, 9*day, firstMinute)
	assert.Less(t, often.app().Requests.Memory, unit.Gi)
}

func TestAMinimumFallsAsFarAsTheLoadOnRecordAllows(t *testing.T) {
	idle := func(cpu unit.Millicores, edit func(*world)) int32 {
		w := scaledWorld(t, none, load{cpu: cpu, memory: 450 * mi})
		w.Workload.Replicas, w.Constraints.Targets[0].MinReplicas = 12, 12
		edit(w)
		if advice := Advise(w.Input).Replicas; advice != nil {
			return advice.MinReplicas
		}
		return 0
	}
	asItIs := func(*world) {}
	assert.EqualValues(t, 2, idle(10, asItIs), "never one")
	assert.EqualValues(t, 3, idle(90, asItIs))
	assert.Zero(t, idle(440, asItIs))
	for why, edit := range map[string]func(*world){
		"it has more pods than that now": func(w *world) { w.Workload.Replicas = 13 },
		"nothing bounds a pod's CPU":     func(w *world) { w.Constraints.Targets[0].Resource = "memory" },
		"it was killed":                  func(w *world) { w.killAt(unit.Gi) },
		"its request has no room": func(w *world) {
			w.Constraints.Targets[0].Percent, w.Constraints.Targets[0].Value, w.Workload.Containers[0].Requests.CPU = 0, 500, 100
		},
	} {
		assert.Zero(t, idle(90, edit), why)
	}
}
