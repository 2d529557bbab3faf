package commands

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/unit"
)

// hpa targets the Deployment web, unless scaled names another object.
func hpa(metric string, scaled ...string) string {
	return fmt.Sprintf("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaler}, spec: {minReplicas: 2, maxReplicas: 20, scaleTargetRef: {%s}, metrics: [%s]}}",
		append(scaled, "apiVersion: apps/v1, kind: Deployment, name: web")[0], metric)
}

func cpuTarget(target string) string {
	return "{type: Resource, resource: {name: cpu, target: {" + target + "}}}"
}

var halfTheRequest = cpuTarget("type: Utilization, averageUtilization: 50")

type sums struct{ CPUMillicores, MemoryBytes int64 }

type getOutput struct {
	Total struct {
		Requested, Recommended, Freed, TemplateExtra, FreedWithHPA sums
		Held                                                       []struct {
			By, FreedBy string
			Amount      sums
		}
	}
}

func (s *site) totals() getOutput { return decode[getOutput](s.t, s.ok("get", "-o", "json")) }

func (o getOutput) held() map[string]sums {
	held := map[string]sums{}
	for _, h := range o.Total.Held {
		held[h.By] = h.Amount
	}
	return held
}

func TestAnOperatorsWorkloadIsRefusedWithTheNumbersForItsOwner(t *testing.T) {
	for _, controller := range []string{"true", "false"} {
		s := newSite(t)
		web := s.workload(fixture{metadata: "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: x, controller: " + controller + "}],"})
		s.fails("the operator of Database db manages it and would revert the change; in Database db, set app: {requests: {cpu: 250m, memory: 300Mi}", "apply", "deploy/web", "--yes")
		s.untouched(web)
		s.ok("apply", "deploy/web", "--yes", "--force=managed")
		assert.Equal(t, resized, s.sizes(web))
	}
}

func TestPatchesOfSeveralWorkloadsWorkInAnOverlayThatSetsTheNamespace(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	web, api := fixture{}, fixture{name: "api"}
	s.workload(web)
	s.workload(api)
	s.workload(fixture{kind: "StatefulSet", name: "db", metadata: "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: x}],"})
	r := s.snug("apply", "--all", "-o", "patch")
	require.Zero(t, r.code, r.err)
	assert.Contains(t, r.err, "statefulset/db is left out, since an operator makes it: in Database db, set app: {requests: {cpu: 250m")
	for name, text := range map[string]string{
		"resources.yaml": r.out, "web.yaml": string(must(yaml.Marshal(s.parse(web.manifest())))), "api.yaml": string(must(yaml.Marshal(s.parse(api.manifest())))),
		"kustomization.yaml": "namespace: " + s.namespace + "\nresources: [web.yaml, api.yaml]\npatches: [{path: resources.yaml}]",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	assert.Equal(t, 2, strings.Count(s.kubectl("kustomize", dir), "cpu: 250m\n"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestADryRunOfAManagedWorkloadShowsTheDiffAndThenTheRefusal(t *testing.T) {
	s := newSite(t)
	s.workload(fixture{annotations: "argocd.argoproj.io/tracking-id: 'shop:x',"})
	r := s.snug("apply", "deploy/web", "--dry-run")
	assert.Regexp(t, `cpu request +1 +→ +250m`, r.out)
	assert.Contains(t, r.err, "refused: Argo CD application shop manages it")
}

func TestThePlannerKeepsWhatOthersDependOnThoughTheAdviceDoesNot(t *testing.T) {
	const small = "[{name: app, requests: {cpu: 131m, memory: 575Mi}, limits: {cpu: 262m, memory: 575Mi}}]"
	container := func(more string) string { return "containers: [{name: app, image: app, " + roomy + ", " + more + "}]" }
	for name, test := range map[string]struct {
		f           fixture
		other, want string
	}{
		"an AverageValue target": {fixture{}, hpa(cpuTarget("type: AverageValue, averageValue: 800m")), "app 131m/924m 575Mi/575Mi"},
		"an HPA on the owner": {
			fixture{metadata: "ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: main, uid: x, controller: true}],"},
			hpa(halfTheRequest, "apiVersion: example.com/v1, kind: Shop, name: main"), "app 1/2 575Mi/575Mi",
		},
		"a heap that was set since": {
			fixture{pod: container("env: [{name: X, value: -Xmx512m}]")}, "{apiVersion: v1, kind: ConfigMap, metadata: {name: env}}", "app 131m/262m 575Mi/896Mi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			test.f.advice = small
			web := s.workload(test.f)
			s.create(test.other)
			shown := s.totals().Total.Recommended
			s.ok("apply", "deploy/web", "--yes", "--force=managed")
			assert.Equal(t, test.want, s.sizes(web))
			assert.Equal(t, shown, s.totals().Total.Requested)
		})
	}
}

func TestARaisedLimitIsWhatFitsUnderAPodMaximum(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: LimitRange, metadata: {name: pods}, spec: {limits: [{type: Pod, max: {memory: 2Gi}}]}}")
	web := s.workload(fixture{
		pod: `containers: [{name: app, image: app, resources: {requests: {memory: 512Mi}, limits: {memory: 1Gi}}},
  {name: other, image: app, resources: {limits: {memory: 512Mi}}}]`,
		advice: "[{name: app, requests: {memory: 1229Mi}, limits: {memory: 2458Mi}, lastOOM: {time: '2026-01-01T00:00:00Z', cause: limit, floor: 1229Mi}}]",
	})
	s.ok("apply", "deploy/web", "--yes")
	assert.Equal(t, "app 0/0 1229Mi/1536Mi, other 0/0 0/512Mi", s.sizes(web))
	s.admits(web)
}

func TestAMeshsProxyIsSizedByItsAnnotations(t *testing.T) {
	const proxy = `requests: {cpu: 20m, memory: 1229Mi}, limits: {cpu: 400m, memory: 2458Mi}, injected: true,
  running: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "2", memory: 1Gi}}`
	for container, want := range map[string]string{
		"istio-proxy": `{"sidecar.istio.io/proxyCPU":"20m","sidecar.istio.io/proxyCPULimit":"400m",
			"sidecar.istio.io/proxyMemory":"1229Mi","sidecar.istio.io/proxyMemoryLimit":"2458Mi"}`,
		"linkerd-proxy": `{"config.linkerd.io/proxy-cpu-request":"20m","config.linkerd.io/proxy-cpu-limit":"400m",
			"config.linkerd.io/proxy-memory-request":"1229Mi","config.linkerd.io/proxy-memory-limit":"2458Mi"}`,
	} {
		s := newSite(t)
		s.workload(fixture{advice: "[{name: " + container + ", role: app, " + proxy + "}]"})
		annotations := func() string {
			return s.kubectl("get", "deploy/web", "-o=jsonpath={.spec.template.metadata.annotations}")
		}
		assert.Contains(t, s.ok("apply", "deploy/web", "-o", "patch"), ": 2458Mi")
		s.ok("apply", "deploy/web", "--yes")
		assert.JSONEq(t, want, annotations())
		assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "unchanged")
		s.ok("apply", "deploy/web", "--yes", "--undo")
		assert.Empty(t, annotations())
	}
	s := newSite(t)
	s.workload(fixture{advice: "[{name: vault-agent, role: app, " + proxy + "}]"})
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "in whatever injects it, set {requests: {cpu: 20m, memory: 1229Mi}, limits: {cpu: 400m, memory: 2458Mi}}")
}

