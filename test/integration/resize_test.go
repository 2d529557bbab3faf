package integration

import (
	"encoding/json"
	"fmt"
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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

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
		name, owner.GetApiVersion(), owner.GetKind(), owner.GetName(), s.nodeName, extra)
	return &report.Pod{Namespace: s.ns, Name: name, Owner: owner}
}

func (s *site) podObject(t require.TestingT, pod *report.Pod) *corev1.Pod {
	object, err := s.Client.CoreV1().Pods(s.ns).Get(s.t.Context(), pod.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	return object
}

func (s *site) resources(t require.TestingT, pod *report.Pod) corev1.ResourceRequirements {
	return s.podObject(t, pod).Spec.Containers[0].Resources
}

// sizesOf is each container's CPU request, memory request and memory limit.
func sizesOf(pod *corev1.Pod) string {
	var all []string
	for _, c := range pod.Spec.Containers {
		all = append(all, fmt.Sprint(c.Resources.Requests.Cpu(), c.Resources.Requests.Memory(), c.Resources.Limits.Memory()))
	}
	return strings.Join(all, ", ")
}

func (s *site) limit(t require.TestingT, pod *report.Pod) string {
	return new(s.resources(t, pod).Limits[corev1.ResourceMemory]).String()
}

func (s *site) awaitLimit(pod *report.Pod, want string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Equal(c, want, s.limit(c, pod)) })
}

func (s *site) setStatus(pod *report.Pod, format string, args ...any) {
	s.t.Helper()
	status, err := yaml.YAMLToJSON(fmt.Appendf(nil, "status: "+format, args...))
	require.NoError(s.t, err)
	_, err = s.Client.CoreV1().Pods(s.ns).Patch(s.t.Context(), pod.GetName(), types.MergePatchType, status, metav1.PatchOptions{}, "status")
	require.NoError(s.t, err)
}

// carryOut gives a pod the status that its spec asks for.
func (s *site) carryOut(pod *report.Pod) {
	s.t.Helper()
	resources, err := json.Marshal(s.resources(s.t, pod))
	require.NoError(s.t, err)
	s.setStatus(pod, "{conditions: [], containerStatuses: [{name: app, resources: %s}]}", resources)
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
		assert.Empty(t, s.events(t, s.ns, "killed", "Resized"), "the kubelet has not answered")
		s.carryOut(killed)
		s.event(s.ns, "killed", "Resized", "after an OOM kill: memory request 128Mi to 356Mi, memory limit 256Mi to 712Mi")
		s.send(s.reportOf(time.Now(), modest, other))
		s.awaitLimit(other, "712Mi")
		start := newsOf(later)
		start.News = &report.Urgent_Start{Start: &report.Start{}}
		s.send(start)
		s.awaitLimit(later, "712Mi")
		assert.Equal(t, "500m", new(s.resources(t, later).Requests[corev1.ResourceCPU]).String())
	})
	t.Run("a pod's cgroup that missed a resize gets another when the container runs", func(t *testing.T) {
		s := s.in(t)
		pod := s.pod(s.deployment("stale"), "stale", "")
		s.send(killOf(pod, 256*unit.Mi, time.Now()))
		s.awaitLimit(pod, "712Mi")
		s.carryOut(pod)
		again, start := killOf(pod, 256*unit.Mi, time.Now()), newsOf(pod)
		again.GetKill().Ordinal++
		start.News = &report.Urgent_Start{Start: &report.Start{}}
		for _, news := range []*report.Urgent{again, start} {
			news.Container.MemoryRequestBytes, news.Container.MemoryLimitBytes = int64(356*unit.Mi), int64(712*unit.Mi)
			s.send(news)
		}
		s.awaitLimit(pod, "713Mi")
		s.event(s.ns, "stale", "ResizeFailed", "left the pod's cgroup at 256Mi, below the limit of 712Mi")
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
		s.awaitLimit(mine, "320Mi")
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
	t.Run("an injected container is rescued by the ratio that it started with", func(t *testing.T) {
		s := s.in(t)
		pod := s.pod(s.deployment("meshed"), "meshed", "}, {name: proxy, image: proxy, resources: {requests: {memory: 64Mi}, limits: {memory: 256Mi}}")
		warning := warningOf(pod)
		warning.Container.Name = "proxy"
		s.send(warning)
		s.eventually(func(c *assert.CollectT) {
			assert.Equal(c, "500m 128Mi 256Mi, 0 80Mi 320Mi", sizesOf(s.podObject(c, pod)))
		})
	})

	t.Run("a pod-level limit that this cluster cannot raise is named", func(t *testing.T) {
		s := s.in(t)
		pod := s.pod(s.deployment("whole"), "whole", "}], resources: {limits: {memory: 256Mi}}, initContainers: [{name: first, image: app")
		s.send(warningOf(pod))
		s.eventually(func(c *assert.CollectT) {
			if s.podObject(c, pod).Spec.Resources.Limits.Memory().String() != "320Mi" {
				assert.Regexp(c, "pod-level resources, which Kubernetes resizes from 1.36", s.events(c, s.ns, "whole", "ResizeRefused"))
			}
		})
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
