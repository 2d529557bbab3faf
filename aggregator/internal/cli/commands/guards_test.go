package commands

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

func TestARequestThatAnHPAScalesOnHolds(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{})
	s.create("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: auto}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
	assert.Contains(t, s.ok("get"), "HPA auto scales on cpu")
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "app keeps its cpu request of 1, not 250m: HPA auto scales at 80%")
	assert.Equal(t, "app 1/2 300Mi/600Mi", s.sizes(web))
}

func TestALimitRangesDefaultLimitIsRaisedWithTheRequest(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, default: {cpu: 200m}, defaultRequest: {cpu: 100m}}]}}")
	web := s.workload(fixture{pod: "containers: [{name: app, image: app}]", advice: "[{name: app, requests: {cpu: 500m}}]"})
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "LimitRange small defaults it to 200m")
	assert.Equal(t, "app 500m/1 0/0", s.sizes(web))
	s.admits(web)
}

func TestALimitRangesMaximumClampsTheRatio(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: LimitRange, metadata: {name: cap}, spec: {limits: [{type: Container, max: {memory: 3Gi}}]}}")
	web := s.workload(fixture{advice: "[{name: app, requests: {memory: 2Gi}}]"})
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "limit of 3Gi, not 4Gi: LimitRange cap")
	assert.Equal(t, "app 1/2 2Gi/3Gi", s.sizes(web))
	s.admits(web)
}

func TestRolloutsOfABatchShareAQuota(t *testing.T) {
	s := newSite(t)
	controllers, err := s.StartControllerManager("resourcequota")
	require.NoError(t, err)
	t.Cleanup(controllers.Kill)
	const advice = "[{name: app, requests: {memory: 2Gi}}]"
	a, b := s.workload(fixture{name: "a", advice: advice}), s.workload(fixture{name: "b", advice: advice})
	for i := range 4 {
		s.create(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: pod-%d}, spec: {containers: [{name: app, image: app, %s}]}}", i, roomy))
	}
	// Either rollout peaks at 7Gi alone, and both would settle at 8Gi.
	s.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.memory: 9Gi}}}")
	require.NoError(t, cluster.Await(t.Context(), func(ctx context.Context) error {
		quota, err := s.Client.CoreV1().ResourceQuotas(s.namespace).Get(ctx, "team", metav1.GetOptions{})
		if used := quota.Status.Used["requests.memory"]; err == nil && used.String() != "4Gi" {
			return fmt.Errorf("%v is used", &used)
		}
		return err
	}))

	s.ok("apply", "deploy/b", "--dry-run")
	s.fails("deployment/b refused: ResourceQuota team allows requests.memory 9Gi, and the rollout would bring it from 7Gi to 10Gi", "apply", "--all", "--yes", "--force")
	assert.Equal(t, "app 1/2 2Gi/4Gi", s.sizes(a))
	s.untouched(b)
}

func TestAdviceBeyondPodLevelResourcesIsRefusedAndTheBatchGoesOn(t *testing.T) {
	s := newSite(t)
	const labels = "labels: {team: shop},"
	bounded := s.workload(fixture{
		name: "bounded", metadata: labels, pod: "resources: {requests: {memory: 1Gi}}, containers: [{name: a, image: app}, {name: b, image: app}]",
		advice: "[{name: a, requests: {memory: 700Mi}}, {name: b, requests: {memory: 500Mi}}]",
	})
	web, other := s.workload(fixture{metadata: labels}), s.workload(fixture{name: "other"})
	s.workload(fixture{name: "new", metadata: labels, advice: "none"})

	r := s.snug("apply", "-l", "team=shop", "--yes")
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.err, "deployment/bounded refused: the containers' memory requests would add up to 1200Mi, above the pod-level request of 1Gi")
	assert.Contains(t, r.err, "Skipped 1 workload with no advice")
	assert.Equal(t, resized, s.sizes(web))
	s.untouched(bounded)
	s.untouched(other)
}

func TestAFixedHeapKeepsItsMemoryLimit(t *testing.T) {
	s := newSite(t)
	for name, setting := range map[string]string{
		"jvm":      "env: [{name: JAVA_TOOL_OPTIONS, value: '-XX:MaxRAMPercentage=75'}]",
		"flag":     "command: [java, -Xmx4g]",
		"go":       "env: [{name: GOMEMLIMIT, value: 4GiB}]",
		"downward": "env: [{name: HEAP, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]",
	} {
		object := s.workload(fixture{
			name: name, advice: "[{name: app, requests: {memory: 1536Mi}}]",
			pod: "containers: [{name: app, image: app, resources: {requests: {memory: 4Gi}, limits: {memory: 5Gi}}, " + setting + "}]",
		})
		assert.Contains(t, s.ok("apply", "deploy/"+name, "--yes"), "keeps its memory limit of 5Gi")
		assert.Equal(t, "app 0/0 1536Mi/5Gi", s.sizes(object))
	}
}

