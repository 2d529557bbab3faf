package writeback

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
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

func BenchmarkHeadlineWriteback(b *testing.B) { measure(b, "writeback", 500, largeRepo) }

func measure(b *testing.B, name string, count int, repo func(*testing.B) *script) {
	var cpu float64
	for range b.N {
		b.StopTimer()
		s := repo(b)
		workloads := s.advise(s.deploy())
		require.Len(b, workloads, count)

		cpu -= cpuSeconds(b)
		b.StartTimer()
		plan := s.prepare(workloads)
		require.NoError(b, plan.Write())
		b.StopTimer()
		cpu += cpuSeconds(b)

		for i, workload := range s.advise(s.deploy()) {
			require.Nil(b, plan.Results[i].Refusal)
			require.Empty(b, newJob(workload, &Result{}).changedContainers())
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), name+"_seconds")
	b.ReportMetric(cpu/float64(b.N), name+"_cpu_seconds")
}

// libraryRepo has 35 HelmReleases of one library chart, each in a folder that a Kustomization of its own deploys.
func libraryRepo(b *testing.B) *script {
	const kustomization = "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: app%d, namespace: flux-system}\n" +
		"spec: {path: apps/app%[1]d, targetNamespace: home, sourceRef: {kind: GitRepository, name: flux-system}}\n"
	const release = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app%d, namespace: home}
spec:
  chart: {spec: {chart: library, version: 1.2.0, sourceRef: {kind: HelmRepository, name: charts}}}
  values:
    controllers:
      main:
        containers:
          app:
            image: {repository: example.com/app%[1]d, tag: v1}
            resources: %s
    volumes: {cache: {type: emptyDir}}
`
	commands, files, cluster := "use ../charts/library library\n", "", "-- cluster.yaml --\n"
	for i := range 35 {
		commands += fmt.Sprintf("deploy home release library cat apps/app%d/release.yaml\nadvise app%[1]d app %dm %dMi\n", i, 200+i, 300+i)
		files += fmt.Sprintf("-- apps/app%d/kustomization.yaml --\nresources: [release.yaml]\n-- apps/app%[1]d/release.yaml --\n", i)
		files += fmt.Sprintf(release, i, []string{"{requests: {cpu: 100m}, limits: {memory: 1Gi}}", "{}"}[i%2])
		cluster += fmt.Sprintf(kustomization, i)
	}
	return load(b, commands+files+cluster, "helm")
}

func BenchmarkHeadlineWritebackLibraryChart(b *testing.B) { measure(b, "library", 35, libraryRepo) }

// cpuSeconds counts helm's too.
func cpuSeconds(b *testing.B) (seconds float64) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		require.NoError(b, unix.Getrusage(who, &usage))
		seconds += time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	return seconds
}
