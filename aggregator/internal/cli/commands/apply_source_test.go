package commands

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/tools"
)

// checkout is a directory of files, and the commands that deploy it.
type checkout struct {
	*site
	dir string
}

func (s *site) checkout(files map[string]string) checkout {
	s.t.Setenv("PATH", filepath.Dir(tools.Need(s.t, "helm"))+":"+os.Getenv("PATH"))
	c := checkout{s, s.t.TempDir()}
	for name, text := range files {
		require.NoError(s.t, os.MkdirAll(filepath.Dir(c.dir+"/"+name), 0o755))
		require.NoError(s.t, os.WriteFile(c.dir+"/"+name, []byte(text), 0o644))
	}
	return c
}

func (c checkout) read(name string) string {
	text, err := os.ReadFile(c.dir + "/" + name)
	require.NoError(c.t, err)
	return string(text)
}

// advise annotates a Deployment as the aggregator would.
func (s *site) advise(name, advice string) {
	s.kubectl("annotate", "--overwrite", "deploy/"+name, annotation.Key+"="+s.parse(fixture{advice: advice}.manifest()).GetAnnotations()[annotation.Key])
}

func deployment(name, resources string) string {
	return fixture{name: name, advice: "none", pod: "containers: [{name: app, image: app, " + resources + "}]"}.manifest() + "\n"
}

const killed = `[{name: app, requests: {cpu: "1", memory: 1050Mi}, limits: {cpu: "2", memory: 2100Mi}, reason: {memory: "Killed <b>@all</b> | #1."},
  lastOOM: {time: "2026-03-02T10:00:00Z", cause: limit, floor: 1050Mi}}]`

func TestOnceTheCheckoutIsDeployedNothingIsLeftToFree(t *testing.T) {
	s := newSite(t)
	c := s.checkout(map[string]string{
		"plain/web.yaml":                  "# The shop's front.\n" + deployment("web", roomy) + "---\n" + hpa(halfTheRequest) + "\n",
		"base/api.yaml":                   deployment("api", roomy),
		"base/kustomization.yaml":         "resources: [api.yaml]\n",
		"prod/kustomization.yaml":         "namespace: " + s.namespace + "\nresources: [../base]\n",
		"staging/kustomization.yaml":      "namespace: staging\nresources: [../base]\n",
		"chart/Chart.yaml":                "{apiVersion: v2, name: queue, version: 1.0.0}\n",
		"chart/values.yaml":               "broker:\n  size:\n    requests: {cpu: 1, memory: 1Gi} # a guess\n",
		"chart/templates/deployment.yaml": deployment("queue", "resources: {{ toJson .Values.broker.size }} "),
	})
	deploy := func() {
		s.kubectl("apply", "-f", c.dir+"/plain")
		s.kubectl("apply", "-k", c.dir+"/prod")
		rendered, err := exec.CommandContext(t.Context(), "helm", "template", "queue", c.dir+"/chart").Output()
		require.NoError(t, err)
		_, err = s.Kubectl(t.Context(), string(rendered), "apply", "-n", s.namespace, "-f", "-")
		require.NoError(t, err)
	}
	deploy()
	s.advise("web", jointAdvice)
	s.advise("api", "")
	s.advise("queue", "")
	s.kubectl("annotate", "deploy/api", "argocd.argoproj.io/tracking-id=shop:apps/Deployment:shop/api")
	s.kubectl("annotate", "deploy/queue", "meta.helm.sh/release-name=queue")
	before, live := s.totals().Total, s.kubectl("get", "deploy,hpa", "-o=yaml")
	s.user("[{apiGroups: [apps, batch, autoscaling], resources: ['*'], verbs: [get, list]}]")

	assert.Contains(t, s.ok("apply", "--all", "--with-hpa", "--to", c.dir, "--dry-run"), "+    requests: {cpu: 250m, memory: 300Mi} # a guess\n")
	assert.Contains(t, c.read("chart/values.yaml"), "cpu: 1,")
	assert.Regexp(t, `(?s)chart/values.yaml:3 +app cpu request +1 +→ +250m.*Edited 4 files for 3 workloads. In all: CPU frees 3888m`, s.ok("apply", "--all", "--with-hpa", "--to", c.dir))
	assert.Equal(t, "No file changed.\n", s.ok("apply", "--all", "--with-hpa", "--to", c.dir))
	assert.Equal(t, live, s.kubectl("get", "deploy,hpa", "-o=yaml"))
	assert.Equal(t, deployment("api", roomy), c.read("base/api.yaml"))

	deploy()
	s.advise("web", "[{name: app, requests: {cpu: 556m, memory: 1Gi}}]")
	after := s.totals().Total
	assert.Equal(t, asValue, s.target())
	assert.Equal(t, before.Requested.CPUMillicores-3888, after.Requested.CPUMillicores)
	assert.Equal(t, []sums{{}, {}}, []sums{after.Freed, after.FreedWithHPA})
}

