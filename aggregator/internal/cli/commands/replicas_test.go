package commands

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// idleAdvice is for twelve roomy pods under an HPA, which would also take a lower request with a higher target.
const idleAdvice = `[{name: app, role: app, requests: {cpu: "1", memory: 300Mi}, limits: {cpu: "2", memory: 2Gi}, held: {hpa: {cpu: 900m}}}],
  replicas: {hpa: scaler, minReplicas: 2, currentMinReplicas: 12, reason: Idle.},
  withHPA: {containers: {app: {requests: {cpu: 100m}}}, targets: [{hpa: scaler, resource: cpu, utilization: 89, scalePoint: {cpu: 89m}, currentScalePoint: {cpu: 500m}}]}`

func idleHPA(metric string) string {
	return strings.Replace(hpa(metric), "minReplicas: 2", "minReplicas: 12", 1)
}

func (s *site) idle(pod string) *unstructured.Unstructured {
	return s.workload(fixture{advice: idleAdvice, spec: "replicas: 12,", pod: pod + " containers: [{name: app, image: app, " + roomy + "}]"})
}

func (s *site) minReplicas() string {
	return s.kubectl("get", "hpa/scaler", "-o=jsonpath={.spec.minReplicas}")
}

func TestIdleReplicasAreHeldUntilTheyAreAppliedAndUndoBringsThemBack(t *testing.T) {
	s := newSite(t)
	s.create(idleHPA(halfTheRequest))
	web := s.idle("")
	assert.Equal(t, map[string]sums{"replicas": {10_000, 3000 << 20}, "hpa": {CPUMillicores: 1800}}, s.totals().held())
	assert.Contains(t, s.ok("get"), "--with-replicas: 12 → 2")
	assert.Contains(t, s.ok("explain", "deploy/web", "--aggregator-url=http://127.0.0.1:1"), "The minimum of HPA scaler goes from 12 to 2. Idle.")
	assert.Regexp(t, `(?s)kind: Deployment.*---.*kind: HorizontalPodAutoscaler.*minReplicas: 2`, s.ok("apply", "deploy/web", "--with-replicas", "-o=patch"))
	assert.NotContains(t, s.ok("apply", "deploy/web", "--dry-run"), "replicas")

	assert.Regexp(t, `(?s)least replicas of HPA scaler +12 +→ +2.*With 2 pods: CPU frees 10 more.*targets stay for now`, s.ok("apply", "deploy/web", "--yes", "--with-replicas", "--with-hpa"))
	assert.Equal(t, []string{"app 1/2 300Mi/2Gi", "2", half}, []string{s.sizes(web), s.minReplicas(), s.target()})
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes", "--with-replicas"), "unchanged")

	// As if it had been cut short before the HPA's write.
	s.kubectl("patch", "hpa/scaler", "-p", `{"spec": {"minReplicas": 12}}`)
	s.ok("apply", "deploy/web", "--yes", "--with-replicas")
	s.kubectl("patch", "hpa/scaler", "-p", `{"spec": {"minReplicas": 4}}`)
	s.fails("someone has edited the least number of replicas of HPA scaler", "apply", "deploy/web", "--yes", "--undo")
	s.ok("apply", "deploy/web", "--yes", "--undo", "--force=edited")
	assert.Equal(t, []string{asItWas, "12"}, []string{s.sizes(web), s.minReplicas()})
}

func TestFewerPodsKeepTheRequestThatTheHPACounts(t *testing.T) {
	s := newSite(t)
	s.create(idleHPA(cpuTarget("type: AverageValue, averageValue: 500m")))
	web := s.workload(fixture{advice: strings.Replace(idleAdvice, `cpu: "1"`, "cpu: 60m", 1), spec: "replicas: 12,"})
	s.ok("apply", "deploy/web", "--yes", "--with-replicas")
	assert.Equal(t, []string{"app 1/2 300Mi/2Gi", "2"}, []string{s.sizes(web), s.minReplicas()})
}

