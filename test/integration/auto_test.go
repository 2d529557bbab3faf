package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// node makes a Node that no other test has.
func (s *site) node(name, labels string) string {
	s.t.Helper()
	name += "." + s.ns
	s.apply("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {nodeInfo: {kubeletVersion: v1.34.0}, allocatable: {cpu: 8, memory: 32Gi}}}", name, labels)
	s.t.Cleanup(func() { _ = s.Client.CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{}) })
	return name
}

// on is the site as the agent of another node sees it.
func (s *site) on(node string) *site {
	other := *s
	other.nodeName = node
	return &other
}

// reportNow tells of pods at the sizes that their specs have.
func (s *site) reportNow(edit func(*report.Usage), pods ...*report.Pod) {
	r := s.reportOf(time.Now().Add(-time.Minute), modest, pods...)
	r.Node.WindowMillis = 1000
	for i, pod := range pods {
		has, c := s.resources(s.t, pod), r.Pods[i].Containers[0].Container
		c.CpuRequestMillicores, c.MemoryRequestBytes, c.MemoryLimitBytes = has.Requests.Cpu().MilliValue(), has.Requests.Memory().Value(), has.Limits.Memory().Value()
	}
	if edit != nil {
		edit(r.Pods[0].Containers[0])
	}
	s.send(r)
}

// drain returns once the aggregator has acted on all that was sent before.
func (s *site) drain() {
	name := fmt.Sprint("marker-", s.sequence.Add(1))
	marker := s.pod(s.deployment(name), name, "")
	s.send(killOf(marker, 256*unit.Mi, time.Now()))
	s.awaitLimit(marker, "712Mi")
	other := s.pod(marker, name+"-other", "")
	s.eventually(func(c *assert.CollectT) {
		s.reportNow(nil, other)
		assert.Equal(c, "712Mi", s.limit(c, other))
	})
}

const asCreated = "500m 128Mi 256Mi"

// lowerWeb has auto lower two pods of a Deployment, and leaves them at the advice.
func (s *site) lowerWeb() (pods []*report.Pod) {
	web := s.deployment("web")
	pods = []*report.Pod{s.pod(web, "first", ""), s.pod(web, "second", "")}
	s.feed(modest, web)
	a := s.advice("Deployment", "web", settled)
	require.Less(s.t, a.Limits.Memory, 256*unit.Mi)
	s.eventually(func(c *assert.CollectT) {
		s.reportNow(nil, pods...)
		for _, pod := range pods {
			assert.Equal(c, fmt.Sprint(a.Requests.CPU, a.Requests.Memory, a.Limits.Memory), sizesOf(s.podObject(c, pod)))
		}
	})
	s.reportNow(nil, pods...)
	return pods
}

func TestHarmRestoresEveryLoweredPodAndIsRemembered(t *testing.T) {
	for says, sign := range map[string]func(*report.Usage){
		"new throttling in pod first": func(u *report.Usage) { u.Periods, u.ThrottledPeriods = 100, 40 },
		"lost readiness in pod first": func(u *report.Usage) { u.LostReadiness = true },
		"a restart in pod first": func(u *report.Usage) {
			u.Startup, u.Container.RestartCount, u.Container.StartedUnixSeconds = true, new(uint32(1)), time.Now().Unix()
		},
	} {
		t.Run(says, func(t *testing.T) {
			s := newSite(t, "--resize", "--set=mode=auto", "--set=period=0s", "--set=limits=keep-ratio")
			s = s.on(s.node("a", ""))
			pods := s.lowerWeb()
			s.reportNow(sign, pods...)
			s.event(s.ns, "web", "ResizeDownPaused", says)
			restored := func(c *assert.CollectT) {
				assert.Equal(c, []string{asCreated, asCreated}, []string{sizesOf(s.podObject(c, pods[0])), sizesOf(s.podObject(c, pods[1]))})
			}
			s.eventually(restored)

			require.NoError(t, s.aggregator.Stop())
			s.start()
			s.reportNow(nil, pods...)
			s.drain()
			s.eventually(restored)
			assert.Equal(t, unit.Millicores(500), s.history(t, "Deployment", "web").Computed.Containers[0].Requests.CPU)
			events := s.events(t, s.ns, "web", "ResizeDownPaused")
			require.Len(t, events, 1)
			assert.Equal(t, int32(1), events[0].Count)
		})
	}
}

