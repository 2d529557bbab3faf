package commands

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
)

func shop(t *testing.T) *site {
	s := newSite(t)
	s.workload(fixture{name: "api", metadata: "labels: {test: " + s.namespace + "},"})
	s.workload(fixture{spec: "replicas: 10,", advice: "[{name: app, requests: {cpu: 500m, memory: 512Mi}, reason: {cpu: Mostly idle.}}]"})
	killed := time.Now().Add(-9*time.Hour - time.Minute).Format(time.RFC3339)
	s.workload(fixture{kind: "StatefulSet", name: "db", advice: fmt.Sprintf("[{name: app, requests: {memory: 2458Mi}, lastOOM: {time: %q, floor: 2458Mi}}]", killed)})
	s.workload(fixture{kind: "CronJob", name: "report", advice: "none"})
	return s
}

func TestGetPutsTheGreatestWasteFirstAndTotalsBelow(t *testing.T) {
	assert.Equal(t, `NAME             PODS   CONTAINER   CPU        MEMORY         FREES CPU   FREES MEMORY   REASON
deployment/web   10     app         1 → 500m   1Gi → 512Mi    5           5Gi            needs less
deployment/api   2      app         1 → 250m   1Gi → 300Mi    1500m       1448Mi         needs less
statefulset/db   2      app         1          1Gi → 2458Mi   0           -2868Mi        OOM killed 9h ago
cronjob/report   1      app         1          1Gi            -           -              no advice: it has not run yet (schedule "@daily"); advice comes 5 minutes after its first run

Total of 4 workloads, 3 with advice:
  CPU      15 → 8500m      frees 6500m (43%)
  Memory   15Gi → 11.4Gi   frees 3700Mi (24%)
`, shop(t).ok("get"))
}

func TestGetTakesKubectlsFormsAndFormats(t *testing.T) {
	s := shop(t)
	for line, want := range map[string]string{
		"sts":                        "db",
		"deployments.apps,cj":        "web api report",
		"deployment api":             "api",
		"deployments.v1.apps/api":    "api",
		"statefulsets/db deploy/web": "web db",
		"-A -l test=" + s.namespace:  "api",
		"-l test=none":               "",
	} {
		var names []string
		for _, item := range decode[struct{ Items []struct{ Name string } }](t, s.ok(strings.Fields("get -o json "+line)...)).Items {
			names = append(names, item.Name)
		}
		assert.Equal(t, want, strings.Join(names, " "), line)
	}

	var summary struct {
		Total struct{ Recommended map[string]int64 }
	}
	require.NoError(t, yaml.Unmarshal([]byte(s.ok("get", "-o", "yaml")), &summary))
	assert.Equal(t, map[string]int64{"cpuMillicores": 8500, "memoryBytes": 11660 << 20}, summary.Total.Recommended)
	assert.Regexp(t, `^deployment/web .* 2 → 1 +2Gi → 1Gi .*CPU: Mostly idle\.\n$`, s.ok("get", "deploy/web", "-o", "wide", "--no-headers"))

	r := s.snug("get", "deploy", "gone", "api")
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.out, "deployment/api")
}

func TestAWorkloadNeedsMoreIfAnyContainerDoes(t *testing.T) {
	s := newSite(t)
	const small = "{name: small, image: app, resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 64Mi}}}"
	const app, advice = "{name: app, image: app, " + roomy + "}", "[{name: app, requests: {cpu: 100m, memory: 1Gi}}, {name: small, %s}]"
	for name, c := range map[string]struct{ pod, small, want string }{
		"beside":   {"containers: [" + app + ", " + small + "]", "requests: {cpu: 364m}", "needs more CPU"},
		"init":     {"containers: [" + app + "], initContainers: [" + small + "]", "role: init, requests: {memory: 128Mi}", "needs more memory, less CPU"},
		"injected": {"containers: [" + app + "]", "injected: true, requests: {cpu: 364m}, running: {requests: {cpu: 100m}}", "needs more CPU"},
		"capped":   {"containers: [" + app + ", " + small + "]", "capped: true, requests: {cpu: 100m}", "needs more than its maximum"},
		"enough":   {"containers: [" + app + ", " + small + "]", "requests: {cpu: 100m}", "needs less"},
	} {
		s.workload(fixture{name: name, pod: c.pod, advice: fmt.Sprintf(advice, c.small)})
		assert.Equal(t, c.want, decode[struct{ Items []struct{ Verdict string } }](t, s.ok("get", "deploy/"+name, "-o=json")).Items[0].Verdict, name)
	}
}

