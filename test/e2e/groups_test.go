//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

func TestSlowBarePodsWithOneLabelAreAdvisedAndRescued(t *testing.T) {
	s := attach(t)
	s.installWithWebhook(t, "--set-string=config.warm-up=1m")
	namespace := s.newNamespace(t)
	s.kubectl(t, "annotate", "namespace", namespace, "policy.snug.dev/mode=rescue")
	runs := 0
	run := func(memory string) (pod *corev1.Pod) {
		runs++
		require.NoError(t, s.Apply(t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: run-%d, namespace: %s, labels: {snug.dev/group: builds}},
  spec: {restartPolicy: Never, automountServiceAccountToken: false, containers: [{name: load, image: %q, args: [wait=5s, hold=%s, wait=15s, exit], resources: %s}]}}`,
			runs, namespace, s.loadImage, memory, tight)))
		await(t, "the run has ended", func(ctx context.Context) (err error) {
			if pod, err = s.Client.CoreV1().Pods(namespace).Get(ctx, fmt.Sprint("run-", runs), metav1.GetOptions{}); err == nil &&
				pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				err = fmt.Errorf("it is %s", pod.Status.Phase)
			}
			return err
		})
		return pod
	}
	advice := func() *annotation.Container {
		published, _ := annotation.Parse(s.kubectl(t, "-n", namespace, "get", "recommendations", `-o=jsonpath={.items[*].metadata.annotations.snug\.dev/recommendation}`))
		return published.Container(name)
	}

	for advice() == nil || !settled(*advice()) {
		require.Less(t, runs, 12, "the advice is %+v", advice())
		run("40Mi")
	}
	assert.InDelta(t, 50, float64(advice().Requests.Memory/unit.Mi), 14)
	t.Log(s.snug(t, "get", "-n", namespace))

	require.Equal(t, corev1.PodFailed, run("100Mi").Status.Phase)
	await(t, "a floor", func(context.Context) error {
		if !bumped(*advice()) {
			return fmt.Errorf("the advice is %+v", advice())
		}
		return nil
	})
	next := run("100Mi")
	assert.Equal(t, memory{bumpRequest, bumpLimit}, memoryOf(next.Spec.Containers[0].Resources))
	assert.Equal(t, corev1.PodSucceeded, next.Status.Phase)
	assert.Contains(t, strings.Fields(s.snug(t, "kills", "-n", namespace)), "group/builds")
}
