package commands

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGetSaysWhatRunsWithNoAdviceByCause(t *testing.T) {
	s := newSite(t)
	pod := func(name, metadata, cpu, node string) {
		s.create(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {%s name: %s}, spec: {nodeName: %q, containers: [{name: app, image: app, resources: {requests: {cpu: %s}}}]}}", metadata, name, node, cpu))
	}
	pod("bare", "", "100m", "a")
	assert.Contains(t, s.ok("get"), "No advice, of what running pods request: CPU 100m (100%)", "though there is no workload")

	web := s.workload(fixture{})
	set := s.create("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {" + ownedBy(web) + " name: web-1}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: app}]}}}}")
	pod("advised", ownedBy(set), "1", "a")
	pod("of-a-job", ownedBy(s.create("{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}")), "200m", "a")
	pod("pending", "", "9", "")
	pod("done", "", "9", "a")
	s.kubectl("patch", "pod/done", "--subresource=status", "-p", `{"status": {"phase": "Succeeded"}}`)
	pod("static", "annotations: {kubernetes.io/config.mirror: x},", "400m", "a")
	pod("new-group", "labels: {snug.dev/group: ci},", "800m", "a")
	s.workload(fixture{name: "left", advice: "none", annotations: "policy.snug.dev/ignore: 'true'"})
	s.workload(fixture{name: "idle", kind: "CronJob", advice: "none"})

	type report struct {
		Unadvised *struct {
			Amount, Of sums
			Causes     []struct {
				By     string
				Amount sums
			}
		}
	}
	got, byCause := decode[report](t, s.ok("get", "-o=json")).Unadvised, map[string]int64{}
	for _, c := range got.Causes {
		byCause[c.By] = c.Amount.CPUMillicores
	}
	assert.Equal(t, map[string]int64{"no-owner": 300, "static": 400, "not-yet": 800, "ignored": 2000}, byCause)
	assert.Equal(t, []int64{3500, 5500}, []int64{got.Amount.CPUMillicores, got.Of.CPUMillicores})
	assert.Regexp(t, `bare pods and one-off Jobs +300m +0 +the pod label snug.dev/group`, s.ok("get"))
	assert.Nil(t, decode[report](t, s.ok("get", "deploy", "-o=json")).Unadvised, "a selection is not the whole")

	s.user("[{apiGroups: [apps], resources: [deployments], verbs: [get, list]}]")
	assert.Contains(t, s.ok("get"), "Bare pods and Jobs are not counted: pods is forbidden")
}

func TestAChangeGoesToTheDeploymentThatHoldsTheTemplate(t *testing.T) {
	for runner, create := range map[string]func(*site){
		"deployment/web-primary": func(s *site) {
			s.installKind("Canary", "flagger.app", "v1beta1")
			s.workload(fixture{name: "web-primary", metadata: "ownerReferences: [{apiVersion: flagger.app/v1beta1, kind: Canary, name: web, uid: x, controller: true}],"})
		},
		"rollout/canary": func(s *site) {
			s.installKind("Rollout", "argoproj.io", "v1alpha1")
			s.create("{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: canary}, spec: {replicas: 2, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
			s.create(`{apiVersion: analysis.crane.io/v1alpha1, kind: Recommendation,
  metadata: {name: canary, annotations: {snug.dev/recommendation: '{"version": 1, "containers": [{"name": "app", "requests": {"cpu": "250m", "memory": "300Mi"}}]}'}},
  spec: {type: Resource, targetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: canary}}}`)
		},
	} {
		s := newSite(t)
		web := s.workload(fixture{spec: "replicas: 0,", advice: "none"})
		create(s)
		assert.Regexp(t, `(?s)\n`+runner+` +2 +app +1 → 250m.*template in deployment/web\n.*Total of 1 workload`, s.ok("get"))
		for _, selection := range []string{"--all", "deploy/web"} {
			assert.Contains(t, s.ok("apply", selection, "--yes"), "deployment/web patched")
			assert.Equal(t, resized, s.sizes(web), runner)
			s.ok("apply", selection, "--yes", "--undo")
			assert.Equal(t, asItWas, s.sizes(web), runner)
		}
	}
}