func TestGetNeedsOnlyTheRightToReadWorkloads(t *testing.T) {
	s := shop(t)
	everything := s.ok("get")
	s.user("[{apiGroups: [apps, batch], resources: [deployments, statefulsets, daemonsets, cronjobs], verbs: [get, list]}]")
	assert.Equal(t, result{out: everything}, s.snug("get"))
	s.fails("forbidden", "get", "-A")

	r := s.snug("explain", "deploy/web")
	assert.Zero(t, r.code)
	assert.Contains(t, r.out, "Mostly idle.")
	assert.Contains(t, r.err, "--aggregator-namespace")
}

func TestGetSaysWhichKindsItMayNotRead(t *testing.T) {
	s := shop(t)
	s.user("[{apiGroups: [apps], resources: [deployments], verbs: [list]}]")
	r := s.snug("get")
	assert.Zero(t, r.code)
	assert.Contains(t, r.out, "deployment/web")
	assert.Contains(t, r.err, "may not list the kind StatefulSet")
}

func TestGetSaysWhyThereIsNoAdvice(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, result{err: "No workloads found in " + s.namespace + " namespace.\n"}, s.snug("get"))
	for why, f := range map[string]fixture{
		"the first advice comes in about": {name: "new"},
		"it has no pods":                  {name: "idle", spec: "replicas: 0,"},
		"it opts out":                     {name: "ignored", annotations: "policy.snug.dev/ignore: 'true'"},
		"it has version 2":                {name: "later", annotations: `snug.dev/recommendation: '{"version": 2}'`},
	} {
		f.advice = "none"
		s.workload(f)
		assert.Contains(t, s.ok("get", "deploy/"+f.name), why)
	}
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	s := newSite(t)
	s.workload(fixture{name: "1e5", advice: `[{name: app, requests: {cpu: 250m}, reason: {cpu: "a\e[2J\tb\n"}}, {name: "=1+1", injected: true}]`})
	rows, err := csv.NewReader(strings.NewReader(s.ok("get", "-o", "csv"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 3)
	assert.Equal(t, []string{"'1e5", "2", "app", "app", "1000", "1073741824", "250"}, rows[1][2:9])
	assert.Equal(t, "'=1+1", rows[2][4])
	for _, args := range [][]string{{"get", "-o", "wide"}, {"explain", "deploy/1e5"}} {
		assert.Contains(t, s.ok(args...), "a\uFFFD[2J b")
	}
	for text, want := range map[string]string{"mar-1": "'mar-1", "true": "'true", " @x": "' @x", "market": "market", "web-1": "web-1"} {
		assert.Equal(t, want, format.CSVText(text))
	}
}

func TestCompletionWorksAloneAndUnderKubectl(t *testing.T) {
	s := shop(t)
	run := func(args ...string) string {
		var out bytes.Buffer
		require.Zero(t, Run(t.Context(), "v1.2.3", args, genericiooptions.IOStreams{Out: &out, ErrOut: &bytes.Buffer{}}))
		return out.String()
	}
	complete := func(line string) string {
		return run(strings.Split(strings.Replace(line, "FLAGS", "--kubeconfig "+s.kubeconfig+" --cache-dir "+s.Dir+"/cache -n "+s.namespace, 1), " ")...)
	}
	assert.Equal(t, "deploy/api\ndeploy/web\n:4\n", complete("snug __complete apply FLAGS deploy/"))
	assert.Equal(t, "db\n:4\n", complete("kubectl_complete-snug get FLAGS sts d"))
	assert.Equal(t, "daemonset/\ndeployment/\n:6\n", complete("snug __complete explain d"))
	assert.Equal(t, "kube-system\n:4\n", complete("snug __complete get FLAGS -n kube-s"))
	assert.Contains(t, run("/bin/kubectl-snug", "get", "--help"), "kubectl snug get")
	assert.Equal(t, "snug version v1.2.3\n", run("snug", "--version"))
}
