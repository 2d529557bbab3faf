package integration

import (
	"context"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

func mode(name string) map[string]string { return map[string]string{"policy.snug.dev/mode": name} }

func TestRealRescues(t *testing.T) {
	s := newSite(t, "--resize")
	n := s.withAgent(node.Options{RestartDelay: 2 * time.Second})

	t.Run("a container near its limit is raised and lives, and under advise only warns", func(t *testing.T) {
		s := s.in(t)
		load := []string{"hold=180Mi", "await", "hold=30Mi"}
		saved := s.run(n, node.Workload{Name: "saved", Annotations: mode("rescue")}, 100*unit.Mi, 200*unit.Mi, load...)[0]
		lost := s.run(n, node.Workload{Name: "lost"}, 100*unit.Mi, 200*unit.Mi, load...)[0]
		s.event(s.ns, saved.Name, "Resized", "memory limit 200Mi to")
		s.eventually(func(c *assert.CollectT) {
			assert.Greater(c, saved.Status("app").Resources.Limits.Memory().Value(), int64(240*unit.Mi))
		})
		s.goOn(saved, "hold=180Mi")
		process, err := saved.Load(t.Context(), "app")
		require.NoError(t, err)
		require.NoError(t, process.AwaitStep(t.Context(), "hold=30Mi"))
		assert.Zero(t, saved.Status("app").RestartCount)
		assert.Equal(t, int64(1), s.get(t, "Deployment", "saved").GetGeneration())

		s.event(s.ns, "lost", "MemoryNearLimit", "of a limit of 200Mi")
		s.goOn(lost, "hold=180Mi")
		s.event(s.ns, "lost", "OOMKilled", "200Mi")
		assert.Empty(t, s.events(t, s.ns, lost.Name, "Resized"))
	})
	t.Run("a container that needs eight times its limit runs after at most five kills", func(t *testing.T) {
		s := s.in(t)
		pod := s.run(n, node.Workload{Name: "hungry", Annotations: mode("rescue")}, 64*unit.Mi, 64*unit.Mi, "hold=512Mi")[0]
		s.eventually(func(c *assert.CollectT) {
			process, err := pod.Load(t.Context(), "app")
			require.NoError(c, err)
			require.NoError(c, process.AwaitStep(t.Context(), "hold=512Mi"))
		})
		assert.LessOrEqual(t, pod.Status("app").RestartCount, int32(5))
	})
}

// pod makes a Pod object like one of create's, on a node that has no kubelet.
func (s *site) pod(of *report.Pod, name, extra string) *report.Pod {
	s.t.Helper()
	owner := of.GetOwner()
	s.apply(`
apiVersion: v1
kind: Pod
metadata: {namespace: NS, name: %s, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: x, controller: true}]}
spec: {nodeName: %s, containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}, %s}]}`,
		name, owner.GetApiVersion(), owner.GetKind(), owner.GetName(), someNode, extra)
	return &report.Pod{Namespace: s.ns, Name: name, Owner: owner}
}

func (s *site) resources(t require.TestingT, pod *report.Pod) corev1.ResourceRequirements {
	object, err := s.Client.CoreV1().Pods(s.ns).Get(s.t.Context(), pod.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	return object.Spec.Containers[0].Resources
}

func (s *site) limit(t require.TestingT, pod *report.Pod) string {
	return new(s.resources(t, pod).Limits[corev1.ResourceMemory]).String()
}

func (s *site) awaitLimit(pod *report.Pod, want string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Equal(c, want, s.limit(c, pod)) })
}

func newsOf(pod *report.Pod) *report.Urgent {
	return &report.Urgent{UnixNanos: time.Now().UnixNano(), Pod: pod, Container: app()}
}

func warningOf(pod *report.Pod) *report.Urgent {
	news := newsOf(pod)
	news.News = &report.Urgent_Warning{Warning: &report.Warning{UnreclaimableBytes: int64(240 * unit.Mi)}}
	return news
}

