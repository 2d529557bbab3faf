package pods

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/podgroup"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

func trim(t *testing.T, manifest string) *Pod {
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &pod))
	return Trim(&pod, podgroup.Rules{})
}

func TestCrashLoopNamesTheKilledRunWithWhatWasEnforced(t *testing.T) {
	pod := trim(t, `
spec:
  containers: [{name: app, resources: {limits: {memory: 2Gi}}}]
status:
  containerStatuses:
  - name: app
    containerID: cri-o://abc
    resources: {limits: {memory: 1Gi}}
    state: {waiting: {reason: CrashLoopBackOff}}
    lastState: {terminated: {containerID: "cri-o://abc", reason: OOMKilled, exitCode: 137, finishedAt: "2026-01-02T03:04:05Z"}}`)
	require.Len(t, pod.Runs, 1)
	run := pod.Runs[0]
	assert.Equal(t, "abc", run.ID)
	assert.False(t, run.Running)
	assert.EqualValues(t, 1767323045, run.OOMKilled.Unix())
	assert.EqualValues(t, unit.Gi, run.Container.MemoryLimitBytes)
	assert.Zero(t, run.Container.StartedUnixSeconds)
	assert.EqualValues(t, 1, pod.Sole.GetRestartCount(), "a kill that the status does not name is of the next run")
}

func TestEachRunHasItsOwnRestartCount(t *testing.T) {
	for state, want := range map[string][]uint32{"{running: {}}": {2, 3}, "{terminated: {}}": {2, 3}, "{waiting: {}}": {3}} {
		var counts []uint32
		for _, run := range trim(t, `{spec: {containers: [{name: app}]}, status: {containerStatuses: [
			{name: app, containerID: b, restartCount: 3, state: `+state+`, lastState: {terminated: {containerID: a}}}]}}`).Runs {
			counts = append(counts, *run.Container.RestartCount)
		}
		assert.Equal(t, want, counts, state)
	}
}

func TestPodIsTerminatingHoweverItEnds(t *testing.T) {
	const ended = `status: {containerStatuses: [{name: app, state: {terminated: {}}}]}`
	for manifest, want := range map[string]bool{
		`{metadata: {deletionTimestamp: "2026-01-02T03:04:05Z"}}`:             true,
		`{status: {conditions: [{type: DisruptionTarget, status: "True"}]}}`:  true,
		`{status: {phase: Failed, reason: DeadlineExceeded}}`:                 true,
		`{spec: {restartPolicy: Never}, ` + ended + `}`:                       true,
		`{spec: {restartPolicy: Always}, ` + ended + `}`:                      false,
		`{spec: {restartPolicy: Never}}`:                                      false,
		`{status: {conditions: [{type: DisruptionTarget, status: "False"}]}}`: false,
	} {
		assert.Equal(t, want, trim(t, manifest).Terminating, manifest)
	}
}

func TestDebugContainerMakesAKillAmbiguous(t *testing.T) {
	assert.NotNil(t, trim(t, `spec: {containers: [{name: app}]}`).Sole)
	assert.Nil(t, trim(t, `spec: {containers: [{name: app}], ephemeralContainers: [{name: debug}]}`).Sole)
	assert.Nil(t, trim(t, `spec: {containers: [{name: app}], initContainers: [{name: setup}]}`).Sole)
}

func TestOnlyEvictionsForMemoryCount(t *testing.T) {
	evicted := func(message string) (blamed []string) {
		pod := trim(t, `{spec: {initContainers: [{name: setup}], containers: [{name: a}, {name: b}]}, status: {reason: Evicted, message: "`+message+`"}}`)
		for _, e := range pod.Evictions {
			blamed = append(blamed, e.Container.Name+" "+e.Usage.String())
		}
		return blamed
	}
	const low = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 1Mi. "
	assert.Equal(t, []string{"a 1Mi", "b 2Gi"}, evicted(low+
		"Container a was using 1024Ki, request is 0, has larger consumption of memory. Container b was using 2Gi, request is 1Gi, has larger consumption of memory. "))
	assert.Equal(t, []string{"a 0"}, evicted(low))
	assert.Empty(t, evicted("The node was low on resource: ephemeral-storage. Container a was using 1Gi, request is 0"))
	assert.Empty(t, evicted("Pod was rejected: The node had condition: [MemoryPressure]. "))
}

func TestEnforcedLimitUndoesPageRoundingAndFollowsAResize(t *testing.T) {
	container := &report.Container{MemoryLimitBytes: 100_000_000}
	assert.EqualValues(t, 100_000_000, EnforcedLimit(container, 99_999_744))
	assert.EqualValues(t, 100_000_000, EnforcedLimit(container, 0))
	assert.Equal(t, unit.Gi, EnforcedLimit(container, unit.Gi))
	assert.Equal(t, unit.Mi, EnforcedLimit(container, unit.Mi))
}
