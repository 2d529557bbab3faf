package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// autoSite resizes in mode auto, on a node of its own.
func autoSite(t *testing.T, flags ...string) *site {
	s := newSite(t, append(flags, "--resize", "--set=mode=auto")...)
	return s.on(s.node("a", ""))
}

// advised makes a Deployment with settled advice, and returns that as sizesOf would.
func (s *site) advised(name string, used unit.Resources) (of *report.Pod, size string) {
	s.t.Helper()
	of = s.deployment(name)
	s.feed(used, of)
	a := s.advice("Deployment", name, settled)
	return of, fmt.Sprint(a.Requests.CPU.Quantity(), a.Requests.Memory, a.Limits.Memory)
}

// reaches reports pods until they all have a size.
func (s *site) reaches(size string, pods ...*report.Pod) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		s.reportNow(nil, pods...)
		s.have(c, size, pods...)
	})
}

// keeps reports pods, and finds them at a size once that has been acted on.
func (s *site) keeps(size string, pods ...*report.Pod) {
	s.t.Helper()
	s.reportNow(nil, pods...)
	s.drain()
	s.have(s.t, size, pods...)
}

func (s *site) have(t require.TestingT, size string, pods ...*report.Pod) {
	for _, pod := range pods {
		assert.Equal(t, size, sizesOf(s.podObject(t, pod)), pod.GetName())
	}
}

// state waits for a Deployment's published state, with some text in its reason.
func (s *site) state(name string, want annotation.State, reason string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		advice, err := annotation.Parse(s.get(c, "Deployment", name).GetAnnotations()[annotation.Key])
		require.NoError(c, err)
		require.NotNil(c, advice.Resizing)
		assert.Equal(c, want, advice.Resizing.State)
		assert.Contains(c, advice.Resizing.Reason, reason)
	})
}

func (s *site) kubectl(args ...string) {
	s.t.Helper()
	_, err := s.Kubectl(s.t.Context(), "", append([]string{"-n", s.ns}, args...)...)
	require.NoError(s.t, err)
}

func (s *site) crashAndStart() {
	s.aggregator.Kill()
	s.start()
}

