package recommend

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// scaledWorld is four pods of one core under an HPA at 50%, which may have from 2 to 20.
func scaledWorld(t *testing.T, limits unit.Resources, loads ...load) *world {
	w := newWorld(t, res(1000, unit.Gi), limits).run(week, loads...)
	w.Workload.Replicas = 4
	w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceCPU, Percent: 50, MinReplicas: 2, MaxReplicas: 20}}
	return w
}

// applyWithHPA applies the joint advice, and checks that a second run then advises no further change.
func (w *world) applyWithHPA() *annotation.WithHPA {
	advice := Advise(w.Input)
	joint := advice.WithHPA
	require.NotNil(w.t, joint)
	for name, size := range joint.Containers {
		if c := w.Workload.Container(name); c != nil {
			c.Requests, c.Limits = workload.Or(size.Requests, c.Requests), workload.Or(size.Limits, c.Limits)
		}
	}
	w.Workload.Pod = workload.Requirements{Requests: workload.Or(joint.Pod.Requests, w.Workload.Pod.Requests), Limits: workload.Or(joint.Pod.Limits, w.Workload.Pod.Limits)}
	for i, t := range w.Constraints.Targets {
		at := slices.IndexFunc(joint.Targets, func(a annotation.HPATarget) bool {
			return a.Resource == string(t.Resource) && a.Container == t.Container
		})
		if at >= 0 {
			if w.Constraints.Targets[i].Percent = joint.Targets[at].Utilization; joint.Targets[at].Utilization == 0 {
				w.Constraints.Targets[i].Value = t.Of(joint.Targets[at].ScalePoint)
			}
			point := w.Constraints.Targets[i].ScalePoint(w.requested(t))
			assert.LessOrEqual(w.t, point, t.Of(joint.Targets[at].ScalePoint), "the HPA never wants fewer pods")
			assert.InDelta(w.t, t.Of(joint.Targets[at].ScalePoint), point, float64(w.requested(t))/100+1)
		}
	}
	assert.Nil(w.t, Advise(w.Input).WithHPA, "no ratchet")
	return joint
}

var nearScalePoint = load{cpu: 440, memory: 450 * mi}

func TestARequestAndItsTargetChangeTogetherAndKeepTheScalePoint(t *testing.T) {
	w := scaledWorld(t, none, nearScalePoint)
	assert.EqualValues(t, 1000, w.app().Requests.CPU, "the plain advice keeps holding")
	assert.EqualValues(t, 1000, w.crane()[0].Target.CPU)
	joint := w.applyWithHPA()
	assert.Equal(t, map[string]annotation.Size{"app": {Requests: res(556, 0)}}, joint.Containers)
	assert.Equal(t, []annotation.HPATarget{{HPA: "web", Resource: "cpu", Utilization: 89, ScalePoint: res(500, 0), CurrentScalePoint: res(500, 0),
		TopLoad: res(10000, 0), CurrentTopLoad: res(10000, 0)}}, joint.Targets)

	assert.EqualValues(t, 715, scaledWorld(t, none, nearScalePoint).set("hpa-max-target=0.7").applyWithHPA().Containers["app"].Requests.CPU)
	between(t, 1200, 1500, scaledWorld(t, none, load{cpu: 1200, memory: mi}).applyWithHPA().Containers["app"].Requests.CPU)

	w = scaledWorld(t, res(1000, 0), nearScalePoint).set("limits=keep-ratio")
	assert.Equal(t, annotation.Size{Requests: res(578, 0), Limits: res(578, 0)}, w.applyWithHPA().Containers["app"], "the limit lets the HPA fire")
}

func TestAnAverageValueTargetKeepsTheSameRequest(t *testing.T) {
	w := scaledWorld(t, none, nearScalePoint)
	w.Constraints.Targets[0].Percent, w.Constraints.Targets[0].Value = 0, 500
	assert.EqualValues(t, 556, w.app().Requests.CPU)
	assert.Nil(t, Advise(w.Input).WithHPA)

	w.Constraints.Targets[0].Suspended = 50
	assert.EqualValues(t, 1000, w.app().Requests.CPU, "unless it only stands in for a utilisation")
	assert.EqualValues(t, 89, Advise(w.Input).WithHPA.Targets[0].Utilization)
}

func TestAtTheMinimumTheScalePointFallsOnlyToTheRecordedLoad(t *testing.T) {
	idle := load{cpu: 50, memory: 450 * mi}
	w := scaledWorld(t, res(2000, 0), idle)
	w.Workload.Replicas = 2
	w.Constraints.Targets[0].MaxReplicas = 100
	joint := w.run(time.Minute, load{cpu: 150, memory: 450 * mi}).applyWithHPA()
	between(t, 180, 190, joint.Targets[0].ScalePoint.CPU)
	between(t, 200, 215, joint.Containers["app"].Requests.CPU)
	assert.Contains(t, joint.Reason, "minReplicas")

	assert.EqualValues(t, 556, scaledWorld(t, none, idle).applyWithHPA().Containers["app"].Requests.CPU, "above the minimum, something else scales it")
}