func TestTheDescriptionHasKillsFirstAndWhatWasLeft(t *testing.T) {
	s := newSite(t)
	c := s.checkout(map[string]string{"a_b.yaml": deployment("big", roomy) + "---\n" + deployment("killed", roomy) + "---\n" + deployment("near", roomy) +
		"---\n" + deployment("drifted", roomy)})
	s.kubectl("apply", "-f", c.dir)
	s.advise("big", "")
	s.advise("killed", killed)
	s.advise("near", "[{name: app, requests: {cpu: 950m, memory: 1Gi}}]")
	s.workload(fixture{name: "absent"})
	s.kubectl("set", "resources", "deploy/drifted", "--requests=cpu=2")
	s.advise("drifted", "")

	r := s.snug("apply", "--all", "--to", c.dir, "-o", "markdown")
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.err, "Skipped 1 workload with a change below --min-change")
	assert.Regexp(t, `(?s)^## Right-size 2 workloads\n\nIn all: CPU frees 1500m .*deployment/killed.*OOM-killed\*\* at 2026-03-02 10:00 UTC.*`+
		`\| app memory request \| 1Gi \| 1050Mi \| a\\_b.yaml:3 \|.*deployment/big.*## Left as they are\n\n- .deployment/drifted.: [^\n]*\n$`, r.out)
	assert.Contains(t, r.out, `Killed &lt;b&gt;@&#8288;all&lt;/b&gt; \| #&#8288;1.`)
	assert.NotContains(t, c.read("a_b.yaml"), "950m")
	s.ok("apply", "deploy/near", "--to", c.dir, "--min-change=5")
	assert.Contains(t, c.read("a_b.yaml"), "950m")
	assert.Contains(t, s.ok("apply", "deploy/absent", "-o", "markdown"), "| app | cpu request | 1 | 250m | -75% |")
}

func TestThePlannersChecksGuardACheckoutToo(t *testing.T) {
	s := newSite(t)
	c := s.checkout(map[string]string{"web.yaml": deployment("web", roomy)})
	s.workload(fixture{provisional: true})
	for says, flag := range map[string]string{
		"provisional": "--yes", "such as 10%": "--min-change=much", "--source nonsense": "--source=nonsense", "use one": "-o=patch", "[to undo]": "--undo",
	} {
		s.fails(says, "apply", "deploy/web", "--to", c.dir, flag)
	}
	s.fails("no such file", "apply", "deploy/web", "--force", "--to", c.dir+"/missing")
	assert.Equal(t, deployment("web", roomy), c.read("web.yaml"))
}

