//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	roomy        = "{requests: {cpu: 60m, memory: 300Mi}, limits: {memory: 600Mi}}"
	roomyRequest = 300 * unit.Mi
	roomyLimit   = 600 * unit.Mi
	roomyCPU     = unit.Millicores(60)
	// capCPU keeps the CPU that emulation adds from filling a node with requests.
	capCPU = "cpu-max=60m"
	// lowerLimits lets a little growth reach a limit.
	lowerLimits = "limits=keep-ratio"
)

func (s *site) installWithWebhook(t *testing.T, flags ...string) {
	s.install(t, chart, todaysImage(t), append(flags, "--set=webhook.enabled=true")...)
	// A busy emulated node must not make the test's pods pass unsized.
	s.kubectl(t, "patch", "mutatingwebhookconfiguration", "snug-webhook-"+s.namespace, "--type=json",
		"-p", `[{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 30}]`)
}

// All workloads start together, so that one warm-up serves them all.
func TestSlowAuto(t *testing.T) {
	s := attach(t)
	// Each node is a pool of its own. On such nodes, only the webhook lets auto lower anything.
	for _, node := range s.nodes {
		s.kubectl(t, "label", "node", node, "karpenter.sh/nodepool="+node)
		t.Cleanup(func() { s.kubectl(t, "label", "node", node, "karpenter.sh/nodepool-") })
	}
	s.installWithWebhook(t)

	v2, last := s.nodeWithCgroupV2(t), s.nodes[len(s.nodes)-1]
	auto := func(w workload, policy ...string) *workload {
		w.mode, w.resources, w.policy = "auto", cmp.Or(w.resources, roomy), policy
		return s.start(t, w)
	}
	web := auto(workload{node: v2, args: "hold=40Mi cpu=10m"}, capCPU)
	grower := auto(workload{node: v2, args: "hold=30Mi cpu=10m"}, capCPU, lowerLimits)
	cached := auto(workload{node: v2, args: "hold=20Mi write=250Mi,/state"}, capCPU, lowerLimits)
	// Its burst is over within the two minutes that count as its start. Autoscaled nodes get a boost only if asked.
	starter := auto(workload{node: v2, args: "hold=20Mi cpu=250m wait=80s cpu=5m", resources: "{requests: {cpu: 30m, memory: 64Mi}}"}, "cpu-max=200m", "startup-boost=true")
	job := auto(workload{kind: "CronJob", node: last, args: "hold=40Mi wait=100s exit"}, capCPU)
	daemon := auto(workload{kind: "DaemonSet", markedOn: s.nodes[0], args: "hold=30Mi once=/state/$(NODE) hold=120Mi"}, capCPU)
	t.Run("running", func(t *testing.T) {
		together(t, "ALoweredContainerThatGrowsIsRestored", grower.isRestored)
		together(t, "APodIsLoweredInPlaceAndARolloutStartsAtThatSize", func(t *testing.T) {
			web.isLoweredInPlace(t)
			web.startsAsAdvised(t, "", func() { web.restart(t) })
		})
		together(t, "AStartIsBoostedUntilThePodIsReady", starter.isBoosted)
		together(t, "AFullPageCacheLeavesNoStuckResize", cached.hasNoStuckResize)
		together(t, "ADaemonSetsPodStartsAtTheSizeForItsNode", daemon.isSizedByPool)
		together(t, "ACronJobsRunStartsAtTheAdvisedSize", func(t *testing.T) { job.startsAsAdvised(t, "", func() {}) }) // its schedule makes the next pod
	})
	for _, done := range []*workload{cached, starter, job, daemon} {
		s.kubectl(t, "-n", done.namespace, "delete", strings.ToLower(done.kind), name, "--wait=false")
	}
	t.Run("ItIsNotLoweredAgainAfterTheAggregatorRestarts", grower.staysRestored)

	startsAsWritten := func(t *testing.T) {
		web.awaitPod(t, "one pod runs", running)
		pod := web.nextPod(t, func() { s.kubectl(t, "-n", web.namespace, "delete", "pods", "--all", "--wait=false") })
		assert.Equal(t, roomyRequest, memoryOf(pod.Spec.Containers[0].Resources).request)
	}
	t.Run("PauseRestoresRunningPodsAndLeavesNewOnes", func(t *testing.T) {
		web.isRestoredByPause(t)
		startsAsWritten(t)
		t.Log(s.snug(t, "resume"))
		web.isLoweredInPlace(t)
	})
	t.Run("PodsAreCreatedWhileTheWebhookIsStopped", func(t *testing.T) {
		s.kubectl(t, "-n", s.namespace, "scale", "deploy/snug-webhook", "--replicas=0")
		s.kubectl(t, "-n", s.namespace, "wait", "--for=delete", "pods", "-l", "app.kubernetes.io/component=webhook", "--timeout", patience.String())
		startsAsWritten(t)
	})
	t.Run("AnUninstallLeavesNothingInAPodsWay", func(t *testing.T) {
		s.uninstall(t)
		startsAsWritten(t)
		web.awaitPod(t, "the new pod runs", running)
	})
}

func (w *workload) restart(t *testing.T) {
	w.kubectl(t, "-n", w.namespace, "rollout", "restart", "deploy/"+name)
}

func (w *workload) isSizedByPool(t *testing.T) {
	if len(w.nodes) < 2 {
		cluster.Unavailable(t, "needs a second node")
	}
	light, heavy := w.nodes[0], w.nodes[1]
	onHeavy := w.awaitShrunkAdvice(t, heavy)
	onLight := w.startsAsAdvised(t, light, func() {
		w.kubectl(t, "-n", w.namespace, "delete", "pods", "--field-selector", "spec.nodeName="+light, "--wait=false")
	})
	assert.Less(t, 2*onLight.request, onHeavy.request)
}

type memory struct{ request, limit unit.Bytes }

func memoryOf(r corev1.ResourceRequirements) memory {
	return memory{unit.Bytes(r.Requests.Memory().Value()), unit.Bytes(r.Limits.Memory().Value())}
}

func cpuOf(r corev1.ResourceRequirements) unit.Millicores {
	return unit.Millicores(r.Requests.Cpu().MilliValue())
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
	assert.LessOrEqual(t, cpuOf(admitted), roomyCPU)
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
	assert.Less(t, memoryOf(*status.Resources).request, roomyRequest)
	return memoryOf(admitted)
}