func TestTheTopLoadStaysAtTenTimesTheBusiestLoad(t *testing.T) {
	idle := func(maxReplicas int32) *annotation.WithHPA {
		w := newWorld(t, res(1000, unit.Gi), none).runEvery(time.Hour, week, slices.Repeat([]load{{seconds: 3600, cpu: 50, memory: mi}}, 12)...)
		w.Workload.Replicas = 12
		w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceCPU, Percent: 70, MinReplicas: 12, MaxReplicas: maxReplicas}}
		joint := w.applyWithHPA()
		assert.GreaterOrEqual(t, w.Constraints.Targets[0].ScalePoint(int64(w.Workload.Containers[0].Requests.CPU))*int64(maxReplicas), int64(6000))
		return joint
	}
	joint := idle(40)
	assert.EqualValues(t, 28000, joint.Targets[0].CurrentTopLoad.CPU)
	between(t, 6000, 6600, joint.Targets[0].TopLoad.CPU)
	assert.Contains(t, joint.Reason, "The top load, at 40 replicas, falls from 28")
	between(t, 6000, 6600, idle(12).Targets[0].TopLoad.CPU)

	w := scaledWorld(t, none, load{cpu: 200, memory: mi})
	w.Workload.Replicas, w.Constraints.Targets[0].MaxReplicas = 2, 4
	assert.Equal(t, res(2000, 0), w.applyWithHPA().Targets[0].TopLoad, "today's is less than that, and stays")
}

func TestAFirstRequestWouldLowerAPodLevelDefault(t *testing.T) {
	w := newWorld(t, none, none).run(week, load{cpu: 100, memory: 450 * mi})
	w.Workload.Pod = size(none, res(2000, 0))
	w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceCPU, Percent: 50, MinReplicas: 1, MaxReplicas: 20}}
	assert.Zero(t, w.app().Requests.CPU)
	assert.Contains(t, w.app().Reason.CPU, "HPA web targets 50% of the pod's 2")
	assert.NotZero(t, w.app().Requests.Memory)
	assert.Zero(t, w.crane()[0].Target.CPU)
}

func TestAtTheMaximumNothingIsLowered(t *testing.T) {
	now := scaledWorld(t, none, nearScalePoint)
	now.Workload.Replicas = 20
	earlier := scaledWorld(t, none, nearScalePoint).runEvery(time.Hour, 6*time.Hour, slices.Repeat([]load{{seconds: 3600, cpu: 500, memory: mi}}, 20)...)
	for _, w := range []*world{now, earlier} {
		advice := Advise(w.Input)
		assert.Nil(t, advice.WithHPA)
		assert.Contains(t, advice.Notes[0], "maxReplicas of HPA web, 20")
	}
}

func TestEveryFormOfTarget(t *testing.T) {
	sidecar := load{name: "proxy", cpu: 20, memory: 50 * mi}
	withSidecar := func() *world {
		return scaledWorld(t, none, nearScalePoint, sidecar).with("proxy", annotation.RoleSidecar, res(200, 128*mi), none)
	}
	t.Run("a native sidecar counts", func(t *testing.T) {
		joint := withSidecar().applyWithHPA()
		assert.EqualValues(t, 667, joint.Containers["app"].Requests.CPU+joint.Containers["proxy"].Requests.CPU)
		between(t, 20, 33, joint.Containers["proxy"].Requests.CPU)
	})
	t.Run("an injected container counts, and stays", func(t *testing.T) {
		sidecar := sidecar
		sidecar.has = size(res(100, 128*mi), none)
		joint := scaledWorld(t, none, nearScalePoint, sidecar).applyWithHPA()
		assert.Equal(t, res(550, 0), joint.Targets[0].ScalePoint)
		assert.NotContains(t, joint.Containers, "proxy")
		between(t, 512, 530, joint.Containers["app"].Requests.CPU)
	})
	t.Run("one container", func(t *testing.T) {
		w := withSidecar()
		w.Constraints.Targets[0].Container = "app"
		assert.Equal(t, map[string]annotation.Size{"app": {Requests: res(556, 0)}}, w.applyWithHPA().Containers)
	})
	t.Run("CPU and memory", func(t *testing.T) {
		w := scaledWorld(t, none, nearScalePoint)
		w.Constraints.Targets = append(w.Constraints.Targets, workload.Target{HPA: "web", Resource: corev1.ResourceMemory, Percent: 50, MinReplicas: 2, MaxReplicas: 20})
		assert.Equal(t, res(556, 569*mi), w.applyWithHPA().Containers["app"].Requests)
	})
	t.Run("a pod-level request", func(t *testing.T) {
		w := scaledWorld(t, none, nearScalePoint)
		w.Workload.Pod = size(res(1600, 0), res(4000, 0))
		assert.Equal(t, annotation.Size{Requests: res(889, 0), Limits: res(4000, 0)}, w.applyWithHPA().Pod)
	})
	t.Run("two HPAs", func(t *testing.T) {
		w := scaledWorld(t, none, nearScalePoint)
		w.Constraints.Targets = append(w.Constraints.Targets, workload.Target{HPA: "other", Resource: corev1.ResourceMemory, Percent: 50})
		assert.Nil(t, Advise(w.Input).WithHPA)
		assert.Contains(t, Advise(w.Input).Notes[0], "web and other")
	})
}

func TestJointAdviceNeverRatchetsWhateverTheLoad(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		request := unit.Millicores(rapid.SampledFrom([]int{100, 500, 1000, 4000}).Draw(r, "request"))
		w := newWorld(r, res(request, unit.Gi), res(request*unit.Millicores(rapid.IntRange(0, 3).Draw(r, "ratio")), 0))
		w.runEvery(time.Hour, 3*day, load{seconds: 3600, cpu: request * unit.Millicores(rapid.IntRange(1, 100).Draw(r, "usage")) / 100, memory: 100 * mi})
		w.Workload.Replicas = rapid.IntRange(2, 3).Draw(r, "replicas")
		w.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceCPU, Percent: rapid.Int32Range(10, 90).Draw(r, "target"), MinReplicas: 2, MaxReplicas: 20}}
		if Advise(w.Input).WithHPA != nil {
			assert.LessOrEqual(r, w.applyWithHPA().Targets[0].Utilization, int32(90))
		}
	})
}
