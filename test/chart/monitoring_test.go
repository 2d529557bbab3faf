package chart

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/test/tools"
)

const monitored = "--set=workloadMetrics.enabled=true,serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true"

func TestEachAlertFiresWhenItShould(t *testing.T) {
	rules, err := yaml.Marshal(all[map[string]any](t, render(t, monitored), "PrometheusRule")[0]["spec"])
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	require.NoError(t, tools.Run(tools.Need(t, "promtool"), "test", "rules", filepath.Join(dir, "alerts_test.yaml")))

	fewer := render(t, monitored, "--set=prometheusRule.disabled={SnugAdviceStale}")
	assert.NotContains(t, fewer, "SnugAdviceStale")
	assert.Contains(t, fewer, "SnugOOMKill")
}

func TestTheServiceMonitorReachesBothProgramsAndKeepsTheWorkloadsLabels(t *testing.T) {
	args := []string{monitored, "--set=workloadMetrics.labels={team,example.com/owner}", "--set-json=workloadMetrics.maxContainers=2000000"}
	manifest := render(t, args...)
	old, err := helm(t, "helm3", append([]string{"template", "snug", chart, "--namespace=sizing"}, args...)...)
	require.NoError(t, err)
	assert.Equal(t, strings.Fields(manifest), strings.Fields(old))
	assert.Subset(t, aggregatorPod(t, manifest).Spec.Containers[0].Args,
		[]string{"--workload-metrics", "--workload-metrics-max-containers=2000000", "--workload-metrics-labels=team,example.com/owner"})

	monitor := all[map[string]any](t, manifest, "ServiceMonitor")[0]
	selector, _, _ := unstructured.NestedStringMap(monitor, "spec", "selector", "matchLabels")
	endpoints, _, _ := unstructured.NestedSlice(monitor, "spec", "endpoints")
	services := slices.DeleteFunc(all[corev1.Service](t, manifest, "Service"), func(s corev1.Service) bool {
		return !labels.SelectorFromSet(selector).Matches(labels.Set(s.Labels))
	})
	require.Len(t, services, 1)
	port := services[0].Spec.Ports[0]
	assert.Equal(t, []any{map[string]any{"port": port.Name, "interval": "1m", "honorLabels": true}}, endpoints)
	for _, pod := range []corev1.PodTemplateSpec{agentPod(t, manifest), aggregatorPod(t, manifest)} {
		assert.Subset(t, pod.Labels, services[0].Spec.Selector)
		assert.Equal(t, port.TargetPort.String(), pod.Spec.Containers[0].Ports[0].Name)
	}
	assert.True(t, slices.ContainsFunc(all[corev1.ConfigMap](t, manifest, "ConfigMap"), func(c corev1.ConfigMap) bool {
		return c.Labels["grafana_dashboard"] == "1" && json.Valid([]byte(c.Data["snug.json"]))
	}))
}

func TestMonitoringIsOffUnlessAskedForAndRefusesWhatCannotWork(t *testing.T) {
	assert.NotRegexp(t, "monitoring.coreos.com|grafana|workload-metrics", render(t))
	for set, want := range map[string]string{
		"prometheusRule.enabled=true":                         "needs workloadMetrics.enabled",
		"grafanaDashboard.enabled=true":                       "needs workloadMetrics.enabled",
		"serviceMonitor.enabled=true,podMonitor.enabled=true": "enable one of them",
		"prometheusRule.disabled={SnugOomKill}":               "must be one of",
	} {
		output, err := exec.Command(tools.Need(t, "helm"), "template", "snug", chart, "--set", set).CombinedOutput()
		assert.Error(t, err, set)
		assert.Contains(t, string(output), want, set)
	}
}
