//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

func enforcedMemory(wanted func(memory) bool) func(corev1.ContainerStatus) error {
	return func(status corev1.ContainerStatus) error {
		if has := memoryOf(*cmp.Or(status.Resources, &corev1.ResourceRequirements{})); has.limit == 0 || !wanted(has) {
			return fmt.Errorf("it requests %v, and its limit is %v", has.request, has.limit)
		}
		return nil
	}
}

func restored(has memory) bool { return has.request >= roomyRequest && has.limit >= roomyLimit }

func (w *workload) awaitEvent(t *testing.T, reason string) {
	t.Helper()
	await(t, "an Event "+reason, func(ctx context.Context) error {
		found, err := w.Kubectl(ctx, "", "-n", w.namespace, "get", "events", "--field-selector=reason="+reason, "-o=name")
		if err == nil && found == "" {
			return fmt.Errorf("there is no %s", reason)
		}
		return err
	})
}

func (w *workload) isRestored(t *testing.T) {
	defer w.events(t)
	pod := w.awaitPod(t, "the pod has shrunk", enforcedMemory(func(has memory) bool { return has.limit < roomyLimit/3 }))
	w.awaitEvent(t, "Resized")
	w.awaitHistory(t, time.Now()) // the decrease is known from a report

	// It outgrows the lowered limit, and stays so far below the template's request that its usage alone would not restore that.
	lowered := memoryOf(pod.Spec.Containers[0].Resources).limit
	cluster.Run(t, exec.Command(tools.Need(t, "kubectl"), "--kubeconfig", w.Kubeconfig, "--cache-dir", w.Dir, "-n", w.namespace,
		"exec", pod.Name, "--", "load", "grow=2Mi,"+(lowered-20*unit.Mi).String(), "wait=10s", "exit"))
	later := w.awaitPod(t, "the earlier size is back", enforcedMemory(restored))
	assert.Equal(t, pod.UID, later.UID)
	t.Logf("%d restarts", later.Status.ContainerStatuses[0].RestartCount)
	w.awaitEvent(t, "ResizeDownPaused")
	w.requireTemplateUntouched(t)
}

func (w *workload) staysRestored(t *testing.T) {
	before, _ := w.awaitAdvice(t, "the harm is published", func(c annotation.Container) bool { return c.Harm != nil })
	w.kubectl(t, "-n", w.site.namespace, "delete", "pods", "-l", aggregatorPods)
	w.awaitRollout(t)
	w.awaitHistory(t, time.Now().Add(time.Minute)) // two periods, and three reports

	// The history's advice is the new aggregator's own, as an annotation need not be.
	var answer struct{ Computed annotation.Recommendation }
	await(t, "the aggregator's advice", func(ctx context.Context) error { return w.read(ctx, "/v1/history?"+w.query(), &answer) })
	after := answer.Computed.Container(name)
	require.NotNil(t, after)
	assert.Equal(t, before.Harm, after.Harm)
	assert.GreaterOrEqual(t, after.Requests.Memory, roomyRequest)
	assert.Positive(t, after.Held.Harm.Memory, "usage alone calls for less")
	pod := w.awaitPod(t, "the pod runs", running)
	assert.True(t, restored(memoryOf(pod.Spec.Containers[0].Resources)), pod.Spec.Containers[0].Resources.String())
}

// hasNoStuckResize is for a container whose advice is a limit below its page cache, which the kubelet refuses.
func (w *workload) hasNoStuckResize(t *testing.T) {
	defer w.events(t)
	w.awaitEvent(t, "ResizeFailed")

	resizing := func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodResizeInProgress || c.Type == corev1.PodResizePending
	}
	for _, what := range []string{"the request is lowered, and no resize is left", "it stays so"} {
		await(t, what, func(ctx context.Context) error {
			pods, err := w.pods(ctx, w.namespace, "")
			if err != nil {
				return err
			}
			asked, status := memoryOf(pods[0].Spec.Containers[0].Resources), pods[0].Status
			if slices.ContainsFunc(status.Conditions, resizing) {
				return fmt.Errorf("it asks for %v, and its conditions are %v", asked, status.Conditions)
			}
			require.Zero(t, status.ContainerStatuses[0].RestartCount)
			return enforcedMemory(func(has memory) bool { return has == asked && has.request < roomyRequest })(status.ContainerStatuses[0])
		})
		w.awaitHistory(t, time.Now().Add(20*time.Second))
	}
}
