package commands

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/service/resizing"
	"github.com/snug-dev/snug/test/cluster"
)

const installed = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: snug-aggregator, labels: {app.kubernetes.io/name: snug}},
  spec: {selector: {matchLabels: {app: snug}}, template: {metadata: {labels: {app: snug}},
    spec: {containers: [{name: aggregator, image: snug, args: [--policy-configmap=policy, --set, resize-max-ratio=2]}]}}}}`

// ownSite has a cluster to itself, with one node, and snug installed in its namespace but not running.
func ownSite(t *testing.T) *site {
	c := cluster.New(t)
	s := &site{Cluster: c, t: t, namespace: c.Namespace(t), kubeconfig: c.Kubeconfig}
	s.create(installed)
	s.create(`{apiVersion: v1, kind: Node, metadata: {name: node}, status: {nodeInfo: {kubeletVersion: v1.34.0}, allocatable: {cpu: 64, memory: 64Gi}}}`)
	return s
}

// stateful makes a StatefulSet with its pods, which are numbered from 0.
func (s *site) stateful(f fixture, pods int) {
	s.t.Helper()
	f.kind = "StatefulSet"
	set := s.workload(f)
	for i := range pods {
		s.create(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {%s name: %s-%d}, spec: {nodeName: node, containers: [{name: app, image: app, %s}]}}",
			ownedBy(set), f.name, i, roomy))
	}
}

func (s *site) resize(manager, pod, resources string) {
	s.t.Helper()
	s.kubectl("patch", "pod", pod, "--subresource=resize", "--field-manager="+manager, "-p", "spec: {containers: [{name: app, resources: "+resources+"}]}")
}

func (s *site) podSizes(pod string) string {
	return s.kubectl("get", "pod", pod, "-o=jsonpath={.spec.containers[0].resources.requests.cpu} {.spec..requests.memory}/{.spec..limits.memory}")
}

func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestPreview(t *testing.T) {
	s := ownSite(t)
	const hungry = "[{name: app, requests: {memory: 9Gi}, limits: {memory: 9Gi}}]"
	s.stateful(fixture{name: "web"}, 3)
	s.stateful(fixture{name: "young", advice: "[{name: app, provisional: true, requests: {cpu: 250m}}]", provisional: true}, 1)
	s.stateful(fixture{name: "ignored", annotations: "policy.snug.dev/ignore: 'true',"}, 1)
	s.stateful(fixture{name: "hungry", advice: hungry}, 1)
	s.resize("kubectl", "web-2", "{requests: {cpu: 1500m}}")

	table := squeezed(s.ok("preview"))
	for _, want := range []string{
		"statefulset/web advise 2 app 1 → 250m 1Gi → 300Mi 2 2Gi acting", "statefulset/web advise new app 1 → 250m 1Gi → 300Mi 2 2Gi acting",
		"statefulset/web advise 1 app 1500m 1Gi 2 2Gi standing back", "statefulset/web: The pod was resized by kubectl",
		"statefulset/young advise 1 app 1 1Gi 2 2Gi waiting", "statefulset/ignored: left alone, because its policy has ignore.",
		"statefulset/hungry advise 1 app 1 1Gi → 4Gi 2 2Gi → 4Gi", "resize-max-ratio (2)", "deployment/snug-aggregator: no advice: it is new", "would resize 3 of 6 running pods",
	} {
		assert.Contains(t, table, want)
	}
	assert.Equal(t, "1 1Gi/2Gi", s.podSizes("web-0"), "it changes nothing")

	s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: policy}, data: {mem-max: 3Gi}}`)
	assert.Contains(t, squeezed(s.ok("preview", "pod/hungry-0", "-o=wide")), "hungry-0 app 1 1Gi → 3Gi")

	s.stateful(fixture{name: "pair", advice: "[{name: app, requests: {cpu: 1800m}}]"}, 2)
	s.create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {cpu: 10}}}`)
	s.kubectl("patch", "quota", "team", "--subresource=status", "-p", "status: {hard: {cpu: 10}, used: {cpu: 7}}")
	pods := decode[resizing.Preview](t, s.ok("preview", "sts/pair", "-o=json")).Items[0].Pods
	assert.Equal(t, []bool{true, false}, []bool{pods[0].Changed, pods[1].Changed}, "the quota has room for one raise")
	assert.Contains(t, pods[1].Obstacles[0].Message, "ResourceQuota team")

	s.user(`[{apiGroups: ["", apps, batch], resources: [pods, deployments, statefulsets, replicasets, jobs], verbs: [get, list]}]`)
	r := s.snug("preview", "sts/web")
	assert.Contains(t, squeezed(r.out), "2 app 1 → 250m")
	assert.Regexp(t, "you may not read .*ResourceQuotas.*nodes.*the cluster's policy", r.err)
}

func TestPauseRestoreAndResumeNeedNoAggregator(t *testing.T) {
	s := ownSite(t)
	const lowered, raised = "{requests: {cpu: 250m, memory: 300Mi}}", "{requests: {memory: 1536Mi}, limits: {memory: 3Gi}}"
	s.stateful(fixture{name: "web", advice: "[{name: app, requests: {cpu: 250m, memory: 300Mi}, limits: {memory: 2Gi}}]"}, 4)
	s.stateful(fixture{name: "killed", advice: "[{name: app, requests: {memory: 1536Mi}, limits: {memory: 3Gi}, lastOOM: {time: '2026-01-01T00:00:00Z', cause: limit, floor: 1536Mi}}]"}, 1)
	s.resize("snug", "web-0", lowered)
	s.resize("snug", "web-1", raised) // after a warning, which no advice shows
	s.resize("kubectl", "web-2", lowered)
	s.resize("snug", "killed-0", raised)

	s.fails("A pause covers the whole cluster", "pause", "-n", "default")
	assert.Contains(t, s.ok("resume"), "is not paused")
	assert.Contains(t, s.ok("pause", "--namespace="), "snug is paused")
	assert.Equal(t, "false", s.kubectl("get", "configmap", "snug-pause", "-o=jsonpath={.data.restore}"))
	assert.Equal(t, "250m 300Mi/2Gi", s.podSizes("web-0"))
	for _, command := range [][]string{{"get"}, {"explain", "sts/web"}, {"preview"}, {"status"}} {
		assert.Regexp(t, `snug is paused for the whole cluster by \S+ since 20`, s.snug(command...).err, command)
	}

	out := squeezed(s.ok("pause", "--restore"))
	assert.Regexp(t, "1 of 3 pods that snug had sized.* killed-0 kept .*its rescue.* web-1 kept .*its rescue", out)
	for pod, want := range map[string]string{"web-0": "1 1Gi/2Gi", "web-1": "1 1536Mi/3Gi", "web-2": "250m 300Mi/2Gi", "killed-0": "1 1536Mi/3Gi"} {
		assert.Equal(t, want, s.podSizes(pod), pod)
	}

	t.Run("a pod is restored only once its kubelet says so", func(t *testing.T) {
		enforce := func(requests, conditions string) {
			s.kubectl("patch", "pod", "web-3", "--subresource=status", "--type=merge", "-p",
				"status: {conditions: ["+conditions+"], containerStatuses: [{name: app, resources: {requests: "+requests+"}}]}")
		}
		s.resize("snug", "web-3", lowered)
		enforce("{cpu: 250m, memory: 300Mi}", "{type: PodResizePending, status: 'True', reason: Deferred, message: no room}")
		r := s.snug("pause", "--restore", "--timeout=0")
		assert.Equal(t, 1, r.code)
		assert.Contains(t, squeezed(r.out), "web-3 not restored its kubelet says Deferred: no room")
		enforce("{cpu: 1, memory: 1Gi}", "")
		assert.Equal(t, 2, decode[resizing.Restoration](t, s.ok("pause", "--restore", "-o=json")).Count(resizing.Restored))
	})

	t.Run("a refusal is told", func(t *testing.T) {
		s.resize("snug", "web-0", lowered)
		s.create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {cpu: 4}}}`)
		s.kubectl("patch", "quota", "team", "--subresource=status", "-p", "status: {hard: {cpu: 4}, used: {cpu: 4}}")
		require.NoError(t, cluster.Await(t.Context(), func(ctx context.Context) error {
			if _, err := s.Kubectl(ctx, "", "run", "probe", "-n", s.namespace, "--image=app", "--dry-run=server"); err == nil {
				return errors.New("admission does not know the quota yet")
			}
			return nil
		}))
		r := s.snug("pause", "--restore", "--timeout=0")
		assert.Equal(t, 1, r.code)
		assert.Regexp(t, "web-0 not restored .*(quota|Quota)", squeezed(r.out))
		assert.Equal(t, "250m 1Gi/2Gi", s.podSizes("web-0"), "the memory goes back all the same")
	})

	assert.Contains(t, s.ok("resume"), "snug goes on")
	assert.NotContains(t, s.snug("get").err, "paused")
}
