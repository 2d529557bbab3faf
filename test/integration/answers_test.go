package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

func TestWhatTheKubeletRefusesDoesNotBlockARescue(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=rescue")
	n := s.withAgent(node.Options{StaticCPUManager: true})
	deploy := func(s *site, name string, requests, limits unit.Resources) *node.Pod {
		pods, err := n.Deploy(t.Context(), node.Workload{Namespace: s.ns, Name: name, Containers: []node.Container{
			{Requests: requests, Limits: limits, Load: []string{"hold=20Mi", "await", "hold=160Mi"}},
		}})
		require.NoError(t, err)
		return pods[0]
	}
	rescued := func(s *site, pod *node.Pod) *corev1.ResourceRequirements {
		s.goOn(pod, "hold=20Mi")
		s.event(s.ns, pod.Name, "Resized", "memory limit 200Mi to")
		assert.Zero(t, pod.Status("app").RestartCount)
		assert.Greater(t, pod.Status("app").Resources.Limits.Memory().Value(), int64(240*unit.Mi))
		return pod.Status("app").Resources
	}

	t.Run("an Infeasible change of CPU is taken back", func(t *testing.T) {
		s := s.in(t)
		whole := unit.Resources{CPU: unit.Core, Memory: 200 * unit.Mi}
		pod := deploy(s, "pinned", whole, whole)
		_, err := s.Kubectl(t.Context(), "", "-n", s.ns, "patch", "pod", pod.Name, "--subresource=resize", "-p",
			`{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}}]}}`)
		require.NoError(t, err)
		s.event(s.ns, pod.Name, "ResizeInfeasible", "taken back")
		assert.Equal(t, "1", rescued(s, pod).Requests.Cpu().String())
	})

	t.Run("on a full node the limit rises alone", func(t *testing.T) {
		s := s.in(t)
		n.SetFull(true)
		defer n.SetFull(false)
		pod := deploy(s, "squeezed", unit.Resources{Memory: 100 * unit.Mi}, unit.Resources{Memory: 200 * unit.Mi})
		assert.Equal(t, "100Mi", rescued(s, pod).Requests.Memory().String())
		s.event(s.ns, pod.Name, "ResizeDeferred", "no room")
	})
}

func TestAQuotaOnCPUDoesNotFailARescue(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=auto")
	web := s.deployment("web")
	pod := s.pod(web, "web", "")
	s.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: NS, name: full}, spec: {hard: {requests.cpu: 500m}}}")
	_, err := s.Kubectl(t.Context(), "", "-n", s.ns, "patch", "quota/full", "--subresource=status", "-p",
		`{"status": {"hard": {"requests.cpu": "500m"}, "used": {"requests.cpu": "500m"}}}`)
	require.NoError(t, err)
	s.feed(unit.Resources{CPU: 900, Memory: 60 * unit.Mi}, web)
	s.advice("Deployment", "web", settled)
	s.send(warningOf(pod))
	s.event(s.ns, "web", "ResizeCapped", "ResourceQuota full")
	s.eventually(func(c *assert.CollectT) { assert.Regexp(c, `^500m \d+Mi [3-9]\d\dMi$`, sizesOf(s.podObject(c, pod))) })
}
