package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

func (s *site) setPause(restore bool) {
	s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: HOME, name: snug-pause}, data: {restore: '%t'}}", restore)
}

func TestThePauseStopsEverythingAndRestores(t *testing.T) {
	s := autoSite(t, "--webhook")
	web, advised := s.advised("web", modest)
	hungry := s.deployment("hungry")
	resized, warned, rescued := s.pod(web, "resized", ""), s.pod(s.deployment("warned"), "warned", ""), s.pod(hungry, "rescued", "")
	s.reaches(advised, resized)
	s.send(killOf(rescued, 256*unit.Mi, time.Now()))
	s.awaitLimit(rescued, "712Mi")
	s.withWebhook("--set=mode=auto", "--resize")
	s.admits(advised, web, nil)
	admitted := s.pod(web, "admitted", "")
	s.state("web", annotation.Acting, "")

	require.NoError(t, s.aggregator.Stop())
	s.setPause(false)
	s.admits(asCreated, web, nil)
	s.start()
	s.state("web", annotation.Waiting, "paused")
	s.send(warningOf(warned))
	s.event(s.ns, "warned", "MemoryNearLimit", "")

	// No report is needed for this.
	s.setPause(true)
	s.eventually(func(c *assert.CollectT) { s.have(c, asCreated, admitted, warned, resized) })
	s.event(s.ns, "rescued", "ResizeNotRestored", "needs the memory of its rescue")
	assert.Equal(t, "712Mi", s.limit(t, rescued))
	assert.Equal(t, int64(1), s.podObject(t, warned).Generation, "a paused snug does not even rescue")

	s.kubectl("delete", "configmap", "snug-pause", "-n", s.home)
	s.admits(advised, web, nil)
}

func TestAWorkloadThatLeavesAutoIsRestored(t *testing.T) {
	s := autoSite(t)
	for i, setting := range [][2]string{{"mode", "advise"}, {"mode", "rescue"}, {"ignore", "true"}} {
		name := fmt.Sprint("web-", i)
		web, advised := s.advised(name, modest)
		pod := s.pod(web, name, "")
		s.reaches(advised, pod)
		if i == 0 {
			require.NoError(t, s.aggregator.Stop())
		}
		if s.annotate("Deployment", name, "policy.snug.dev/"+setting[0], setting[1]); i == 0 {
			s.start()
		}
		s.eventually(func(c *assert.CollectT) { s.have(c, asCreated, pod) })
	}

	t.Run("as far as its node allows", func(t *testing.T) {
		s := s.in(t)
		s = s.on(s.node("full", ""))
		web, advised := s.advised("web", modest)
		pod := s.pod(web, "squeezed", "")
		s.reaches(advised, pod)
		s.apply("{apiVersion: v1, kind: Pod, metadata: {namespace: NS, name: large}, spec: {nodeName: %s, containers: [{name: a, image: a, resources: {requests: {cpu: 7700m}}}]}}", s.nodeName)
		s.annotate("Deployment", "web", "policy.snug.dev/mode", "advise")
		s.event(s.ns, "squeezed", "ResizeNotRestored", "has no more room")
		s.reaches("300m 128Mi 256Mi", pod)
		s.deletePod(t, "large")
		s.reaches(asCreated, pod)
	})
	t.Run("to its own template during a rollout", func(t *testing.T) {
		s := s.in(t)
		web, advised := s.advised("rolling", modest)
		pod := s.pod(web, "old", "")
		s.reaches(advised, pod)
		s.kubectl("patch", "deploy/rolling", "--subresource=status", "-p", `{"status": {"replicas": 2, "updatedReplicas": 1}}`)
		s.kubectl("set", "resources", "deploy/rolling", "--requests=cpu=10m")
		s.annotate("Deployment", "rolling", "policy.snug.dev/mode", "advise")
		s.eventually(func(c *assert.CollectT) { s.have(c, asCreated, pod) })
	})
}

func TestBothRoutesGiveTheSameSize(t *testing.T) {
	s := autoSite(t, "--webhook")
	closed := time.Now().UTC().AddDate(0, 0, 3).Weekday().String()
	s.apply("{apiVersion: v1, kind: LimitRange, metadata: {namespace: NS, name: floor}, spec: {limits: [{type: Container, min: {cpu: 200m}}]}}")
	s.apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: NS, name: scaled},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}, maxReplicas: 9}}`)
	pods, want := map[string]*report.Pod{}, map[string]string{}
	for _, name := range []string{"plain", "scaled", "closed"} {
		web, _ := s.advised(name, modest)
		memory := s.advice("Deployment", name, settled).Requests.Memory
		pods[name], want[name] = s.pod(web, name, ""), fmt.Sprint("200m ", memory, " 256Mi")
		if name == "scaled" {
			want[name] = fmt.Sprint("500m ", memory, " 256Mi")
		}
	}
	s.annotate("Deployment", "closed", "policy.snug.dev/decrease-window", closed)
	s.state("closed", annotation.Waiting, "decrease-window")
	want["closed"] = asCreated
	s.withWebhook("--set=mode=auto", "--resize")
	for name, pod := range pods {
		s.admits(want[name], pod, nil)
		s.reaches(want[name], pod)
	}
	s.keeps(asCreated, pods["closed"])
	s.send(warningOf(pods["closed"]))
	s.awaitLimit(pods["closed"], "320Mi")

	t.Run("where the webhook does not act, nothing is lowered on autoscaled nodes", func(t *testing.T) {
		s := s.in(t)
		s = s.on(s.node("autoscaled", "karpenter.sh/nodepool: default"))
		system := *s
		system.ns = "kube-system"
		t.Cleanup(func() {
			_, _ = s.Kubectl(context.Background(), "", "-n", system.ns, "delete", "deploy/dns", "rs/dns-1", "pod/dns", "--force")
		})
		dns, _ := system.advised("dns", modest)
		pod := system.pod(dns, "dns", "")
		system.reportNow(nil, pod)
		system.state("dns", annotation.Waiting, "autoscaler")
		s.drain()
		system.have(t, asCreated, pod)
	})
}

func TestARaiseThatTheKubeletDefersHoldsNoRoom(t *testing.T) {
	s := autoSite(t)
	web, advised := s.advised("web", underProvisioned)
	pod := s.pod(web, "deferred", "")
	s.reaches(advised, pod)
	s.apply("{apiVersion: v1, kind: Pod, metadata: {namespace: NS, name: large}, spec: {nodeName: %s, containers: [{name: a, image: a, resources: {requests: {cpu: 7400m}}}]}}", s.nodeName)
	s.setStatus(pod, `{conditions: [{type: PodResizePending, status: "True", reason: Deferred, message: no room}],
  containerStatuses: [{name: app, resources: {requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}}]}`)
	s.eventually(func(c *assert.CollectT) { assert.Regexp(c, "^600m ", sizesOf(s.podObject(c, pod))) })
}
