package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// These tests have the real scheduler, and the real controllers of workloads and quotas.

var underProvisioned = unit.Resources{CPU: 900, Memory: modest.Memory}

// pool makes a node that only the pods of this name's pool use.
func (s *site) pool(name, cpu, memory string) *site {
	s.apply(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {pool: %[1]s}},
  status: {nodeInfo: {kubeletVersion: v1.34.0}, allocatable: {cpu: %s, memory: %s, pods: 200}}}`, name, cpu, memory)
	return s.on(name)
}

// deploy makes a workload like one of create's, on the site's node, and returns a pod once its controller has made one.
func (s *site) deploy(kind, name, mode, resources string) *report.Pod {
	s.t.Helper()
	s.apply(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: NS, name: %s, annotations: {policy.snug.dev/mode: %s}},
  spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
    spec: {nodeSelector: {pool: %[4]s}, terminationGracePeriodSeconds: 0, containers: [{name: app, image: app, resources: %s}]}}}}`, kind, name, mode, s.nodeName, resources)
	return s.scheduled(name, 1)[0]
}

const usual = "{requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}"

// scheduled waits until a workload has so many pods, all on nodes.
func (s *site) scheduled(name string, count int) (pods []*report.Pod) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		list, err := s.Client.CoreV1().Pods(s.ns).List(s.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, pod := range list.Items {
			s.carryOutOnce(&pod)
		}
		list.Items = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Labels["app"] != name })
		require.Equal(c, count, len(list.Items))
		pods = nil
		for _, pod := range list.Items {
			require.NotEmpty(c, pod.Spec.NodeName, "%s is pending at %s", pod.Name, sizesOf(&pod))
			owner := pod.OwnerReferences[0]
			pods = append(pods, &report.Pod{Namespace: s.ns, Name: pod.Name, Owner: &report.Owner{ApiVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}})
		}
	})
	return pods
}

// carryOutOnce stands in for the kubelet, from whose status a quota learns that a pod has shrunk.
func (s *site) carryOutOnce(pod *corev1.Pod) {
	asked, statuses := &pod.Spec.Containers[0].Resources, pod.Status.ContainerStatuses
	if pod.Spec.NodeName != "" && (len(statuses) == 0 || statuses[0].Resources.String() != asked.String()) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Resources: asked}}
		_, _ = s.Client.CoreV1().Pods(s.ns).UpdateStatus(s.t.Context(), pod, metav1.UpdateOptions{}) // the next look tries again
	}
}

func (s *site) scale(name string, replicas int) []*report.Pod {
	s.t.Helper()
	s.kubectl("scale", "deploy/"+name, fmt.Sprint("--replicas=", replicas))
	return s.scheduled(name, replicas)
}

// raise gives a Deployment advice for more CPU, and waits until the webhook follows it.
func (s *site) raise(name string, pod *report.Pod) (size string) {
	s.t.Helper()
	s.feed(underProvisioned, pod)
	a := s.advice("Deployment", name, settled)
	require.Equal(s.t, unit.Millicores(900), a.Requests.CPU)
	size = fmt.Sprint(a.Requests.CPU.Quantity(), a.Requests.Memory, a.Limits.Memory)
	s.admits(size, pod, s.inPool)
	return size
}

func (s *site) inPool(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": s.nodeName} }

func (s *site) quota(cpu string) {
	s.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: NS, name: team}, spec: {hard: {requests.cpu: %s}}}", cpu)
	s.kubectl("wait", "quota/team", `--for=jsonpath={.status.used.requests\.cpu}`, "--timeout="+cluster.Patience.String())
}