func TestTotalsGoByWhatPodsRequestAndSayWhatIsHeld(t *testing.T) {
	const mi = int64(unit.Mi)
	s := newSite(t)
	s.workload(fixture{name: "resized", advice: `[{name: app, requests: {cpu: 400m, memory: 1Gi}, running: {requests: {cpu: 400m, memory: 1Gi}}}]`})
	total := s.totals().Total
	assert.Equal(t, []sums{{800, 2048 * mi}, {}, {1200, 0}}, []sums{total.Requested, total.Freed, total.TemplateExtra})
	assert.Contains(t, s.ok("get"), "they would request 1200m more CPU")

	s = newSite(t)
	s.workload(fixture{advice: `[{name: app, requests: {cpu: 900m, memory: 512Mi}, held: {limitRatio: {cpu: 500m}, minimum: {memory: 100Mi}}},
  {name: logs, role: app, injected: true, requests: {cpu: 20m, memory: 64Mi}, running: {requests: {cpu: 100m, memory: 64Mi}}}]`})
	all := s.totals()
	assert.Equal(t, []sums{{2200, 2176 * mi}, {200, 1024 * mi}}, []sums{all.Total.Requested, all.Total.Freed})
	assert.Equal(t, map[string]sums{"limit-ratio": {1000, 0}, "sidecar": {160, 0}, "minimum": {0, 200 * mi}}, all.held())
	assert.Regexp(t, `(?s)logs +100m → 20m.*Held back besides: CPU 1160m \(53%\).*limit ratios +1 +0 +the policy limits=keep`, s.ok("get"))

	s = newSite(t)
	s.workload(fixture{kind: "CronJob", advice: "[{name: app, requests: {cpu: 520m, memory: 64Mi}}], meanPods: 0.125"})
	assert.Equal(t, sums{60, 120 * mi}, s.totals().Total.Freed)
}

