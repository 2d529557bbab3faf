package writeback

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// largeRepo has 50 overlays of 8 workloads on one base, and 20 charts of 5 with values for two environments.
// Half of an overlay's workloads need a new patch, and four in five of a chart's a new key.
func largeRepo(b *testing.B) *script {
	var commands, files strings.Builder
	file := func(name, format string, args ...any) { fmt.Fprintf(&files, "-- "+name+" --\n"+format, args...) }
	sample := load(b, "use kustomize .", "helm")
	base, patch := sample.read("base/api.yaml"), sample.read("prod/api.yaml")
	numbered := func(text string, count int) (all string) {
		for i := range count {
			all += "---\n" + strings.ReplaceAll(text, ": api", fmt.Sprint(": api", i))
		}
		return all
	}
	file("base/kustomization.yaml", "resources: [all.yaml]\n")
	file("base/all.yaml", "%s", numbered(base, 8))
	for o := range 50 {
		file(fmt.Sprintf("overlays/%d/kustomization.yaml", o), "namespace: team%d\nresources: [../../base]\npatches: [{path: sizes.yaml}]\n", o)
		file(fmt.Sprintf("overlays/%d/sizes.yaml", o), "%s", numbered(patch, 4))
		fmt.Fprintf(&commands, "deploy none kubectl kustomize overlays/%d\n", o)
		for i := range 8 {
			fmt.Fprintf(&commands, "advise team%d/api%d app %dm %dMi\n", o, i, 100+o+i, 200+o+i)
		}
	}
	for c := range 20 {
		dir := fmt.Sprint("charts/app", c)
		file(dir+"/Chart.yaml", "{apiVersion: v2, name: app%d, version: 1.0.0}\n", c)
		file(dir+"/values-staging.yaml", "components: {ingest: {image: next}}\n")
		file(dir+"/values-prod.yaml", "components:\n  a: {image: a, resources: {requests: {cpu: 1, memory: 1Gi}}}\n  b: {image: b}\n")
		fmt.Fprintf(&commands, "use charts/pipeline %s\n", dir)
		fmt.Fprintf(&commands, "deploy shop meta.helm.sh/release-name=app%d helm template app%[1]d %s -f %[2]s/values-prod.yaml\n", c, dir)
		for i, name := range []string{"a", "b", "ingest", "store", "report"} {
			fmt.Fprintf(&commands, "advise app%d-%s %[2]s %dm %dMi\n", c, name, 100+c+i, 200+c+i)
		}
	}
	return load(b, commands.String()+files.String(), "helm")
}

func BenchmarkHeadlineWriteback(b *testing.B) {
	for range b.N {
		b.StopTimer()
		s := largeRepo(b)
		workloads := s.advise(s.deploy())
		require.Len(b, workloads, 500)

		b.StartTimer()
		plan := s.prepare(workloads)
		require.NoError(b, plan.Write())
		b.StopTimer()

		for i, workload := range s.advise(s.deploy()) {
			require.Nil(b, plan.Results[i].Refusal)
			require.Empty(b, newJob(workload, &Result{}).changedContainers())
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "writeback_seconds")
}
