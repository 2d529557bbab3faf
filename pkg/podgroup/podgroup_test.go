package podgroup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

func nameOf(t *testing.T, rules Rules, metadata string) string {
	var object metav1.ObjectMeta
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+metadata+"}"), &object))
	return rules.Name(MarksOf(&object))
}

func TestEachToolsRunsAreOneGroup(t *testing.T) {
	rand.Seed(1)
	for metadata, want := range map[string]string{
		"name: a-RANDOM, labels: {app: web}":                                             "",
		"labels: {snug.dev/group: Nightly_Build-1234, dag_id: a, task_id: b}":            "nightly-build-1234",
		"labels: {dag_id: etl_daily, task_id: load.users, run_id: RANDOM}":               "airflow.etl-daily.load.users",
		"labels: {dag_id: backfill_2026-03-02, task_id: s3, kubernetes_pod_operator: x}": "airflow-pod.backfill.s3",
		"labels: {dag_id: etl}": "",
		"labels: {spark-role: executor, spark-app-name: report-20260302t010203z}":                                                          "spark.report.executor",
		"labels: {spark-role: driver, sparkoperator.k8s.io/app-name: pi-RANDOM}":                                                           "spark.pi.driver",
		"labels: {spark-role: driver, spark-app-name: 0b9e7c1a-1f7c-4c56-9d55-3f2a1c0e8b7d}":                                               "spark.driver",
		"labels: {spark-role: driver, sparkoperator.k8s.io/scheduled-app-name: pi, sparkoperator.k8s.io/app-name: pi-1772413323000000000}": "spark.pi.driver",
		"name: ci-RANDOM-build-mssql-93, labels: {workflows.argoproj.io/workflow: ci-RANDOM}":                                              "argo.ci.build-mssql",
		"name: etl-1772413320-load-4027731181, labels: {workflows.argoproj.io/workflow: etl-1772413320}":                                   "argo.etl.load",
		"name: hello-RANDOM, labels: {workflows.argoproj.io/workflow: hello-RANDOM}":                                                       "argo.hello",
		"labels: {tekton.dev/pipeline: release-RANDOM, tekton.dev/pipelineTask: test, tekton.dev/task: go}":                                "tekton.release.test",
		"labels: {tekton.dev/task: kaniko, tekton.dev/taskRun: kaniko-run-RANDOM}":                                                         "tekton.kaniko",
		"labels: {tekton.dev/taskRun: lint-3f9a1c7e-RANDOM}":                                                                               "tekton.lint",
		"labels: {actions.github.com/scale-set-name: large-16, actions-ephemeral-runner: 'True'}":                                          "github.large-16",
		"labels: {actions.github.com/scale-set-name: large-16, app.kubernetes.io/component: runner-scale-set-listener}":                    "",
		"labels: {project.runner.gitlab.com/name: shop}, annotations: {job.runner.gitlab.com/name: 'test:unit [ü]'}":                       "gitlab.shop.test-unit",
		"annotations: {project.runner.gitlab.com/id: '278964', job.runner.gitlab.com/name: build}":                                         "gitlab.278964.build",
		"labels: {scaledjob.keda.sh/name: thumbnails}":                                                                                     "keda.thumbnails",
		"name: shop-migrate-42, annotations: {helm.sh/hook: pre-upgrade}":                                                                  "helm.shop-migrate",
		"name: shop-test-RANDOM, annotations: {helm.sh/hook: test}":                                                                        "helm.shop-test",
		"generateName: shop-test-, annotations: {helm.sh/hook: test}":                                                                      "helm.shop-test",
	} {
		for range 200 {
			run := strings.ReplaceAll(metadata, "RANDOM", rand.String(5))
			require.Equal(t, want, nameOf(t, Rules{}, run), run)
		}
	}
}

func TestAUsersRuleGoesFirst(t *testing.T) {
	var rules Rules
	require.NoError(t, rules.Set("dags=dag_id,example.com/size"))
	assert.Equal(t, "dags.etl.large", nameOf(t, rules, "labels: {dag_id: etl, task_id: load}, annotations: {example.com/size: large}"))
	assert.Equal(t, "airflow.etl.load", nameOf(t, rules, "labels: {dag_id: etl, task_id: load}"))
	assert.Contains(t, rules.Keys(), "example.com/size")
	for _, bad := range []string{"", "dags", "Dags=a", "dags=a,", "dags=a b"} {
		assert.ErrorContains(t, rules.Set(bad), "NAME=KEY,KEY", bad)
	}
}

func TestEachToolSaysWhereItTakesResources(t *testing.T) {
	for _, r := range tools {
		assert.NotEqual(t, SetIn("mine"), SetIn(r.tool+".a"), r.tool)
	}
}

func FuzzName(f *testing.F) {
	f.Add("a.-_b", strings.Repeat("é-x.", 200))
	f.Fuzz(func(t *testing.T, dag, task string) {
		if name := (Rules{}).Name(MarksOf(&metav1.ObjectMeta{Annotations: map[string]string{"dag_id": dag, "task_id": task}})); name != "" {
			assert.Empty(t, validation.IsDNS1123Subdomain(name), name)
			assert.Equal(t, name, Clean(name))
		}
	})
}