func TestAnObjectWithNoTemplateShowsWhatItsPodsRequest(t *testing.T) {
	s := newSite(t)
	s.create(`{apiVersion: example.com/v1, kind: Rollout, metadata: {name: nightly, annotations: {snug.dev/recommendation:
  '{"version": 1, "meanPods": 1, "containers": [{"name": "main", "role": "app", "requests": {"cpu": "364m"}, "running": {"requests": {"cpu": "2"}}}]}'}}}`)
	out := s.ok("get", "rollout/nightly")
	assert.Regexp(t, `main +2 → 364m .*no template to change`, out)
	assert.NotContains(t, out, "injected")
	s.fails("no pod template to change", "apply", "rollout/nightly", "--yes")
}

func TestASettingThatIsRefusedOrIdleIsShownEverywhere(t *testing.T) {
	for annotations, want := range map[string]string{
		"policy.snug.dev/mem-max: 1GB, policy.snug.dev/limits: keep,": `policy.snug.dev/mem-max is "1GB"`,
		"policy.snug.dev/ap.mem-max: 1Gi,":                            "policy.snug.dev/ap.* do nothing",
	} {
		s := newSite(t)
		s.workload(fixture{annotations: annotations})
		for _, args := range [][]string{{"get"}, {"explain", "deploy/web", "--aggregator-url=http://127.0.0.1:1"}, {"apply", "deploy/web", "--dry-run"}} {
			r := s.snug(args...)
			assert.Contains(t, strings.Join(strings.Fields(r.out+r.err), " "), want, args)
		}
	}
}

func TestOfTwoCopiesOfTheAdviceTheNewerStands(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{advice: "[{name: app, requests: {memory: 251Mi}}], asOf: '2026-01-01T00:00:00Z'"})
	s.create(`{apiVersion: analysis.crane.io/v1alpha1, kind: Recommendation, metadata: {name: web, annotations: {snug.dev/recommendation:
  '{"version": 1, "asOf": "2026-01-02T00:00:00Z", "containers": [{"name": "app", "requests": {"memory": "1229Mi"}}]}'}},
  spec: {type: Resource, targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	s.ok("apply", "deploy/web", "--yes")
	assert.Equal(t, "app 1/2 1229Mi/2458Mi", s.sizes(web))
}

func TestARecordThatARollbackBroughtBackIsNotUndone(t *testing.T) {
	s := newSite(t)
	manager, err := s.StartControllerManager("deployment")
	require.NoError(t, err)
	t.Cleanup(manager.Kill)
	web := s.workload(fixture{})
	revision := func(n string) {
		s.kubectl("wait", "deploy/web", "--timeout=3m", `--for=jsonpath={.metadata.annotations.deployment\.kubernetes\.io/revision}=`+n)
	}
	revision("1")
	s.ok("apply", "deploy/web", "--yes")
	revision("2")
	s.kubectl("patch", "deploy/web", "--subresource=status", "--type=merge", "-p",
		`{"metadata": {"annotations": {"snug.dev/recommendation": "{\"version\": 1, \"containers\": [{\"name\": \"app\", \"requests\": {\"cpu\": \"100m\"}}]}"}}}`)
	s.ok("apply", "deploy/web", "--yes")
	revision("3")
	s.kubectl("rollout", "undo", "deploy/web")
	require.Equal(t, resized, s.sizes(web))
	s.fails("`kubectl rollout undo` or the like has brought it back", "apply", "deploy/web", "--yes", "--undo")
	assert.Equal(t, resized, s.sizes(web))
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	s := newSite(t)
	s.workload(fixture{})
	for _, args := range [][]string{{"get"}, {"get", "-o", "json"}, {"apply", "deploy/web", "-o", "patch"}, {"get", "--help"}} {
		r := s.run(t.Context(), fullDisk{}, args...)
		assert.Equal(t, 1, r.code, args)
		assert.Equal(t, 1, strings.Count(r.err, "no space left"), r.err)
	}
}

// interrupter presses Ctrl-C once some text is printed.
type interrupter struct {
	at    string
	press func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(i.at)) {
		i.press()
	}
	return len(p), nil
}

func TestAnInterruptedApplySaysWhatWasDoneAndWhatRemains(t *testing.T) {
	s := newSite(t)
	a, b := s.workload(fixture{name: "a"}), s.workload(fixture{name: "b"})
	s.workload(fixture{name: "c"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := s.run(ctx, interrupter{"patched", cancel}, "apply", "--all", "--yes")
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.err, "interrupted: 1 workload changed, as listed above, and 2 not: deployment/b, deployment/c.")
	assert.Equal(t, resized, s.sizes(a))
	s.untouched(b)
}