func TestAReconcilersWorkloadIsRefusedUnlessForced(t *testing.T) {
	for manager, f := range map[string]fixture{
		"Argo CD application shop": {annotations: "argocd.argoproj.io/tracking-id: 'shop:apps/Deployment:shop/web',"},
		"Flux Kustomization apps":  {metadata: "labels: {kustomize.toolkit.fluxcd.io/name: apps},"},
		"Flux HelmRelease shop":    {metadata: "labels: {helm.toolkit.fluxcd.io/name: shop},"},

		"Argo CD": {metadata: "labels: {app.kubernetes.io/instance: shop},"},
	} {
		s := newSite(t)
		web := s.workload(f)
		if manager == "Argo CD" {
			s.ok("apply", "deploy/web", "--dry-run") // the label alone is any chart's
			s.kubectl("label", "deploy/web", "synced=yes", "--field-manager=argocd-controller")
		}
		s.fails(manager+" manages it and would revert the change; in a checkout of its source, run `snug apply deployment/web -n "+s.namespace+" --to .`", "apply", "deploy/web", "--yes")
		assert.Contains(t, s.ok("apply", "deploy/web", "-o", "patch"), "cpu: 250m")
		s.untouched(web)
		s.ok("apply", "deploy/web", "--yes", "--force")
		assert.Equal(t, resized, s.sizes(web))
	}
}

func TestProvisionalAdviceOnlyRaisesUnlessForced(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{provisional: true, advice: "[{name: app, requests: {cpu: 250m, memory: 2Gi}}]"})
	s.fails("provisional and would lower app's cpu request from 1 to 250m", "apply", "deploy/web", "--yes")
	s.untouched(web)
	s.ok("apply", "deploy/web", "--yes", "--raise-only")
	assert.Equal(t, "app 1/2 2Gi/4Gi", s.sizes(web))
	s.ok("apply", "deploy/web", "--yes", "--force")
	assert.Equal(t, "app 250m/500m 2Gi/4Gi", s.sizes(web))
}

func TestPodsThatNoNodeCouldHoldAreRefusedUnlessForced(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: Node, metadata: {name: small, labels: {pool: small}}, status: {allocatable: {cpu: 2, memory: 4Gi}}}")
	s.create("{apiVersion: v1, kind: Node, metadata: {name: big}, spec: {unschedulable: true}, status: {allocatable: {cpu: 8, memory: 32Gi}}}")
	db, web := s.workload(fixture{name: "db", advice: "[{name: app, requests: {memory: 6Gi}}]"}), s.workload(fixture{})
	assert.Regexp(t, "memory 6Gi of the .*; 1 of 2 nodes are cordoned", s.snug("apply", "deploy/db", "--yes").err)
	s.fails("2 of 2 nodes fail its node selector", "apply", "deploy/web", "--yes", "--node-selector", "pool=smal")
	s.untouched(db)
	s.untouched(web)
	s.ok("apply", "deploy/db", "--yes", "--force")
	assert.Equal(t, "app 1/2 6Gi/12Gi", s.sizes(db))
}

func TestANodeMustAlsoHoldItsDaemonSetsAndThePodsOverhead(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: Node, metadata: {name: tight, labels: {pool: tight}}, status: {allocatable: {cpu: 64, memory: 100Gi}}}")
	require.NoError(t, s.Apply(t.Context(), "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm, overhead: {podFixed: {memory: 30Gi}}}"))
	const pod = "nodeSelector: {pool: tight}, containers: [{name: app, image: app, resources: {requests: {memory: 30Gi}}}]"
	const advice = "[{name: app, requests: {memory: 75Gi}}]"
	s.workload(fixture{pod: pod, advice: advice})
	s.workload(fixture{name: "vm", pod: "runtimeClassName: vm, " + pod, advice: advice})
	s.ok("apply", "deploy/web", "--dry-run")
	s.fails("no node could hold a pod", "apply", "deploy/vm", "--dry-run")
	s.workload(fixture{kind: "DaemonSet", pod: pod})
	s.fails("beside DaemonSets", "apply", "deploy/web", "--dry-run")
}

func TestApplyActsWithTheUsersOwnRights(t *testing.T) {
	s := newSite(t)
	web, api := s.workload(fixture{}), s.workload(fixture{name: "api"})
	s.user("[{apiGroups: [apps], resources: [deployments], verbs: [get, list]}, {apiGroups: [apps], resources: [deployments], resourceNames: [web], verbs: [patch]}]")
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "not checked against LimitRanges, HPAs, ResourceQuotas, nodes")
	assert.Equal(t, resized, s.sizes(web))
	s.fails("forbidden", "apply", "deploy/api", "--dry-run=server")
	s.fails("forbidden", "apply", "deploy/api", "--yes")
	s.untouched(api)
}
