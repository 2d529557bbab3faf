//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// growth tries each rate in SNUG_E2E_GROWTH, in Mi a second, which is how the fastest that is rescued is found.
func (s *site) growth(t *testing.T) {
	node := s.nodeWithCgroupV2(t)
	for rate := range strings.SplitSeq(cmp.Or(os.Getenv("SNUG_E2E_GROWTH"), "2"), ",") {
		growing := func(mode string) workload {
			return workload{
				node: node, mode: mode, resources: "{requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}",
				args: "once=/state/ran hold=64Mi wait=15s grow=" + rate + "Mi,400Mi",
			}
		}
		t.Run(rate+"Mi/s", func(t *testing.T) {
			advised, rescued := s.start(t, growing("advise")), s.start(t, growing("rescue"))

			defer func() { assert.NotEmpty(t, rescued.events(t)) }() // they also say why a rescue came too late

			pod := advised.awaitPod(t, "a kill under advise", restarted(1))
			assert.EqualValues(t, 128*unit.Mi, pod.Spec.Containers[0].Resources.Limits.Memory().Value())
			advised.awaitAdvice(t, "a bump", bumped)

			pod, _ = rescued.awaitSteady(t, 0)
			t.Logf("its limit is %v", pod.Spec.Containers[0].Resources.Limits.Memory())
			rescued.requireTemplateUntouched(t)
		})
	}
}

func (s *site) rescueAtStart(t *testing.T) {
	w := s.start(t, workload{node: s.nodeWithCgroupV2(t), mode: "rescue", resources: tight, args: "hold=" + (8 * tightLimit).String()})
	pod, _ := w.awaitSteady(t, 5)
	t.Logf("%d restarts, limit %v", pod.Status.ContainerStatuses[0].RestartCount, pod.Spec.Containers[0].Resources.Limits.Memory())
	assert.NotEmpty(t, w.events(t))
	w.requireTemplateUntouched(t)
}

// The kubelet does not give the pod's cgroup a resize that comes while the container is down. The third back-off lasts
// as long as a window, so the report that leads to the resize mostly falls in it.
func (s *site) rescueInBackOff(t *testing.T) {
	w := s.start(t, workload{node: s.nodeWithCgroupV2(t), resources: tight, args: "wait=20s hold=100Mi"})
	pod := w.awaitPod(t, "a back-off", func(status corev1.ContainerStatus) error {
		if status.RestartCount < 2 || status.State.Running != nil {
			return fmt.Errorf("it has restarted %d times, and is %s", status.RestartCount, status.State.String())
		}
		return nil
	})
	_, err := s.Kubectl(t.Context(), "", "-n", w.namespace, "annotate", "--overwrite", "deploy/"+name, "policy.snug.dev/mode=rescue")
	require.NoError(t, err)
	defer func() { assert.NotEmpty(t, w.events(t)) }()
	w.awaitSteady(t, pod.Status.ContainerStatuses[0].RestartCount+3)
}

func (s *site) autoShrinks(t *testing.T) {
	w := s.start(t, workload{
		node: s.nodeWithCgroupV2(t), mode: "auto", args: "hold=40Mi cpu=20m",
		resources: "{requests: {cpu: 400m, memory: 400Mi}, limits: {memory: 800Mi}}",
	})
	first := w.awaitPod(t, "the pod runs", running)
	advice, _ := w.awaitAdvice(t, "settled advice", func(c annotation.Container) bool { return settled(c) && c.Requests.Memory < 100*unit.Mi })

	// The status has what the kubelet has taken on. CPU may hold on a node so busy that the container waits for it.
	pod := w.awaitPod(t, "the pod has shrunk", func(status corev1.ContainerStatus) error {
		enforced := cmp.Or(status.Resources, &corev1.ResourceRequirements{})
		request, cpu := memoryOf(*enforced).request, cpuOf(*enforced)
		if request == 0 || request > 200*unit.Mi || cpu > 2*advice.Requests.CPU {
			return fmt.Errorf("it requests %v and %v", request, cpu)
		}
		return nil
	})
	assert.Equal(t, first.UID, pod.UID)
	assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
	assert.Equal(t, 800*unit.Mi, memoryOf(pod.Spec.Containers[0].Resources).limit, "a limit is kept")
	w.awaitEvent(t, "Resized") // it follows the status
	w.requireTemplateUntouched(t)
}