func (s *site) deletePod(t require.TestingT, name string) {
	require.NoError(t, s.Client.CoreV1().Pods(s.ns).Delete(s.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func TestStandingBackFromAPersonOrAVPA(t *testing.T) {
	s := autoSite(t)

	t.Run("a pod that is resized by hand is left, but for a rescue", func(t *testing.T) {
		s := s.in(t)
		web, advised := s.advised("web", modest)
		pod := s.pod(web, "mine", "")
		s.reaches(advised, pod)
		s.kubectl("patch", "pod", "mine", "--subresource=resize", "-p", `{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}}`)
		byHand := sizesOf(s.podObject(t, pod))
		s.eventually(func(c *assert.CollectT) {
			s.reportNow(nil, pod)
			assert.Regexp(c, "resized by kubectl-patch", s.events(c, s.ns, "mine", "ResizeSkipped"))
		})
		s.keeps(byHand, pod)
		s.send(warningOf(pod))
		s.awaitLimit(pod, "320Mi")
		assert.True(t, strings.HasPrefix(sizesOf(s.podObject(t, pod)), "2 "))
	})
	t.Run("a VPA is named for as long as it is active", func(t *testing.T) {
		s := s.in(t)
		s.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: verticalpodautoscalers.autoscaling.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}},
  spec: {group: autoscaling.k8s.io, scope: Namespaced, names: {kind: VerticalPodAutoscaler, plural: verticalpodautoscalers},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
		vpa := func(mode string) {
			s.eventually(func(c *assert.CollectT) {
				assert.NoError(c, s.Apply(t.Context(), fmt.Sprintf(`{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {namespace: %s, name: theirs},
  spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: api}, updatePolicy: {updateMode: %q}}}`, s.ns, mode)))
			})
		}
		vpa("InPlaceOrRecreate")
		api, advised := s.advised("api", modest)
		s.state("api", annotation.StandingBack, "VerticalPodAutoscaler theirs")
		pod := s.pod(api, "api", "")
		s.keeps(asCreated, pod)
		vpa("Off")
		s.state("api", annotation.Acting, "")
		s.reaches(advised, pod)
	})
}

func TestARaisedTemplateOutranksTheAdviceAtOnce(t *testing.T) {
	s := autoSite(t, "--webhook")
	s.withWebhook("--set=mode=auto", "--resize")
	web, advised := s.advised("web", modest)
	s.admits(advised, web, nil)
	require.NoError(t, s.aggregator.Stop())

	const raised = "4 8Gi 8Gi"
	s.kubectl("set", "resources", "deploy/web", "--requests=cpu=4,memory=8Gi", "--limits=memory=8Gi")
	next := s.admit(t, web, func(pod *corev1.Pod) {
		pod.Spec = s.deploymentSpec("web")
	})
	require.Equal(t, raised, sizesOf(next))
	s.start()
	s.state("web", annotation.Waiting, "the template was raised")
	next.Name, next.Spec.NodeName, next.ManagedFields = "next", s.nodeName, nil
	_, err := s.Client.CoreV1().Pods(s.ns).Create(t.Context(), next, metav1.CreateOptions{})
	require.NoError(t, err)
	s.keeps(raised, &report.Pod{Namespace: s.ns, Name: "next", Owner: web.GetOwner()})

	other, advised := s.advised("other", modest)
	s.admits(advised, other, nil)
	require.NoError(t, s.aggregator.Stop())
	s.kubectl("set", "image", "deploy/other", "app=another")
	s.admits(asCreated, other, nil)
}

func (s *site) deploymentSpec(name string) corev1.PodSpec {
	deployment, err := s.Client.AppsV1().Deployments(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return deployment.Spec.Template.Spec
}

func TestAnOperatorThatDeletesResizedPodsIsNotFought(t *testing.T) {
	s := autoSite(t)
	web, _ := s.advised("web", modest)
	pod, deleted := s.pod(web, "web-0", ""), 0
	s.eventually(func(c *assert.CollectT) {
		if s.reportNow(nil, pod); sizesOf(s.podObject(c, pod)) != asCreated {
			s.deletePod(c, pod.GetName())
			deleted++
			pod = s.pod(web, fmt.Sprint("web-", deleted), "")
		}
		assert.NotEmpty(c, s.events(c, s.ns, "web", "ResizeContested"))
	})
	assert.LessOrEqual(t, deleted, 5)
	s.state("web", annotation.StandingBack, "deleted")
	s.crashAndStart()
	s.keeps(asCreated, pod)

	s.annotate("Deployment", "web", "policy.snug.dev/mode", "advise")
	s.state("web", "", "")
	s.annotate("Deployment", "web", "policy.snug.dev/mode", nil)
	s.state("web", annotation.Acting, "")
}

func TestAnOperatorThatDeletesAdmittedPodsIsNotFought(t *testing.T) {
	s := autoSite(t, "--webhook")
	replica := s.withWebhook("--set=mode=auto", "--resize")
	web, advised := s.advised("web", modest)
	s.admits(advised, web, nil)
	require.NoError(t, s.aggregator.Stop())

	create := func(ctx context.Context, name string) string {
		pod := s.admit(t, web, func(pod *corev1.Pod) { pod.Labels["app.kubernetes.io/name"] = "snug" })
		pod.Name, pod.Labels, pod.ManagedFields = name, nil, nil
		pod, err := s.Client.CoreV1().Pods(s.ns).Create(ctx, pod, metav1.CreateOptions{})
		require.NoError(t, err)
		return sizesOf(pod)
	}
	for i := range 8 {
		require.Equal(t, advised, create(t.Context(), fmt.Sprint("stays-", i)), "pods that stay are no loop")
	}
	deleted := 0
	for ; create(t.Context(), "goes") != asCreated; deleted++ {
		require.Less(t, deleted, 6)
		s.deletePod(t, "goes")
	}
	s.event(s.ns, "web", "ResizeContested", "deleted or refused")

	s.start()
	s.state("web", annotation.StandingBack, "deleted")
	replica.Kill()
	s.withWebhook("--set=mode=auto", "--resize")
	other, advised := s.advised("other", modest)
	s.admits(advised, other, nil)
	assert.Equal(t, asCreated, sizesOf(s.admit(t, web, nil)))
}

func TestThePaceOfDecreasesHoldsOverCrashes(t *testing.T) {
	s := autoSite(t)
	web, advised := s.advised("web", modest)
	first, second := s.pod(web, "first", ""), s.pod(web, "second", "")
	report := func(pod *report.Pod) {
		r := s.reportOf(time.Now().Add(-time.Minute), modest, pod)
		r.Node.WindowMillis = 3600_000 // the next batch waits for three of these
		s.send(r)
	}
	report(first)
	s.eventually(func(c *assert.CollectT) { s.have(c, advised, first) })
	s.crashAndStart()
	s.drain()
	report(second)
	s.drain()
	s.have(t, asCreated, second)
}

func TestWhereTheKubeletRefusesALowerMemoryRequestCPUIsStillResized(t *testing.T) {
	s := autoSite(t)
	web, advised := s.advised("web", modest)
	pod := s.pod(web, "swaps", "")
	s.reaches(advised, pod)
	s.setStatus(pod, `{conditions: [{type: PodResizePending, status: "True", reason: Infeasible, message: In-place resize of containers with swap is not supported.}],
  containerStatuses: [{name: app, resources: {requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}}]}`)
	cpuOnly := strings.Fields(advised)[0] + " 128Mi 256Mi"
	s.eventually(func(c *assert.CollectT) { s.have(c, cpuOnly, pod) })
	s.carryOut(pod)
	s.keeps(cpuOnly, pod)
}
