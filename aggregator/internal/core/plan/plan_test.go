package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

func parse[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// app is a pod spec of one container with these fields.
func app(fields string) string { return "{containers: [{name: app, " + fields + "}]}" }

var bareCPU = regexp.MustCompile(`cpu: (\d+)\b`)

// forApp is advice for that container. Its quantities are strings.
func forApp(fields string) string { return app(bareCPU.ReplaceAllString(fields, `cpu: "$1"`)) }

func controller(t *testing.T, kind, spec string) *workload.Workload {
	t.Helper()
	object := parse[*unstructured.Unstructured](t, fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: web}, spec: {replicas: 4, template: {spec: %s}}}", kind, spec))
	w, err := workload.FromObject(object)
	require.NoError(t, err)
	return w
}

// outcome writes each container as "CPU-request/limit memory-request/limit".
func outcome(p Plan) string {
	var containers []string
	for _, c := range p.Containers {
		containers = append(containers, fmt.Sprintf("%v/%v %v/%v", c.After.Requests.CPU, c.After.Limits.CPU, c.After.Requests.Memory, c.After.Limits.Memory))
	}
	return strings.Join(containers, ", ")
}

const (
	burstable  = "resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}}"
	guaranteed = "resources: {limits: {cpu: 2, memory: 1Gi}}"
	smaller    = "requests: {cpu: 250m, memory: 300Mi}"
)

