package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/test/tools"
)

func TestHelmCanUpgradeAfterAnUndo(t *testing.T) {
	s, chart := newSite(t), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	upgrade := func(resources, metric string, flags ...string) error {
		web := fixture{advice: jointAdvice, pod: "containers: [{name: app, image: app, " + resources + "}]"}
		for name, text := range map[string]string{
			"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/web.yaml": web.manifest(), "templates/hpa.yaml": hpa(metric),
		} {
			require.NoError(t, os.WriteFile(filepath.Join(chart, name), must(yaml.JSONToYAML(must(yaml.YAMLToJSON([]byte(text))))), 0o600))
		}
		args := append([]string{"upgrade", "--install", "shop", chart, "--kubeconfig", s.kubeconfig, "-n", s.namespace}, flags...)
		_, err := tools.Output(exec.CommandContext(t.Context(), tools.Need(t, "helm"), args...))
		return err
	}
	require.NoError(t, upgrade(roomy, halfTheRequest))
	web := s.parse(fixture{}.manifest())

	assert.Contains(t, s.ok("apply", "deploy/web", "--yes", "--with-hpa"), "helm upgrade --force-conflicts")
	require.ErrorContains(t, upgrade(roomy, halfTheRequest), `with "snug"`)
	s.ok("apply", "deploy/web", "--yes", "--undo")
	// Helm removes a field that the chart drops only if it has it back.
	require.NoError(t, upgrade("resources: {requests: {cpu: 3}}", strings.Replace(halfTheRequest, "50", "60", 1)))
	assert.Equal(t, []string{"app 3/0 0/0", strings.Replace(half, "50", "60", 1)}, []string{s.sizes(web), s.target()})

	require.NoError(t, upgrade(roomy, halfTheRequest))
	s.ok("apply", "deploy/web", "--yes", "--with-hpa")
	require.NoError(t, upgrade(roomy, halfTheRequest, "--force-conflicts"))
	assert.Equal(t, []string{asItWas, half}, []string{s.sizes(web), s.target()})
}

func TestPatchesOfSeveralWorkloadsCanNameTheirNamespace(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	files := map[string]string{"kustomization.yaml": "resources: [web.yaml, api.yaml]\npatches: [{path: resources.yaml}]"}
	for _, name := range []string{"web", "api"} {
		f := fixture{name: name, metadata: "namespace: " + s.namespace + ","}
		s.workload(f)
		files[name+".yaml"] = "---\n" + f.manifest()
	}
	assert.Contains(t, s.snug("apply", "--all", "-o", "patch").err, "add --with-namespace")
	files["resources.yaml"] = s.ok("apply", "--all", "-o", "patch", "--with-namespace")
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	assert.Equal(t, 2, strings.Count(s.kubectl("kustomize", dir), "cpu: 250m\n"))
}
