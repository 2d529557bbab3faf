package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// jointAdvice is for the roomy Deployment under an HPA at 50%.
const jointAdvice = `[{name: app, role: app, requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "2", memory: 2Gi}, held: {hpa: {cpu: 500m}}}], withHPA: {reason: As before.,
  containers: {app: {requests: {cpu: 556m}, limits: {cpu: 1112m}}},
  targets: [{hpa: scaler, resource: cpu, utilization: 89, scalePoint: {cpu: 500m}, currentScalePoint: {cpu: 500m}}]}`

const (
	lowered       = "app 556m/1112m 1Gi/2Gi"
	half          = `{"averageUtilization":50,"type":"Utilization"}`
	raised        = `{"averageUtilization":89,"type":"Utilization"}`
	asValue       = `{"averageValue":"500m","type":"AverageValue"}`
	anotherMetric = "{type: Pods, pods: {metric: {name: rps}, target: {type: AverageValue, averageValue: 10}}}"
)

func newScaledSite(t *testing.T) (*site, *unstructured.Unstructured) {
	s := newSite(t)
	s.create(hpa(halfTheRequest + ", " + anotherMetric))
	return s, s.workload(fixture{advice: jointAdvice})
}

func (s *site) target() string {
	return s.kubectl("get", "hpa/scaler", "-o=jsonpath={.spec.metrics[0].resource.target}")
}

func (s *site) oldPod() {
	s.create("{apiVersion: v1, kind: Pod, metadata: {name: old, labels: {app: web}}, spec: {containers: [{name: app, image: app, " + roomy + "}]}}")
}

func TestWithHPAChangesBothAndUndoRestoresBoth(t *testing.T) {
	s, web := newScaledSite(t)
	assert.Equal(t, sums{CPUMillicores: 888}, s.totals().Total.FreedWithHPA)
	assert.Regexp(t, `(?s)--with-hpa: 556m.*With --with-hpa, snug apply changes HPAs too: CPU frees 888m`, s.ok("get"))
	assert.Regexp(t, `(?s)HPA scaler: 2 to 20 replicas.*500m a pod.*With --with-hpa.*556m`, s.ok("explain", "deploy/web", "--aggregator-url=http://127.0.0.1:1"))
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "unchanged", "a plain apply leaves HPAs alone")

	assert.Regexp(t, `(?s)cpu request +1 +→ +556m.*cpu target of HPA scaler +50% +→ +89%`, s.ok("apply", "deploy/web", "--yes", "--with-hpa"))
	assert.Equal(t, []string{lowered, raised}, []string{s.sizes(web), s.target()})
	assert.Regexp(t, `^\{"pods":.*"rps".* $`, s.kubectl("get", "hpa/scaler", "-o=jsonpath={.spec.metrics[1]} {.metadata.annotations}"))
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes", "--with-hpa"), "unchanged")

	s.ok("apply", "deploy/web", "--yes", "--undo")
	assert.Equal(t, []string{asItWas, half}, []string{s.sizes(web), s.target()})

	s.ok("apply", "deploy/web", "--yes", "--with-hpa=value")
	assert.Equal(t, []string{lowered, asValue}, []string{s.sizes(web), s.target()})
	s.ok("apply", "deploy/web", "--yes", "--undo")
	assert.Equal(t, []string{asItWas, half}, []string{s.sizes(web), s.target()})
}

func TestAChangeThatIsCutShortIsSafeAndCanBeFinishedOrUndone(t *testing.T) {
	for flag, want := range map[string][]string{"--with-hpa": {lowered, raised}, "--undo": {asItWas, half}} {
		s, web := newScaledSite(t)
		s.oldPod()
		s.fails("do not all have the new requests yet", "apply", "deploy/web", "--yes", "--with-hpa", "--timeout=1s")
		assert.Equal(t, []string{lowered, asValue}, []string{s.sizes(web), s.target()})
		assert.Contains(t, s.snug("get").err, "finishes that")
		s.kubectl("delete", "pod/old")
		s.ok("apply", "deploy/web", "--yes", flag)
		assert.Equal(t, want, []string{s.sizes(web), s.target()})
		if flag != "--undo" {
			s.ok("apply", "deploy/web", "--yes", "--undo")
			assert.Equal(t, []string{asItWas, half}, []string{s.sizes(web), s.target()})
		}

		// As if it was killed between its two writes.
		s.kubectl("patch", "hpa/scaler", "--type=merge", "-p",
			`{"metadata": {"annotations": {"snug.dev/utilization": "{\"cpu\": 50}"}}, "spec": {"metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": `+asValue+`}}]}}`)
		s.ok("apply", "deploy/web", "--yes", flag)
		assert.Equal(t, want, []string{s.sizes(web), s.target()})
	}
}