func TestTheMinimumKeepsToBudgetsAndSpread(t *testing.T) {
	const spread = "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: %s}],"
	for _, test := range []struct{ pod, budget, want string }{
		{pod: fmt.Sprintf(spread, "kubernetes.io/hostname"), budget: "maxUnavailable: 1", want: "2"},
		{pod: fmt.Sprintf(spread, "topology.kubernetes.io/zone"), want: "3"},
		{pod: fmt.Sprintf(spread, "example.com/rack, minDomains: 5"), want: "5"},
		{pod: "affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: topology.kubernetes.io/zone}}]}},", want: "3"},
		{budget: "minAvailable: 6", want: "7"},
		{budget: "minAvailable: 80%", want: "5"},
		{budget: "minAvailable: 11", want: "12"},
	} {
		s := newSite(t)
		s.create(idleHPA(halfTheRequest))
		s.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: others}, spec: {minAvailable: 9, selector: {matchLabels: {app: other}}}}")
		if s.idle(test.pod); test.budget != "" {
			s.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: own}, spec: {" + test.budget + ", selector: {matchLabels: {app: web}}}}")
		}
		s.ok("apply", "deploy/web", "--yes", "--with-replicas")
		assert.Equal(t, test.want, s.minReplicas(), "%+v", test)
	}
}

func TestNoMinimumFallsWithoutTheRightsToCheckAndChangeIt(t *testing.T) {
	const rules = "[{apiGroups: [apps], resources: [deployments], verbs: [get, list, patch]}, {apiGroups: [autoscaling, policy], resources: [horizontalpodautoscalers%s], verbs: [get, list]}]"
	for budgets, says := range map[string]string{"": "the PodDisruptionBudgets cannot be read", ", poddisruptionbudgets": "HPA scaler cannot be patched"} {
		s := newSite(t)
		s.create(idleHPA(halfTheRequest))
		web := s.idle("")
		s.user(fmt.Sprintf(rules, budgets))
		r := s.snug("apply", "deploy/web", "--yes", "--with-replicas")
		assert.Contains(t, r.out+r.err, says)
		if assert.Equal(t, "12", s.minReplicas()); budgets != "" {
			s.untouched(web)
		}
	}
}

func TestKEDAsMinimumIsChangedInItsScaledObject(t *testing.T) {
	s := newSite(t)
	s.create(strings.Replace(idleHPA(halfTheRequest), "metadata: {", "metadata: {"+ownedBy(s.scaledObject()), 1))
	s.kubectl("patch", "scaledobject/web", "--type=merge", "-p", `{"spec": {"minReplicaCount": 12}}`)
	s.idle("")
	count := func() string { return s.kubectl("get", "scaledobject/web", "-o=jsonpath={.spec.minReplicaCount}") }
	s.ok("apply", "deploy/web", "--yes", "--with-replicas")
	assert.Equal(t, []string{"2", "12"}, []string{count(), s.minReplicas()})
	s.ok("apply", "deploy/web", "--yes", "--undo") // though KEDA has not passed it on
	assert.Equal(t, "12", count())
}

func TestTheMinimumIsWrittenIntoTheValueThatSetsIt(t *testing.T) {
	s := newSite(t)
	scaler := strings.Replace(hpa(halfTheRequest), "minReplicas: 2", "minReplicas: {{ .Values.scaling.minReplicas }}", 1)
	c := s.checkout(map[string]string{
		"chart/Chart.yaml":         "{apiVersion: v2, name: web, version: 1.0.0}\n",
		"chart/values.yaml":        "scaling:\n  minReplicas: 12 # for launch day\nresources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}}\n",
		"chart/templates/all.yaml": deployment("web", "resources: {{ toJson .Values.resources }} ") + "---\n" + scaler,
	})
	s.create(idleHPA(halfTheRequest))
	s.create(deployment("web", roomy))
	s.advise("web", idleAdvice)
	s.kubectl("annotate", "deploy/web", "meta.helm.sh/release-name=web")
	s.ok("apply", "deploy/web", "--with-replicas", "--to", c.dir)
	assert.Equal(t, "scaling:\n  minReplicas: 2 # for launch day\nresources: {requests: {cpu: 1, memory: 300Mi}, limits: {cpu: 2, memory: 2Gi}}\n", c.read("chart/values.yaml"))
	assert.Equal(t, "No file changed.\n", s.ok("apply", "deploy/web", "--with-replicas", "--to", c.dir))
	assert.Equal(t, "12", s.minReplicas())
}