func TestPlans(t *testing.T) {
	for _, c := range []struct {
		name, spec, advice, limits string
		targets                    []workload.Target
		options                    Options
		want, warning, refusal     string
	}{
		{name: "limits keep their ratio", spec: app(burstable), advice: forApp(smaller), want: "250m/500m 300Mi/600Mi"},
		{
			name: "a limit is rounded up to a whole Mi", spec: app("resources: {requests: {memory: 300Mi}, limits: {memory: 400Mi}}"),
			advice: forApp("requests: {memory: 100Mi}"), want: "0/0 100Mi/134Mi",
		},
		{name: "no limit stays no limit", spec: app("resources: {requests: {cpu: 1, memory: 1Gi}}"), advice: forApp(smaller + ", limits: {cpu: 1}"), want: "250m/0 300Mi/0"},
		{name: "advised limits beat the ratio", spec: app(burstable), advice: forApp(smaller + ", limits: {cpu: 2, memory: 1Gi}"), want: "250m/2 300Mi/1Gi"},
		{name: "the ratio never passes below the safe limit", spec: app(burstable), advice: forApp(smaller + ", safeLimits: {cpu: 1500m}"), want: "250m/1500m 300Mi/600Mi"},
		{name: "Guaranteed stays so, with whole CPUs", spec: app(guaranteed), advice: forApp(`requests: {cpu: 250m, memory: "58243235"}`), want: "1/1 58243235/58243235"},
		{name: "BestEffort gains only requests", spec: app(""), advice: forApp(smaller), want: "250m/0 300Mi/0", warning: "BestEffort"},
		{name: "BestEffort is not resized", spec: app(""), advice: forApp(smaller), options: Options{InPlace: true}, refusal: "from BestEffort to Burstable"},
		{
			name: "Burstable does not become Guaranteed", spec: app(burstable), advice: forApp("requests: {cpu: 2, memory: 2Gi}, limits: {cpu: 2, memory: 2Gi}"),
			want: "1999m/2 2Gi/2Gi", warning: "stay Burstable",
		},
		{
			name: "a request written as 0 gives no ratio", spec: app("resources: {requests: {cpu: 0}, limits: {cpu: 4}}"),
			advice: forApp("requests: {cpu: 100m}"), want: "100m/4 0/0",
		},
		{name: "a limit written as 0 takes no request", spec: app("resources: {limits: {cpu: 0}}"), advice: forApp("requests: {cpu: 100m}"), want: "0/0 0/0", warning: "written as 0"},
		{name: "absurd advice", spec: app(burstable), advice: forApp("requests: {memory: 4Pi}"), refusal: "4Pi"},
		{name: "raise only", spec: app(burstable), advice: forApp("requests: {cpu: 250m, memory: 2Gi}"), options: Options{RaiseOnly: true}, want: "1/2 2Gi/4Gi"},
		{name: "memory limits kept for old servers", spec: app(burstable), advice: forApp(smaller), options: Options{KeepMemoryLimits: true}, want: "250m/500m 300Mi/2Gi"},

		{name: "provisional advice may not lower", spec: app(burstable), advice: forApp("provisional: true, " + smaller), refusal: "would lower app's cpu request from 1 to 250m"},
		{name: "provisional advice may raise", spec: app(burstable), advice: forApp("provisional: true, requests: {cpu: 1, memory: 2Gi}"), want: "1/2 2Gi/4Gi"},
		{
			name: "provisional advice may be forced", spec: app(burstable), advice: forApp("provisional: true, " + smaller), options: Options{Force: Checks},
			want: "250m/500m 300Mi/600Mi", warning: "forced",
		},

		{
			name: "an HPA holds the request that it scales on", spec: app(burstable), advice: forApp(smaller),
			targets: []workload.Target{{HPA: "web", Resource: "cpu", Percent: 80}}, want: "1/2 300Mi/600Mi", warning: "HPA web scales at 80%",
		},
		{
			name: "an HPA on another container holds nothing", spec: app(burstable), advice: forApp(smaller),
			targets: []workload.Target{{HPA: "web", Resource: "cpu", Container: "proxy", Percent: 80}}, want: "250m/500m 300Mi/600Mi",
		},
		{
			name: "an OOM floor overrides an HPA", spec: app(burstable), advice: forApp("requests: {memory: 2458Mi}, lastOOM: {floor: 2458Mi}"),
			targets: []workload.Target{{HPA: "web", Resource: "memory", Percent: 80}}, want: "1/2 2458Mi/4916Mi",
		},

		{
			name: "a heap flag keeps the memory limit", spec: app(burstable + ", args: [-Xmx1500m]"), advice: forApp(smaller),
			want: "250m/500m 300Mi/2Gi", warning: "-Xmx",
		},
		{name: "as does a runtime that an agent has seen", spec: app(burstable), advice: forApp(smaller + ", runtime: nodejs"), want: "250m/500m 300Mi/2Gi", warning: "Node.js"},
		{name: "unless the policy lifts that", spec: app(burstable), advice: forApp(smaller + ", runtime: nodejs, heapSize: none"), want: "250m/500m 300Mi/600Mi"},
		{name: "and the request of a Guaranteed pod", spec: app(guaranteed + ", env: [{name: GOMEMLIMIT, value: 900MiB}]"), advice: forApp(smaller), want: "1/1 1Gi/1Gi", warning: "GOMEMLIMIT"},
		{
			name: "a heap sized from the request keeps that too", advice: forApp(smaller), want: "250m/500m 1Gi/2Gi", warning: "request of 1Gi and limit of 2Gi",
			spec: app(burstable + ", env: [{name: HEAP, valueFrom: {resourceFieldRef: {resource: requests.memory}}}]"),
		},
		{
			name: "a maximum does not squeeze a fixed heap", spec: app(burstable + ", args: [-Xmx1500m]"), advice: forApp(smaller),
			limits: "[{type: Container, max: {memory: 1Gi}}]", refusal: "needs a memory limit of 2Gi, and LimitRange rules allows 1Gi",
		},

		{
			name: "a default limit is written out", spec: app(""), advice: forApp("requests: {cpu: 500m}"),
			limits: "[{type: Container, default: {cpu: 200m}, defaultRequest: {cpu: 100m}}]", want: "500m/1 0/0", warning: "LimitRange rules defaults it to 200m",
		},
		{
			name: "a maximum clamps the limit", spec: app(burstable), advice: forApp("requests: {cpu: 2}"),
			limits: "[{type: Container, max: {cpu: 3}}]", want: "2/3 1Gi/2Gi", warning: "LimitRange rules allows no more than 3",
		},
		{
			name: "a minimum raises the request, and the limit in ratio", spec: app(burstable), advice: forApp("requests: {cpu: 100m}"),
			limits: "[{type: Container, min: {cpu: 400m}}]", want: "400m/800m 1Gi/2Gi", warning: "minimum of LimitRange rules",
		},
		{
			name: "a ratio raises the request", spec: app(burstable), advice: forApp("requests: {cpu: 100m}, limits: {cpu: 2}"),
			limits: "[{type: Container, maxLimitRequestRatio: {cpu: 4}}]", want: "500m/2 1Gi/2Gi", warning: "at most 4 times",
		},
		{
			name: "a pod maximum refuses, even by force", spec: app(burstable), advice: forApp("requests: {cpu: 4}"), options: Options{Force: Checks},
			limits: "[{type: Pod, max: {cpu: 3}}]", refusal: "the whole pod has a cpu limit of 4, and the maximum of LimitRange rules is 3",
		},

		{
			name: "pod-level requests bound the sum", advice: "{containers: [{name: a, requests: {cpu: 700m}}, {name: b, requests: {cpu: 400m}}]}",
			spec: "{resources: {requests: {cpu: 1}}, containers: [{name: a}, {name: b}]}", refusal: "add up to 1100m, above the pod-level request of 1",
		},
		{
			name: "a pod-level limit clamps a container's", advice: forApp("requests: {cpu: 2}"), want: "2/3 1Gi/2Gi", warning: "pod-level",
			spec: "{resources: {limits: {cpu: 3}}, containers: [{name: app, " + burstable + "}]}",
		},
		{
			name: "a pod-level request that is derived leaves no room for defaults", advice: "{containers: [{name: a, requests: {cpu: 700m}}]}",
			spec: "{resources: {limits: {cpu: 2}}, containers: [{name: a}, {name: b}]}", limits: "[{type: Container, defaultRequest: {cpu: 100m}}]",
			refusal: "add up to 800m, above the pod-level request of 700m",
		},
		{
			name: "resizing skips plain init containers", options: Options{InPlace: true}, want: "1/2 1Gi/2Gi, 250m/500m 300Mi/600Mi, 1/2 1Gi/2Gi",
			spec:   "{initContainers: [{name: a, " + burstable + "}, {name: b, restartPolicy: Always, " + burstable + "}], containers: [{name: app, " + burstable + "}]}",
			advice: "{containers: [{name: a, " + smaller + "}, {name: b, " + smaller + "}]}",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			constraints := workload.Constraints{Targets: c.targets}
			if c.limits != "" {
				constraints.LimitRanges = append(constraints.LimitRanges, parse[*corev1.LimitRange](t, "{metadata: {name: rules}, spec: {limits: "+c.limits+"}}"))
			}
			p, err := Make(controller(t, "Deployment", c.spec), parse[annotation.Recommendation](t, c.advice), constraints, c.options)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, outcome(p))
			if c.warning == "" {
				assert.Empty(t, p.Warnings)
			} else {
				assert.Contains(t, strings.Join(p.Warnings, "\n"), c.warning)
			}
		})
	}
}

