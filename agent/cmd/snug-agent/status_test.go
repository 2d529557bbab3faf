package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

func isResizePending(u *report.Urgent) bool { return u.GetResizePending() != nil }

func limitIs(limit unit.Bytes) func(*report.Usage) bool {
	return func(u *report.Usage) bool { return u.Container.MemoryLimitBytes == int64(limit) }
}

func (f *fixture) resize(pod *node.Pod, request, limit unit.Bytes) {
	f.patchResources(pod, fmt.Sprintf(`{"requests":{"memory":"%s"},"limits":{"memory":"%s"}}`, request, limit))
}

func (f *fixture) patchResources(pod *node.Pod, resources string) {
	patch := []byte(`{"spec":{"containers":[{"name":"app","resources":` + resources + `}]}}`)
	pods := f.cluster.Client.CoreV1().Pods(f.namespace)
	_, err := pods.Patch(f.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
	require.NoError(f, err)
}

func TestReportsFollowWhatIsEnforcedAndPassOnARefusedResize(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	pod := f.deploy(limited(64 * unit.Mi))
	f.awaitUsage("app", limitIs(64*unit.Mi))
	f.resize(pod, 16*unit.Mi, 96*unit.Mi)
	f.awaitUsage("app", limitIs(96*unit.Mi))

	f.resize(pod, 100*unit.Gi, 200*unit.Gi)
	message := f.awaitOnly(1, isResizePending)[0]
	assert.Equal(t, "Infeasible", message.GetResizePending().Reason)
	assert.NotEmpty(t, message.Pod.Uid)
	assert.False(t, slices.ContainsFunc(f.usage("app"), limitIs(200*unit.Gi)))
	assert.Len(t, f.urgent(isStart), 1)
}

func TestDeferredResizeIsReportedOnlyOnceThereIsRoom(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	pod := f.deploy(limited(64 * unit.Mi))
	f.node.SetFull(true)
	f.resize(pod, 32*unit.Mi, 96*unit.Mi)
	assert.Equal(t, "Deferred", f.awaitOnly(1, isResizePending)[0].GetResizePending().Reason)
	assert.False(t, slices.ContainsFunc(f.usage("app"), limitIs(96*unit.Mi)))

	f.node.SetFull(false)
	assert.EqualValues(t, 32*unit.Mi, f.awaitUsage("app", limitIs(96*unit.Mi)).Container.MemoryRequestBytes)
}

func TestLimitBelowThePageCacheIsAnErrorUntilItIsTakenBack(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	const fill = "cache=64Mi,/var/tmp"
	pod := f.deploy(limited(128*unit.Mi, fill, "churn=1Mi,700ms"))
	require.NoError(t, f.load(pod, "app").AwaitStep(t.Context(), fill))
	f.resize(pod, 8*unit.Mi, 32*unit.Mi)
	answer := f.awaitOnly(1, isResizePending)[0].GetResizePending()
	assert.Equal(t, "Error", answer.Reason)
	assert.Contains(t, answer.Message, "below current usage")
	for _, span := range f.usage("app") {
		assert.Equal(t, []int64{16 << 20, 128 << 20}, []int64{span.Container.MemoryRequestBytes, span.Container.MemoryLimitBytes})
	}

	f.resize(pod, 16*unit.Mi, 160*unit.Mi)
	f.awaitUsage("app", limitIs(160*unit.Mi))
}

func TestCPUChangeUnderTheStaticCPUManagerIsInfeasible(t *testing.T) {
	f := newFixture(t, node.Options{StaticCPUManager: true})
	f.startAgent()
	size := unit.Resources{CPU: unit.Core, Memory: 64 * unit.Mi}
	pod := f.deploy(node.Container{Requests: size, Limits: size})
	f.patchResources(pod, `{"requests":{"cpu":"2","memory":"96Mi"},"limits":{"cpu":"2","memory":"96Mi"}}`)
	assert.Equal(t, "Infeasible", f.awaitOnly(1, isResizePending)[0].GetResizePending().Reason)
	assert.False(t, slices.ContainsFunc(f.usage("app"), limitIs(96*unit.Mi)))

	f.patchResources(pod, `{"requests":{"cpu":"1"},"limits":{"cpu":"1"}}`)
	f.awaitUsage("app", limitIs(96*unit.Mi))
}

func TestReportsShowLostReadinessAndRestarts(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	pod := f.deploy(node.Container{Load: []string{"await", "exit"}})
	first := f.awaitUsage("app", anyUsage)
	assert.False(t, first.LostReadiness)
	assert.Equal(t, new(uint32(0)), first.Container.RestartCount, "present, so that an old agent can be told from this one")

	pod.SetReady("app", false)
	f.awaitUsage("app", (*report.Usage).GetLostReadiness)
	f.load(pod, "app").GoOn()
	assert.False(t, f.awaitUsage("app", func(u *report.Usage) bool { return u.Container.GetRestartCount() == 1 }).LostReadiness)
}