const release = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: queue},
  spec: {chart: {spec: {chart: queue, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {url: "%s"}}
`

// fromRepository is a checkout with a HelmRelease, whose chart is served on loopback and whose Deployment has advice.
func (s *site) fromRepository() checkout {
	served := s.checkout(map[string]string{
		"queue/Chart.yaml":       "{apiVersion: v2, name: queue, version: 1.0.0}\n",
		"queue/values.yaml":      "resources: {requests: {cpu: 1, memory: 1Gi}}\n",
		"queue/templates/a.yaml": deployment("queue", "resources: {{ toJson .Values.resources }} "),
	})
	served.shell("helm package queue && helm repo index .")
	server := httptest.NewServer(http.FileServer(http.Dir(served.dir)))
	s.t.Cleanup(server.Close)
	_, err := s.Kubectl(s.t.Context(), served.shell("helm template queue queue"), "apply", "-n", s.namespace, "-f", "-")
	require.NoError(s.t, err)
	s.advise("queue", "")
	s.kubectl("label", "deploy/queue", "helm.toolkit.fluxcd.io/name=queue")
	return s.checkout(map[string]string{"release.yaml": fmt.Sprintf(release, server.URL)})
}

func (c checkout) shell(script string, env ...string) string {
	cmd := exec.CommandContext(c.t.Context(), "bash", "-e", "-c", script)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), env...)
	output, err := tools.Output(cmd)
	require.NoError(c.t, err)
	return output
}

func TestWhatIsLeftIsCountedByCause(t *testing.T) {
	s := newSite(t)
	c := s.fromRepository()
	for _, name := range []string{"a", "b", "c", "d"} {
		s.workload(fixture{name: name})
	}
	t.Setenv("SNUG_CACHE", tools.Dir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	const others = "Left 4 workloads not deployed from this checkout (deployment/a, deployment/b, deployment/c, …): " +
		"run snug on their own repository, or name one to see why.\n"

	r := s.snug("apply", "--all", "--to", c.dir)
	assert.Equal(t, 1, r.code)
	assert.Equal(t, others+"Left 1 workload from a chart that is not fetched (deployment/queue): add --fetch.\n", r.err)
	r = s.snug("apply", "--all", "--to", c.dir, "--fetch")
	assert.Zero(t, r.code)
	assert.Equal(t, others, r.err)
	assert.Contains(t, c.read("release.yaml"), "cpu: 250m")
	s.fails("nothing in this directory renders", "apply", "deploy/a", "--to", c.dir)
	s.fails("need --to", "apply", "deploy/a", "--fetch")
}

const kustomizationCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kustomizations.kustomize.toolkit.fluxcd.io},
  spec: {group: kustomize.toolkit.fluxcd.io, scope: Namespaced, names: {kind: Kustomization, plural: kustomizations},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestFluxsOwnObjectsSayWhichClusterThisIs(t *testing.T) {
	s := newSite(t)
	files := map[string]string{}
	for _, cluster := range []string{"eu", "us"} {
		files[cluster+"/web.yaml"] = deployment("web", roomy)
		files[cluster+".yaml"] = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n" +
			"metadata: {name: apps, namespace: " + s.namespace + "}\nspec: {path: ./" + cluster + "}\n"
	}
	c := s.checkout(files)
	s.kubectl("apply", "-f", c.dir+"/us")
	s.advise("web", "")
	s.kubectl("label", "deploy/web", "kustomize.toolkit.fluxcd.io/name=apps")
	s.fails("is in 2 places", "apply", "deploy/web", "--to", c.dir)

	require.NoError(t, s.Apply(t.Context(), "---\n"+kustomizationCRD))
	s.kubectl("wait", "--for=condition=Established", "crd/kustomizations.kustomize.toolkit.fluxcd.io")
	s.kubectl("apply", "-f", c.dir+"/us.yaml")
	assert.Contains(t, s.ok("apply", "deploy/web", "--to", c.dir), "us/web.yaml")
	require.NoError(t, os.RemoveAll(c.dir+"/us.yaml"))
	s.fails("the cluster's Flux Kustomization apps deploys us", "apply", "deploy/web", "--to", c.dir)
	assert.Equal(t, files["eu/web.yaml"], c.read("eu/web.yaml"))
}