func TestNoPodFailsToStartThatWouldHaveRunWithoutSnug(t *testing.T) {
	c := cluster.New(t)
	_, err := c.StartScheduler()
	require.NoError(t, err)
	_, err = c.StartControllerManager("deployment", "replicaset", "daemonset", "resourcequota")
	require.NoError(t, err)
	s := prepareSite(t, c, nil, "--resize", "--webhook", "--set=cpu-max=900m")
	s.start()
	s.withWebhook("--resize")
	s.kubectl("patch", "mutatingwebhookconfiguration", "snug-webhook-"+s.home, "--type=json", "-p", `[{"op": "remove", "path": "/webhooks/0/namespaceSelector"}]`)
	run := func(name string, test func(*site)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := s.in(t)
			s.ns = c.Namespace(t)
			test(s)
		})
	}

	run("a killed pod's replacement leaves room for DaemonSets", func(s *site) {
		s = s.pool("only", "8", "7800Mi")
		s.deploy("DaemonSet", "logs", "advise", "{requests: {memory: 600Mi}}")
		pod := s.deploy("Deployment", "db", "rescue", "{limits: {cpu: 1, memory: 6Gi}}")
		kill := killOf(pod, 6*unit.Gi, time.Now())
		kill.GetKill().RequestBytes = int64(6 * unit.Gi)
		s.send(kill)
		s.awaitLimit(pod, "7200Mi")
		s.admits("1 7200Mi 7200Mi", pod, func(p *corev1.Pod) { p.Spec = s.deploymentSpec("db") })
		s.deletePod(s.t, pod.GetName())
		s.have(s.t, "1 7200Mi 7200Mi", s.scheduled("db", 1)...)
		s.event(s.ns, "db", "ResizeCapped", "beside its DaemonSets")
	})
	run("a DaemonSet's pod gets the room that its node has", func(s *site) {
		s = s.pool("crowded", "8", "3400Mi")
		s.deploy("Deployment", "db", "advise", "{requests: {memory: 3000Mi}}")
		pod := s.deploy("DaemonSet", "logs", "auto", "{requests: {cpu: 100m, memory: 100Mi}}")
		s.feed(unit.Resources{CPU: 100, Memory: 600 * unit.Mi}, pod)
		s.advice("DaemonSet", "logs", settled)
		memory := func(t require.TestingT) string {
			return new(s.resources(t, pod).Requests[corev1.ResourceMemory]).String()
		}
		s.eventually(func(c *assert.CollectT) {
			s.reportNow(nil, pod)
			assert.Equal(c, "400Mi", memory(c))
		})
		s.event(s.ns, pod.GetName(), "ResizeCapped", "Raise it in the template")
		s.deletePod(s.t, pod.GetName())
		pod = s.scheduled("logs", 1)[0]
		assert.Equal(s.t, "400Mi", memory(s.t))
	})
	run("all replicas start that fit the quota at the template's size", func(s *site) {
		s = s.pool("roomy", "200", "100Gi")
		s.quota("20")
		raised := s.raise("web", s.deploy("Deployment", "web", "auto", usual))
		s.reaches(raised, s.scale("web", 8)...)
		for _, replicas := range []int{16, 32, 40} {
			s.scale("web", replicas)
		}
		s.state("web", annotation.StandingBack, "ResourceQuota team")
	})
	run("raises leave room in a shared quota, and give way when that is not enough", func(s *site) {
		s = s.pool("shared", "200", "100Gi")
		s.quota("5")
		s.deploy("Deployment", "api", "advise", usual)
		first := s.deploy("Deployment", "web", "auto", usual)
		s.reaches(s.raise("web", first), first)
		pods := s.scale("web", 6)
		s.eventually(func(c *assert.CollectT) { // a quota is counted a moment late, so not every pod need be capped
			s.reportNow(nil, pods...)
			var events []corev1.Event
			for _, pod := range pods {
				events = append(events, s.events(c, s.ns, pod.GetName(), "ResizeCapped")...)
			}
			assert.Contains(c, fmt.Sprint(events), "leave room for other pods in ResourceQuota team")
		})
		s.scale("api", 4)
		s.event(s.ns, "web", "ResizeGaveWay", "ResourceQuota team refused a pod")
	})
	run("a larger pod that finds no node goes back, and so do raises that keep another's pod out", func(s *site) {
		s = s.pool("tight", "2", "8Gi")
		first := s.deploy("Deployment", "web", "auto", usual)
		raised := s.raise("web", first)
		s.reaches(raised, first)
		s.deploy("Deployment", "api", "advise", usual)
		s.scale("web", 2)
		s.event(s.ns, "web", "ResizeGaveWay", "found no node")
		s.have(s.t, raised, first)
		s.scale("api", 2)
		s.event(s.ns, first.GetName(), "ResizeGaveWay", "no room on node tight")
	})
}
