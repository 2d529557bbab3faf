package commands

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/test/cluster"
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
	assert.Regexp(t, `(?s)HPA scaler: 2 to 20 replicas.*500m a pod.*Its top load is 10:.*With --with-hpa.*556m`, s.ok("explain", "deploy/web", "--aggregator-url=http://127.0.0.1:1"))
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "unchanged", "a plain apply leaves HPAs alone")

	assert.Regexp(t, `(?s)cpu request +1 +→ +556m.*cpu target of HPA scaler +50% +→ +89%.*top load, at 20 pods +10 +→ +9900m`, s.ok("apply", "deploy/web", "--yes", "--with-hpa"))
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
	const both = `(?s)kind: Deployment.*cpu: %s.*---.*kind: HorizontalPodAutoscaler.*averageValue: 500m.*name: rps`
	assert.Regexp(t, fmt.Sprintf(both, "556m"), s.ok("apply", "deploy/web", "--with-hpa", "-o", "patch"), "a percentage would meet the old pods")
	s.ok("apply", "deploy/web", "--with-hpa", "--yes")
	assert.Regexp(t, fmt.Sprintf(both, `"1"`), s.ok("apply", "deploy/web", "--undo", "-o", "patch"))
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

// scaledObject is KEDA's for web, with no HPA, as while it is paused.
func (s *site) scaledObject() *unstructured.Unstructured {
	s.installKind("ScaledObject", "keda.sh", "v1alpha1")
	return s.create(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: web}, spec: {scaleTargetRef: {name: web},
  advanced: {horizontalPodAutoscalerConfig: {name: scaler}},
  triggers: [{type: cron, metadata: {desiredReplicas: "3"}}, {type: cpu, metricType: Utilization, metadata: {value: "50"}}]}}`)
}

func (s *site) installKind(kind, group, version string) {
	plural := strings.ToLower(kind) + "s"
	require.NoError(s.t, s.Apply(s.t.Context(), strings.NewReplacer("metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ",
		"rollouts", plural, "Rollout", kind, "example.com", group, "name: v1,", "name: "+version+",").Replace(rolloutCRD)))
	s.kubectl("wait", "--for=condition=Established", "--timeout=3m", "crd/"+plural+"."+group)
}

func (s *site) trigger() string {
	return s.kubectl("get", "scaledobject/web", "-o=jsonpath={.spec.triggers[0].metadata} {.spec.triggers[1].metricType} {.spec.triggers[1].metadata.value}")
}

func TestKEDAsScaledObjectIsEditedAndNotItsHPA(t *testing.T) {
	s := newSite(t)
	s.create(strings.Replace(hpa(halfTheRequest), "metadata: {", "metadata: {"+ownedBy(s.scaledObject()), 1))
	web := s.workload(fixture{advice: jointAdvice})

	s.fails("KEDA has not passed the change of ScaledObject web on", "apply", "deploy/web", "--yes", "--with-hpa")
	s.untouched(web)
	assert.Equal(t, []string{`{"desiredReplicas":"3"} Utilization 50`, half}, []string{s.trigger(), s.target()})

	passedOn := make(chan error)
	go func() { // as KEDA does
		passedOn <- cluster.Await(t.Context(), func(ctx context.Context) error {
			scaled, err := s.Dynamic.Resource(workload.ScaledObjectResource).Namespace(s.namespace).Get(ctx, "web", metav1.GetOptions{})
			if err != nil || scaled.GetAnnotations()[workload.SuspendedKey] == "" {
				return fmt.Errorf("it has no AverageValue yet (%v)", err)
			}
			_, err = s.Client.AutoscalingV2().HorizontalPodAutoscalers(s.namespace).Patch(ctx, "scaler", types.JSONPatchType,
				[]byte(`[{"op": "add", "path": "/spec/metrics/0/resource/target", "value": `+asValue+`}]`), metav1.PatchOptions{})
			return err
		})
	}()
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes", "--with-hpa"), "cpu target of ScaledObject web")
	require.NoError(t, <-passedOn)
	assert.Equal(t, []string{lowered, `{"desiredReplicas":"3"} Utilization 89`}, []string{s.sizes(web), s.trigger()})
}

func TestAPausedScaledObjectStillHoldsTheRequest(t *testing.T) {
	s := newSite(t)
	s.scaledObject()
	web := s.workload(fixture{advice: strings.Replace(jointAdvice, `requests: {cpu: "1"`, "requests: {cpu: 364m", 1)})
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "keeps its cpu request of 1, not 364m")
	s.untouched(web)
	assert.Contains(t, s.ok("explain", "deploy/web", "--aggregator-url=http://127.0.0.1:1"), "is paused")

	s.ok("apply", "deploy/web", "--yes", "--with-hpa")
	assert.Equal(t, []string{lowered, `{"desiredReplicas":"3"} Utilization 89`}, []string{s.sizes(web), s.trigger()})

	s.workload(fixture{name: "other"})
	s.user("[{apiGroups: [apps], resources: [deployments], verbs: [get, list]}]")
	assert.Contains(t, s.ok("apply", "deploy/other", "--dry-run"), "ScaledObjects")
}

func TestAPodLevelRequestThatIsOnlyADefaultHoldsToo(t *testing.T) {
	for pod, want := range map[string]string{
		"resources: {limits: {cpu: 2}}, containers: [{name: app, image: app}]": "from 2 to 100m",
		`resources: {limits: {memory: 1Gi}}, containers: [{name: app, image: app, resources: {requests: {cpu: 100m}}}],
  initContainers: [{name: setup, image: app, resources: {requests: {cpu: 1}}}]`: "from 1 to 100m",
	} {
		s := newSite(t)
		s.create(hpa(halfTheRequest))
		advice := "{name: app, role: app, requests: {cpu: 100m, memory: 100Mi}}"
		if strings.Contains(pod, "setup") {
			advice += ", {name: setup, role: init, requests: {cpu: 100m}}"
		}
		web := s.workload(fixture{pod: pod, advice: "[" + advice + "]"})
		requested := func() string {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: *s.podSpec(web)}
			return must(s.Client.CoreV1().Pods(s.namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})).Spec.Resources.Requests.Cpu().String()
		}
		before := requested()
		assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "the pod's request would go "+want)
		assert.Equal(t, before, requested())
		assert.Contains(t, s.sizes(web), "100Mi", "memory is free to move")
	}
}

func TestAnInjectedProxyCountsInTheChangeAndInItsUndo(t *testing.T) {
	s := newSite(t)
	s.create(hpa(halfTheRequest))
	s.workload(fixture{advice: `[{name: app, role: app, requests: {cpu: "1"}},
  {name: istio-proxy, role: sidecar, injected: true, requests: {cpu: "1"}, running: {requests: {cpu: "1", memory: 128Mi}}}],
  withHPA: {containers: {app: {requests: {cpu: 1100m}}, istio-proxy: {requests: {cpu: 150m}}},
  targets: [{hpa: scaler, resource: cpu, utilization: 80, scalePoint: {cpu: "1"}, currentScalePoint: {cpu: "1"}}]}`})
	assert.Regexp(t, "50% +→ +80%", s.ok("apply", "deploy/web", "--yes", "--with-hpa"))
	assert.Regexp(t, `top load, at 20 pods +20 +→ +20 `, s.ok("apply", "deploy/web", "--yes", "--undo"))
	assert.Equal(t, half, s.target())
}

func TestApplyNamesAVPAThatWouldOverrideIt(t *testing.T) {
	s := newSite(t)
	s.installKind("VerticalPodAutoscaler", "autoscaling.k8s.io", "v1")
	s.workload(fixture{})
	for name, mode := range map[string]string{"active": "Recreate", "idle": "Off"} {
		s.create(fmt.Sprintf(`{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: %s},
  spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, updatePolicy: {updateMode: %q}}}`, name, mode))
	}
	said := s.ok("apply", "deploy/web", "--dry-run")
	assert.Contains(t, said, "VPA active sizes its pods too")
	assert.NotContains(t, said, "VPA idle")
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
