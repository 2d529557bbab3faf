//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
)

func (w *workload) isLoweredInPlace(t *testing.T) {
	defer w.events(t)
	pod := w.awaitPod(t, "the pod has shrunk", enforcedMemory(func(has memory) bool { return has.request < roomyRequest }))
	assert.NotContains(t, pod.Annotations, "snug.dev/original-resources", "the webhook had no part in it")
	assert.Equal(t, roomyLimit, memoryOf(pod.Spec.Containers[0].Resources).limit, "a limit is kept")
	assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
}

// isBoosted has no readiness probe to wait for, so its boost ends as soon as it runs.
func (w *workload) isBoosted(t *testing.T) {
	defer w.events(t)
	advice, _ := w.awaitAdvice(t, "advice for its start", func(c annotation.Container) bool { return settled(c) && c.StartupCPU > 0 })
	pod := w.nextPod(t, func() { w.restart(t) })
	boost := cpuOf(pod.Spec.Containers[0].Resources)
	require.Contains(t, pod.Annotations["snug.dev/original-resources"], `"boosted":true`)
	assert.Greater(t, boost, advice.Requests.CPU)

	await(t, "the boost has ended", func(ctx context.Context) error {
		now, err := w.Client.CoreV1().Pods(w.namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil || len(now.Status.ContainerStatuses) == 0 {
			return fmt.Errorf("it has no status: %w", err)
		}
		status := now.Status.ContainerStatuses[0]
		if has := cpuOf(*cmp.Or(status.Resources, &corev1.ResourceRequirements{})); has == 0 || has >= boost {
			return fmt.Errorf("it requests %v", has)
		}
		assert.Zero(t, status.RestartCount)
		return nil
	})
}

func (w *workload) isRestoredByPause(t *testing.T) {
	defer w.events(t)
	lowered := w.awaitPod(t, "the pod is below its template", enforcedMemory(func(has memory) bool { return has.request < roomyRequest }))
	t.Log(w.snug(t, "preview", "deploy/"+name, "-n", w.namespace))
	t.Log(w.snug(t, "pause", "--restore"))
	pod := w.awaitPod(t, "it has its template's size", enforcedMemory(func(has memory) bool { return has == memory{roomyRequest, roomyLimit} }))
	assert.Equal(t, lowered.UID, pod.UID)
	assert.Equal(t, roomyCPU, cpuOf(pod.Spec.Containers[0].Resources))
	assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
}