func TestTheTargetFollowsTheRequestThatIsReallySet(t *testing.T) {
	s, web := newScaledSite(t)
	s.create("{apiVersion: v1, kind: LimitRange, metadata: {name: floor}, spec: {limits: [{type: Container, min: {cpu: 800m}}]}}")
	s.ok("apply", "deploy/web", "--yes", "--with-hpa")
	assert.Equal(t, []string{"app 800m/1600m 1Gi/2Gi", `{"averageUtilization":62,"type":"Utilization"}`}, []string{s.sizes(web), s.target()})
}

func TestThePatchHasBothObjects(t *testing.T) {
	s, _ := newScaledSite(t)
	assert.Regexp(t, `(?s)kind: Deployment.*cpu: 556m.*---.*kind: HorizontalPodAutoscaler.*averageUtilization: 89.*name: rps`, s.ok("apply", "deploy/web", "--with-hpa", "-o", "patch"))
	assert.Contains(t, s.ok("apply", "deploy/web", "--with-hpa=value", "-o", "patch"), "averageValue: 500m")
}

func TestAnHPAInTheWayIsNamedAndNothingIsHalfDone(t *testing.T) {
	const deployments, autoscalers = "{apiGroups: [apps], resources: [deployments], verbs: [get, list, patch]}", "{apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: "
	for says, arrange := range map[string]func(*site){
		"HPA scaler cannot be read":    func(s *site) { s.user("[" + deployments + "]") },
		"HPA scaler cannot be patched": func(s *site) { s.user("[" + deployments + ", " + autoscalers + "[get, list]}]") },
		`cannot patch resource "deployments"`: func(s *site) {
			s.user("[{apiGroups: [apps], resources: [deployments], verbs: [get, list]}, " + autoscalers + "[get, list, patch]}]")
		},
		"the HPAs other, scaler all scale it": func(s *site) { s.create(strings.Replace(hpa(anotherMetric), "name: scaler", "name: other", 1)) },
		"someone has edited HPA scaler": func(s *site) {
			s.input = answerAfter(func() { s.kubectl("patch", "hpa/scaler", "-p", `{"spec": {"maxReplicas": 9}}`) })
		},
		"Flux Kustomization apps manages HPA scaler": func(s *site) { s.kubectl("label", "hpa/scaler", "kustomize.toolkit.fluxcd.io/name=apps") },
	} {
		s, web := newScaledSite(t)
		s.input = strings.NewReader("y\n")
		arrange(s)
		s.fails(says, "apply", "deploy/web", "--with-hpa")
		s.untouched(web)
		assert.Equal(t, half, s.target(), says)
	}
}

func TestKEDAsScaledObjectIsEditedAndNotItsHPA(t *testing.T) {
	s := newSite(t)
	require.NoError(t, s.Apply(t.Context(), strings.NewReplacer("rollouts", "scaledobjects", "Rollout", "ScaledObject", "example.com", "keda.sh",
		"{name: rollouts.example.com}", "{name: scaledobjects.keda.sh}").Replace(rolloutCRD)))
	s.kubectl("wait", "--for=condition=Established", "--timeout=3m", "crd/scaledobjects.keda.sh")
	scaled := s.create(`{apiVersion: keda.sh/v1, kind: ScaledObject, metadata: {name: web}, spec: {triggers: [
  {type: cron, metadata: {desiredReplicas: "3"}}, {type: cpu, metricType: Utilization, metadata: {value: "50"}}]}}`)
	s.create(strings.Replace(hpa(halfTheRequest), "metadata: {", "metadata: {"+ownedBy(scaled), 1))
	web := s.workload(fixture{advice: jointAdvice})

	assert.Contains(t, s.ok("apply", "deploy/web", "--yes", "--with-hpa"), "cpu target of ScaledObject web")
	assert.JSONEq(t, `[{"type": "cron", "metadata": {"desiredReplicas": "3"}}, {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "89"}}]`,
		s.kubectl("get", "scaledobject/web", "-o=jsonpath={.spec.triggers}"))
	assert.Equal(t, []string{lowered, half}, []string{s.sizes(web), s.target()})
}

func TestAPodLevelRequestChangesWithItsTarget(t *testing.T) {
	s := newSite(t)
	s.create(hpa(halfTheRequest))
	s.workload(fixture{
		pod: "resources: {requests: {cpu: 1}}, containers: [{name: app, image: app}]",
		advice: `[{name: app, role: app, requests: {cpu: 500m}}], withHPA: {pod: {requests: {cpu: 556m}},
  targets: [{hpa: scaler, resource: cpu, utilization: 89, scalePoint: {cpu: 500m}, currentScalePoint: {cpu: 500m}}]}`,
	})
	podLevel := func() string {
		return s.kubectl("get", "deploy/web", "-o=jsonpath={.spec.template.spec.resources.requests.cpu}")
	}
	s.ok("apply", "deploy/web", "--yes", "--with-hpa")
	assert.Equal(t, []string{"556m", raised}, []string{podLevel(), s.target()})
	s.ok("apply", "deploy/web", "--yes", "--undo")
	assert.Equal(t, []string{"1", half}, []string{podLevel(), s.target()})
}