func TestPatchesSetAndTakeBackOnlyCPUAndMemoryOfTheTemplatesContainers(t *testing.T) {
	pod := &corev1.Pod{Spec: parse[corev1.PodSpec](t, `{initContainers: [{name: setup}], containers: [{name: app, resources: {requests: {memory: 128M}, limits: {nvidia.com/gpu: 1}}}, {name: log}]}`)}
	advice := parse[annotation.Recommendation](t, "{containers: [{name: app, requests: {cpu: 100m}}, {name: proxy, injected: true, "+smaller+"}]}")
	p, err := Make(workload.FromPod(pod), advice, workload.Constraints{}, Options{InPlace: true})
	require.NoError(t, err)
	assert.JSONEq(t, `{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "100m", "memory": "128M"}}}, {"name": "log"}]}}`, string(p.Patch()))
	assert.JSONEq(t, `{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": null, "memory": "128M"}}}, {"name": "log"}]}}`, string(p.CurrentPatch()))
}

func TestQuotasCountTheRollout(t *testing.T) {
	// Four pods of one core each, beside two cores of other pods.
	for _, c := range []struct {
		name, quota, cpu string
		rollout          Rollout
		warning, refusal string
	}{
		{name: "growth and surge fit", quota: "{hard: {cpu: 11}}", cpu: "2", rollout: Rollout{4, 1, 1}},
		{name: "growth fits and the surge does not", quota: "{hard: {cpu: 10}}", cpu: "2", rollout: Rollout{4, 1, 1}, refusal: "ResourceQuota team allows cpu 10, and the rollout would bring it from 6 to 11"},
		{name: "no surge needs no room", quota: "{hard: {cpu: 10}}", cpu: "2", rollout: Rollout{4, 0, 1}},
		{name: "growth does not fit", quota: "{hard: {cpu: 9}}", cpu: "2", rollout: Rollout{4, 0, 1}, refusal: "4 pods of 2 would bring it from 6 to 10"},
		{name: "a job that is not running holds nothing yet", quota: "{hard: {cpu: 13}}", cpu: "2", refusal: "from 6 to 14"},
		{name: "shrinking in a full quota", quota: "{hard: {cpu: 6}}", cpu: "500m", rollout: Rollout{4, 1, 1}, warning: "old pods will stop before"},
		{name: "shrinking that could never start", quota: "{hard: {cpu: 6}}", cpu: "500m", rollout: Rollout{4, 1, 0}, refusal: "from 6 to 6500m"},
		{name: "a quota for other pods", quota: "{hard: {cpu: 1}, scopes: [Terminating]}", cpu: "2"},
		{name: "a quota for another priority", quota: "{hard: {cpu: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}", cpu: "2"},
		{name: "a quota that demands limits", quota: "{hard: {limits.cpu: 100}, scopes: [NotBestEffort]}", cpu: "2", refusal: "counts limits.cpu, which app does not set"},
	} {
		t.Run(c.name, func(t *testing.T) {
			spec := app("resources: {requests: {cpu: 1}}")
			quota := parse[corev1.ResourceQuota](t, "{metadata: {name: team}, spec: "+c.quota+", status: {used: {cpu: 6}}}")
			site := &Cluster{Spec: parse[*corev1.PodSpec](t, spec), Quotas: []corev1.ResourceQuota{quota}, Rollout: c.rollout}
			advice := parse[annotation.Recommendation](t, forApp("requests: {cpu: "+c.cpu+"}"))
			p, err := Make(controller(t, "Deployment", spec), advice, workload.Constraints{}, Options{Cluster: site})
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				assert.False(t, Forceable(err))
				return
			}
			require.NoError(t, err)
			assert.Contains(t, strings.Join(p.Warnings, "\n"), c.warning)
		})
	}
}