func TestHarmFromAChangeOfTheTemplateIsTold(t *testing.T) {
	s := newSite(t)
	web := s.deployment("web")
	s.feed(modest, web)
	s.advice("Deployment", "web", settled)
	_, err := s.Kubectl(t.Context(), "", "-n", s.ns, "set", "resources", "deploy/web", "--requests=memory=64Mi", "--limits=memory=128Mi")
	require.NoError(t, err)
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) { assert.Zero(c, a.Held) })
	kill := killOf(web, 128*unit.Mi, time.Now())
	kill.Container.MemoryRequestBytes, kill.Container.MemoryLimitBytes = int64(64*unit.Mi), int64(128*unit.Mi)
	s.send(kill)
	s.event(s.ns, "web", "HarmfulChange", "memory limit 256Mi to 128Mi) did harm: an OOM kill")
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) { assert.NotNil(c, a.Harm) })
	out, err := cluster.Command(t, "snug", "get", "--kubeconfig", s.Kubeconfig, "-n", s.ns).CombinedOutput()
	require.NoError(t, err)
	assert.Regexp(t, `(?s)did harm.*snug apply --undo`, string(out))
}

func TestAMemoryLimitThatTheKubeletCannotLowerIsTakenBack(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=auto", "--set=limits=keep-ratio")
	s = s.on(s.node("a", ""))
	pod := s.lowerWeb()[0]
	lowered := s.resources(t, pod)
	s.setStatus(pod, `{conditions: [{type: PodResizeInProgress, status: "True", reason: Error, message: below current usage}],
  containerStatuses: [{name: app, resources: {requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}}]}`)
	s.event(s.ns, "first", "ResizeFailed", "below current usage")
	s.awaitLimit(pod, "256Mi")
	s.carryOut(pod)
	s.eventually(func(c *assert.CollectT) {
		s.reportNow(nil, pod)
		assert.Equal(c, fmt.Sprintf("%v %v 256Mi", lowered.Requests.Cpu(), lowered.Requests.Memory()), sizesOf(s.podObject(c, pod)))
	})
}

func TestAutoLowersOnAutoscaledNodesOnlyBesideTheWebhook(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=auto")
	s = s.on(s.node("a", "karpenter.sh/nodepool: default"))
	pod := s.pod(s.deployment("kept"), "kept", "")
	s.feed(modest, pod)
	s.advice("Deployment", "kept", settled)
	s.reportNow(nil, pod)
	s.event(s.ns, "kept", "ResizeSkipped", "webhook.enabled")
	s.drain()
	assert.Equal(t, asCreated, sizesOf(s.podObject(t, pod)))

	require.NoError(t, s.aggregator.Stop())
	s.args = append(s.args, "--webhook", "--set=limits=keep-ratio")
	s.start()
	s.lowerWeb()
}

func TestOnlyOneOfAFewPodsIsLoweredAtATime(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=auto")
	s = s.on(s.node("a", ""))
	web := s.deployment("web")
	first, second := s.pod(web, "first", ""), s.pod(web, "second", "")
	s.feed(modest, web)
	s.advice("Deployment", "web", settled)
	r := s.reportOf(time.Now(), modest, first, second)
	r.Node.WindowMillis = 3600_000 // the next batch waits for three of these
	s.send(r)
	s.drain()
	assert.NotEqual(t, asCreated, sizesOf(s.podObject(t, first)))
	assert.Equal(t, asCreated, sizesOf(s.podObject(t, second)))
}
