package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/pkg/podgroup"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/prometheus"
)

// groupAdvice waits for that of a group's container "app".
func (s *site) groupAdvice(name string, check func(*assert.CollectT, annotation.Container)) {
	s.t.Helper()
	s.recommendation(name, func(c *assert.CollectT, r v1alpha1.Recommendation) {
		advice, err := annotation.Parse(r.Annotations[annotation.Key])
		require.NoError(c, err)
		require.NotNil(c, advice.Container("app"))
		assert.Equal(c, v1alpha1.ObjectRef{APIVersion: "snug.dev/v1", Kind: "Group", Namespace: s.ns, Name: name}, r.Spec.TargetRef)
		check(c, *advice.Container("app"))
	})
}

func hasFloor(c *assert.CollectT, a annotation.Container) {
	assert.Equal(c, 356*unit.Mi, a.Requests.Memory)
}

func TestARealKillInAGroupGivesTheNextRunItsFloor(t *testing.T) {
	const rule = "--pod-group=ci=example.com/pipeline"
	s := newSite(t, "--crane-objects", "--webhook", rule)
	s.analytics(s.ns, "rescued", "resourceSelectors: [{kind: Group, name: ci.build}], config: {mode: rescue}")
	s.withWebhook("--crane-objects", rule)
	n := s.withAgent(node.Options{RestartDelay: time.Hour}, rule)
	run := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, GenerateName: "run-", Labels: map[string]string{"example.com/pipeline": "build-20260302"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "load", Args: []string{"wait=1s", "hold=100Mi"}, Resources: corev1.ResourceRequirements{
			Requests: cluster.ResourceList(unit.Resources{CPU: 100, Memory: 32 * unit.Mi}), Limits: cluster.ResourceList(unit.Resources{Memory: 64 * unit.Mi}),
		}}}},
	}
	_, err := n.Run(t.Context(), run)
	require.NoError(t, err)
	s.groupAdvice("ci.build", func(c *assert.CollectT, a annotation.Container) { assert.Equal(c, 164*unit.Mi, a.Requests.Memory) })
	s.event(s.ns, "ci.build", "OOMKilled", "64Mi")

	run.Labels["example.com/pipeline"] = "build-20260303"
	s.eventually(func(c *assert.CollectT) {
		next, err := s.Client.CoreV1().Pods(s.ns).Create(t.Context(), run, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c, err)
		assert.Equal(c, "100m 164Mi 328Mi", sizesOf(next))
	})
	s.says(`group/ci.build .*app .*32Mi → 164Mi .*OOM killed`, "get")
	s.says(`group/ci.build 1 .* app 64Mi`, "kills")
}

func TestAGroupIsAWorkloadEverywhere(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.analytics(s.ns, "all", "resourceSelectors: [{kind: '*'}]")
	const name = "airflow.etl.load"
	for hours := 30; hours > 0; hours-- {
		pod := &report.Pod{Namespace: s.ns, Name: fmt.Sprint("run-", hours), Group: name}
		s.send(s.reportFor(time.Now().Add(-time.Duration(hours)*time.Hour), 6*time.Minute, modest, pod))
	}
	s.groupAdvice(name, settled)
	s.says(`group/airflow.etl.load ~0.1 app 500m → 1\d\dm .* groups, which have no template 3\dm`, "get")
	s.says(`1 with advice`, "get", "groups", "-l", podgroup.Label+"="+name)
	s.says(`0.1 pods on average .* executor_config.* of history`, "explain", "group/"+name)
	s.says(`no pod template to change: set the numbers in the pod_override`, "apply", "group/"+name)
	s.says(`"other" not found: a group appears once`, "get", "group/other")
	out, err := s.snug("apply", "--all", "--yes")
	require.NoError(t, err, out)
	assert.Contains(t, out, "Skipped 1 group")

	s.apply("{apiVersion: v1, kind: Pod, metadata: {namespace: NS, name: now, labels: {dag_id: etl, task_id: load}}, spec: {nodeName: %s, containers: [{name: app, image: app, resources: {requests: {cpu: 500m}}}]}}", s.nodeName)
	s.says(`^group/airflow.etl.load in`, "explain", "pod/now")
	s.says(`group/airflow.etl.load advise 1 app 500m → 1\d\dm`, "preview")
	for minutes := 30; minutes > 0; minutes-- {
		r := s.reportOf(time.Now().Add(-time.Duration(minutes)*time.Minute), modest, &report.Pod{Namespace: s.ns, Name: "smaller", Group: name})
		r.Pods[0].Containers[0].Container.CpuRequestMillicores = 200
		s.send(r)
	}
	s.says(`group/airflow.etl.load app .* 500m → 200m`, "savings", "group/"+name)

	s.crashAndStart()
	s.send(killOf(&report.Pod{Namespace: s.ns, Name: "late", Group: name}, 256*unit.Mi, time.Now()))
	s.groupAdvice(name, func(c *assert.CollectT, a annotation.Container) { settled(c, a); hasFloor(c, a) })
}