func TestSomeNodeMustBeAbleToHoldThePod(t *testing.T) {
	node := func(name, cpu, spec string) corev1.Node {
		return corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": name}},
			Spec:       parse[corev1.NodeSpec](t, spec),
			Status:     parse[corev1.NodeStatus](t, "{allocatable: {memory: 8Gi, cpu: "+cpu+"}}"),
		}
	}
	small, big := node("small", "2", "{}"), node("big", "8", "{}")
	cordoned, tainted := node("big", "8", "{unschedulable: true}"), node("big", "8", "{taints: [{key: gpu, effect: NoSchedule}]}")
	for _, c := range []struct {
		name, kind, fields, pool, refusal string
		nodes                             []corev1.Node
	}{
		{name: "one is big enough", nodes: []corev1.Node{small, big}},
		{name: "none is", nodes: []corev1.Node{small}, refusal: "on small, the largest open to it, it would request cpu 3 of the 2 allocatable"},
		{name: "it is cordoned", nodes: []corev1.Node{small, cordoned}, refusal: "1 of 2 nodes are cordoned"},
		{name: "it is tainted", nodes: []corev1.Node{small, tainted}, refusal: "the taint gpu:NoSchedule"},
		{name: "its taint is tolerated", fields: "tolerations: [{key: gpu, operator: Exists}],", nodes: []corev1.Node{small, tainted}},
		{name: "it is not selected", fields: "nodeSelector: {pool: small},", nodes: []corev1.Node{small, big}, refusal: "fail its node selector"},
		{name: "the pods move to it", fields: "nodeSelector: {pool: small},", pool: "big", nodes: []corev1.Node{small, big}},
		{name: "overhead counts", fields: "overhead: {cpu: 6},", nodes: []corev1.Node{big}, refusal: "cpu 9 of the 8"},
		{name: "it has no GPU", fields: "initContainers: [{name: x, resources: {limits: {nvidia.com/gpu: 1}}}],", nodes: []corev1.Node{big}, refusal: "nvidia.com/gpu 1 of the 0"},
		{name: "a DaemonSet needs them all", kind: "DaemonSet", nodes: []corev1.Node{big, small}, refusal: "node small could no longer hold its pod"},
		{name: "a DaemonSet ignores cordons", kind: "DaemonSet", nodes: []corev1.Node{cordoned}},
	} {
		t.Run(c.name, func(t *testing.T) {
			spec := "{" + c.fields + " containers: [{name: app, resources: {requests: {cpu: 1}}}]}"
			site := &Cluster{Spec: parse[*corev1.PodSpec](t, spec), Nodes: c.nodes}
			if c.pool != "" {
				site.NodeSelector = map[string]string{"pool": c.pool}
			}
			advice := parse[annotation.Recommendation](t, forApp("requests: {cpu: 3}"))
			_, err := Make(controller(t, cmp.Or(c.kind, "Deployment"), spec), advice, workload.Constraints{}, Options{Cluster: site})
			if c.refusal == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, c.refusal)
			assert.True(t, Forceable(err))
		})
	}
}