func TestRescueRules(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=rescue")

	t.Run("after a kill, other pods and new pods follow", func(t *testing.T) {
		s := s.in(t)
		web := s.deployment("web")
		killed, other, later := s.pod(web, "killed", ""), s.pod(web, "other", ""), s.pod(web, "later", "")
		s.send(killOf(killed, 256*unit.Mi, time.Now()))
		s.awaitLimit(killed, "712Mi")
		s.event(s.ns, "killed", "Resized", "after an OOM kill: memory request 128Mi to 356Mi, memory limit 256Mi to 712Mi")
		s.send(s.reportOf(time.Now(), modest, other))
		s.awaitLimit(other, "712Mi")
		start := newsOf(later)
		start.News = &report.Urgent_Start{Start: &report.Start{}}
		s.send(start)
		s.awaitLimit(later, "712Mi")
		assert.Equal(t, "500m", new(s.resources(t, later).Requests[corev1.ResourceCPU]).String())
	})
	t.Run("a resize that restarts is only for a container that is crashing", func(t *testing.T) {
		s := s.in(t)
		pod := s.pod(s.deployment("jvm"), "jvm", "resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]")
		s.send(warningOf(pod))
		s.event(s.ns, "jvm", "ResizeNeedsRestart", "not crashing")
		assert.Equal(t, "256Mi", s.limit(t, pod))
		_, err := s.Kubectl(t.Context(), "", "patch", "pod", "jvm", "-n", s.ns, "--subresource=status", "--type=merge", "-p",
			`{"status":{"containerStatuses":[{"name":"app","state":{"waiting":{}},"lastState":{"terminated":{"exitCode":137}}}]}}`)
		require.NoError(t, err)
		s.send(killOf(pod, 256*unit.Mi, time.Now()))
		s.awaitLimit(pod, "712Mi")
	})
	t.Run("a node cannot have another workload's pod resized", func(t *testing.T) {
		s := s.in(t)
		mine, theirs := s.pod(s.deployment("mine"), "mine", ""), s.pod(s.deployment("theirs"), "theirs", "")
		s.send(warningOf(&report.Pod{Namespace: s.ns, Name: "theirs", Owner: mine.GetOwner()}))
		s.send(warningOf(mine))
		s.event(s.ns, "mine", "Resized", "256Mi to 320Mi")
		assert.Equal(t, "256Mi", s.limit(t, theirs))
	})
	t.Run("a leak that warnings show stops raising, for the workload's kills too", func(t *testing.T) {
		s := s.in(t)
		web := s.deployment("leaky")
		first, second := s.pod(web, "leaky-1", ""), s.pod(web, "leaky-2", "")
		warning := warningOf(first)
		warning.Container.MemoryLimitBytes, warning.GetWarning().GrowingSeconds = int64(512*unit.Mi), 3600
		s.send(warning)
		s.send(killOf(second, 256*unit.Mi, time.Now()))
		s.event(s.ns, "leaky-2", "ResizeCapped", "leak")
		assert.Equal(t, "256Mi", s.limit(t, second))
	})
	t.Run("each answer of the kubelet is one Event", func(t *testing.T) {
		s := s.in(t)
		pod := s.pod(s.deployment("tight"), "tight", "")
		for _, reason := range []string{"Deferred", "Deferred", "Deferred", "Infeasible"} {
			news := newsOf(pod)
			news.Container, news.News = nil, &report.Urgent_ResizePending{ResizePending: &report.ResizePending{Reason: reason, Message: "no room"}}
			s.send(news)
		}
		s.event(s.ns, "tight", "ResizeInfeasible", "no room")
		deferred := s.event(s.ns, "tight", "ResizeDeferred", "no room")
		require.Len(t, deferred, 1)
		assert.Equal(t, int32(1), deferred[0].Count)
	})
}

func TestAutoLowersOnePodAtATimeAndStopsAtThrottling(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=auto")
	setNode := func(labels string) {
		s.apply("apiVersion: v1\nkind: Node\nmetadata: {name: %s, labels: {%s}}", someNode, labels)
	}
	setNode("karpenter.sh/nodepool: default")
	t.Cleanup(func() { _ = s.Client.CoreV1().Nodes().Delete(context.Background(), someNode, metav1.DeleteOptions{}) })
	web := s.deployment("web")
	first, second := s.pod(web, "first", ""), s.pod(web, "second", "")
	s.feed(modest, first)
	advice := s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) { assert.False(c, a.Provisional) })
	cpu := func(t require.TestingT, pod *report.Pod) unit.Millicores {
		return unit.Millicores(new(s.resources(t, pod).Requests[corev1.ResourceCPU]).MilliValue())
	}
	require.Less(t, advice.Requests.CPU, unit.Millicores(500))
	reportNow := func(throttled uint64) {
		r := s.reportOf(time.Now(), modest, first, second)
		r.Node.WindowMillis = 3600_000 // the next batch waits for three of these
		r.Pods[0].Containers[0].Periods, r.Pods[0].Containers[0].ThrottledPeriods = 100, throttled
		s.send(r)
	}

	// The warning is a mark in the queue: once it has been acted on, so has the report.
	reportNow(0)
	marker := s.pod(s.deployment("marker"), "marker", "")
	s.send(warningOf(marker))
	s.awaitLimit(marker, "320Mi")
	assert.Equal(t, unit.Millicores(500), cpu(t, first), "an autoscaler consolidates the node")

	setNode("")
	s.eventually(func(c *assert.CollectT) {
		reportNow(0)
		assert.Less(c, cpu(c, first), unit.Millicores(500))
	})
	assert.Equal(t, "256Mi", s.limit(t, first), "the node does not say that it can lower a memory limit")
	reportNow(40)
	s.event(s.ns, "web", "ResizeDownPaused", "new throttling in pod first")
	assert.Equal(t, unit.Millicores(500), cpu(t, second))
}

func TestAClusterWithoutResizeGetsOneEvent(t *testing.T) {
	s := prepareSite(t, cluster.Shared(t), nil, "--resize", "--set=mode=rescue")
	// An older server has no route for the subresource, and answers as this one does for any that it lacks.
	server, err := url.Parse(s.Config.Host)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(server)
		if strings.HasSuffix(r.Out.URL.Path, "/resize") {
			r.Out.URL.Path += "-not-served"
		}
	}}
	proxy.Transport, err = rest.TransportFor(s.Config)
	require.NoError(t, err)
	older := httptest.NewServer(proxy)
	t.Cleanup(older.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"older": {Server: older.URL}}, Contexts: map[string]*clientcmdapi.Context{"older": {Cluster: "older"}}, CurrentContext: "older",
	}, kubeconfig))
	s.args = append(s.args, "--kubeconfig", kubeconfig)
	s.start()

	pod := s.pod(s.deployment("web"), "web", "")
	s.send(warningOf(pod))
	s.event(s.ns, "web", "ResizeUnsupported", "1.33")
	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.memory("Deployment", "web", "356Mi", "712Mi")
	assert.Equal(t, int32(1), s.events(t, s.ns, "web", "ResizeUnsupported")[0].Count)
}
