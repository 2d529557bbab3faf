//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

const (
	roomy        = "{requests: {cpu: 100m, memory: 300Mi}, limits: {memory: 600Mi}}"
	roomyRequest = 300 * unit.Mi
	roomyLimit   = 600 * unit.Mi
	// mostCPU keeps the CPU that emulation adds from filling a node with requests.
	mostCPU unit.Millicores = 60
)

func TestSlowAuto(t *testing.T) {
	s := attach(t)
	// Each node is a pool of its own. On such nodes, only the webhook lets auto lower anything.
	for _, node := range s.nodes {
		s.kubectl(t, "label", "node", node, "karpenter.sh/nodepool="+node)
		t.Cleanup(func() { s.kubectl(t, "label", "node", node, "karpenter.sh/nodepool-") })
	}
	s.install(t, chart, todaysImage(t), fmt.Sprintf("--set=webhook.enabled=true,config.cpu-max=%v,config.startup-boost=false", mostCPU))
	// A busy emulated node must not make the test's pods pass unsized.
	s.kubectl(t, "patch", "mutatingwebhookconfiguration", "snug-webhook-"+s.namespace, "--type=json",
		"-p", `[{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 30}]`)

	grower := s.start(t, workload{node: s.nodeWithCgroupV2(t), mode: "auto", args: "hold=40Mi cpu=10m", resources: roomy})
	web := s.start(t, workload{node: s.nodes[len(s.nodes)-1], mode: "auto", args: "hold=40Mi cpu=10m", resources: roomy})
	t.Run("running", func(t *testing.T) {
		together(t, "ARolloutStartsAtTheAdvisedSize", func(t *testing.T) {
			web.startsAsAdvised(t, "", func() { s.kubectl(t, "-n", web.namespace, "rollout", "restart", "deploy/"+name) })
		})
		together(t, "ACronJobsRunStartsAtTheAdvisedSize", s.cronJobIsSized)
		together(t, "ADaemonSetsPodStartsAtTheSizeForItsNode", s.daemonSetIsSized)
		together(t, "AFullPageCacheLeavesNoStuckResize", s.fullPageCache)
		together(t, "ALoweredContainerThatGrowsIsRestored", grower.isRestored)
	})
	t.Run("ItIsNotLoweredAgainAfterTheAggregatorRestarts", grower.staysRestored)

	startsAsWritten := func(t *testing.T) {
		s.kubectl(t, "-n", web.namespace, "wait", "--for=condition=Available", "deploy/"+name, "--timeout", patience.String())
		pod := web.nextPod(t, func() { s.kubectl(t, "-n", web.namespace, "delete", "pods", "--all", "--wait=false") })
		assert.Equal(t, roomyRequest, memoryOf(pod.Spec.Containers[0].Resources).request)
		web.awaitPod(t, "the new pod runs", running)
	}
	t.Run("PodsAreCreatedWhileTheWebhookIsStopped", func(t *testing.T) {
		s.kubectl(t, "-n", s.namespace, "scale", "deploy/snug-webhook", "--replicas=0")
		s.kubectl(t, "-n", s.namespace, "wait", "--for=delete", "pods", "-l", "app.kubernetes.io/component=webhook", "--timeout", patience.String())
		startsAsWritten(t)
	})
	t.Run("AnUninstallLeavesNothingInAPodsWay", func(t *testing.T) {
		s.uninstall(t)
		startsAsWritten(t)
	})
}

func (s *site) cronJobIsSized(t *testing.T) {
	w := s.start(t, workload{kind: "CronJob", node: s.nodes[len(s.nodes)-1], mode: "auto", args: "hold=40Mi wait=100s exit", resources: roomy})
	w.startsAsAdvised(t, "", func() {}) // its schedule makes the next pod
}

func (s *site) daemonSetIsSized(t *testing.T) {
	if len(s.nodes) < 2 {
		cluster.Unavailable(t, "needs a second node")
	}
	light, heavy := s.nodes[0], s.nodes[1]
	w := s.start(t, workload{kind: "DaemonSet", mode: "auto", markedOn: light, args: "hold=30Mi once=/state/$(NODE) hold=120Mi", resources: roomy})
	onHeavy := w.awaitShrunkAdvice(t, heavy)
	onLight := w.startsAsAdvised(t, light, func() {
		s.kubectl(t, "-n", w.namespace, "delete", "pods", "--field-selector", "spec.nodeName="+light, "--wait=false")
	})
	assert.Less(t, 2*onLight.request, onHeavy.request)
}

type memory struct{ request, limit unit.Bytes }

func memoryOf(r corev1.ResourceRequirements) memory {
	return memory{unit.Bytes(r.Requests.Memory().Value()), unit.Bytes(r.Limits.Memory().Value())}
}

// awaitShrunkAdvice waits for settled advice below the template's size, for a pool or for the whole.
func (w *workload) awaitShrunkAdvice(t *testing.T, pool string) (advised memory) {
	t.Helper()
	await(t, "settled advice "+pool, func(ctx context.Context) error {
		object, err := w.object(ctx)
		if err != nil {
			return err
		}
		advice, _ := annotation.Parse(object.GetAnnotations()[annotation.Key]) // there is none at first
		containers := advice.Containers
		if pool != "" {
			i := slices.IndexFunc(advice.Pools, func(p annotation.Pool) bool { return p.Name == pool })
			if i < 0 {
				return fmt.Errorf("the pools are %+v", advice.Pools)
			}
			containers = advice.Pools[i].Containers
		}
		if len(containers) != 1 || !settled(containers[0]) || containers[0].Requests.Memory >= roomyRequest {
			return fmt.Errorf("the advice is %+v", containers)
		}
		advised = memory{containers[0].Requests.Memory, containers[0].Limits.Memory}
		return nil
	})
	return advised
}

// nextPod returns the first pod that is made after a cause, as it was admitted: before any resize could reach it.
func (w *workload) nextPod(t *testing.T, cause func()) *corev1.Pod {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	pods := w.Client.CoreV1().Pods(w.namespace)
	before, err := pods.List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	changes, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: before.ResourceVersion})
	require.NoError(t, err)
	defer changes.Stop()
	cause()
	for change := range changes.ResultChan() {
		if change.Type == watch.Added {
			return change.Object.(*corev1.Pod)
		}
	}
	t.Fatal("no pod was created")
	return nil
}

func (w *workload) startsAsAdvised(t *testing.T, pool string, cause func()) memory {
	before := w.awaitShrunkAdvice(t, pool)
	pod := w.nextPod(t, cause)
	admitted := pod.Spec.Containers[0].Resources
	t.Logf("%s is admitted with %s", pod.Name, admitted.String())
	require.Contains(t, []memory{before, w.awaitShrunkAdvice(t, pool)}, memoryOf(admitted), "the advice may have moved meanwhile")
	assert.LessOrEqual(t, unit.Millicores(admitted.Requests.Cpu().MilliValue()), mostCPU)
	assert.Contains(t, pod.Annotations["snug.dev/original-resources"], roomyRequest.String())

	await(t, "the sized pod runs", func(ctx context.Context) (err error) {
		if pod, err = w.Client.CoreV1().Pods(w.namespace).Get(ctx, pod.Name, metav1.GetOptions{}); err != nil {
			return final{err}
		}
		if len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].Resources == nil {
			return errors.New("it has no status")
		}
		return running(pod.Status.ContainerStatuses[0])
	})
	status := pod.Status.ContainerStatuses[0]
	assert.Zero(t, status.RestartCount)
	assert.Less(t, memoryOf(*status.Resources).limit, roomyLimit)
	return memoryOf(admitted)
}