func TestOnlyPodsWithNoLastingOwnerArePooled(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.analytics(s.ns, "all", "resourceSelectors: [{kind: '*'}]")
	kill := func(pod *report.Pod, group string) {
		pod.Group = group
		s.send(killOf(pod, 256*unit.Mi, time.Now()))
	}
	ownedBy := func(apiVersion, kind string) *report.Pod {
		return &report.Pod{Namespace: s.ns, Name: "pod", Owner: &report.Owner{ApiVersion: apiVersion, Kind: kind, Name: "gone-x7k2p"}}
	}
	s.create("CronJob", "nightly")
	kill(s.deployment("web"), "unused")
	kill(s.create("Job", "nightly-1", "CronJob", "nightly"), "unused")
	kill(s.create("Job", "once"), "of-a-job")
	kill(ownedBy("batch/v1", "Job"), "of-a-job-that-is-gone")
	kill(ownedBy("argoproj.io/v1alpha1", "Workflow"), "of-a-workflow")
	kill(ownedBy("v1", "Pod"), "of-a-pod")
	s.apply("{apiVersion: batch/v1, kind: Job, metadata: {namespace: NS, name: migrate-7, annotations: {helm.sh/hook: pre-upgrade}}, spec: {template: "+template+"}}", "Never")
	kill(&report.Pod{Namespace: s.ns, Name: "hook", Owner: &report.Owner{ApiVersion: "batch/v1", Kind: "Job", Name: "migrate-7"}}, "")

	for _, name := range []string{"of-a-job", "of-a-job-that-is-gone", "of-a-workflow", "of-a-pod", "helm.migrate"} {
		s.groupAdvice(name, hasFloor)
	}
	s.advice("Deployment", "web", hasFloor)
	s.advice("CronJob", "nightly", hasFloor)
	assert.Empty(t, s.recommendations(t, "unused"))
}

func TestAGroupsPastIsImportedByItsExportedLabels(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--crane-objects")
	s.analytics(s.ns, "all", "resourceSelectors: [{kind: '*'}]")
	series := twoDays(s.ns, "run", "")
	owner := &series[len(series)-1]
	owner.Name = strings.NewReplacer("StatefulSet", "TaskRun").Replace(owner.Name)
	series = append(series, prometheus.Constant(
		fmt.Sprintf(`kube_pod_labels{namespace=%q,pod="run-0",label_tekton_dev_pipeline="ship",label_tekton_dev_pipeline_task="test"}`, s.ns), owner.From, owner.To, 1))
	s.send(s.reportOf(time.Now().Add(-time.Minute), modest, &report.Pod{Namespace: s.ns, Name: "today", Group: "tekton.ship.test"}))
	s.awaitMetric("snug_aggregator_container_windows_total", 1)

	assert.Contains(t, s.imports("--url", prometheus.Serve(t, prometheus.Fill(t, series))), "of 1 workload")
	s.groupAdvice("tekton.ship.test", func(c *assert.CollectT, a annotation.Container) { settled(c, a); assert.True(c, a.Imported) })
}
