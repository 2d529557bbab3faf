package writeback

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
)

// fetchScript names the chart in each way. Version 0.2.0, which fits the range, is served too and does not render.
const fetchScript = `use charts/web node_modules/web
deploy shop helm.toolkit.fluxcd.io/name=range helm template range node_modules/web
deploy shop helm.toolkit.fluxcd.io/name=oci helm template oci node_modules/web
deploy shop argocd.argoproj.io/tracking-id=argo:x helm template argo node_modules/web
deploy shop argocd.argoproj.io/tracking-id=wrapped:x helm template wrapped node_modules/web
deploy shop helm template inflated node_modules/web
advise range-web app 110m -
advise oci-web app 120m -
advise argo-web app 130m -
advise wrapped-web app 140m -
advise inflated-web app 150m -
-- flux.yaml --
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {url: "http://HOST/private/"}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: web}, spec: {url: "oci://HOST/charts/web", ref: {tag: 0.1.0}, insecure: true}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: oci, namespace: shop}, spec: {chartRef: {kind: OCIRepository, name: web}}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: range, namespace: shop}
spec: {chart: {spec: {chart: web, version: 0.x, sourceRef: {kind: HelmRepository, name: charts}}}}
-- argo.yaml --
apiVersion: v1
kind: List
items:
- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: argo}, spec: {source: {repoURL: HOST/charts, chart: web, targetRevision: 0.1.0}}}
- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: wrapped}, spec: {source: {path: wrapper}}}
- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: unselected}, spec: {source: {repoURL: "http://HOST/never", chart: a}}}
-- wrapper/Chart.yaml --
{apiVersion: v2, name: wrapper, version: 1.0.0, dependencies: [{name: web, version: ^0.1.0, repository: "http://HOST/public"}]}
-- wrapper/values.yaml --
web: {}
-- overlay/kustomization.yaml --
helmCharts: [{name: web, releaseName: inflated, version: 0.1.0, repo: "http://HOST/public"}]
`

// serveCharts runs an OCI registry, a public repository and one that needs a login, and counts their requests.
func serveCharts(t *testing.T, dir string) (host string, requests *atomic.Int32) {
	requests, files, mux := &atomic.Int32{}, http.FileServer(http.Dir(dir)), http.NewServeMux()
	mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	mux.Handle("/public/", http.StripPrefix("/public", files))
	mux.HandleFunc("/private/", func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+password != "ab" {
			http.Error(w, "", http.StatusUnauthorized)
			return
		}
		http.StripPrefix("/private", files).ServeHTTP(w, r)
	})
	mux.HandleFunc("/never/", func(http.ResponseWriter, *http.Request) {
		t.Error("a chart was fetched that no selected workload needs")
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { requests.Add(1); mux.ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), requests
}

func TestFetch(t *testing.T) {
	for _, helm := range []string{"helm", "helm3"} {
		t.Run(helm, func(t *testing.T) {
			served := t.TempDir()
			for _, home := range []string{"HELM_CONFIG_HOME", "HELM_CACHE_HOME"} {
				t.Setenv(home, t.TempDir())
			}
			host, requests := serveCharts(t, served)
			s := load(t, strings.ReplaceAll(fetchScript, "HOST", host), helm)
			run := func(format string, args ...any) { s.output(strings.Fields("helm " + fmt.Sprintf(format, args...))) }
			workloads := s.advise(s.deploy())
			run("package node_modules/web --destination %s", served)
			s.write("node_modules/web/templates/new.yaml", `{{ fail "not the deployed version" }}`)
			run("package node_modules/web --destination %s --version 0.2.0", served)
			run("repo index %s", served)
			run("push %s/web-0.1.0.tgz oci://%s/charts --plain-http", served, host)
			before := s.files()

			requests.Store(0)
			for _, result := range s.prepare(workloads).Results {
				require.NotNil(t, result.Refusal)
				assert.Equal(t, checkout.NotFetched, result.Refusal.Kind, result.Refusal)
			}
			assert.Zero(t, requests.Load())

			s.options.Fetch = true
			assert.Regexp(t, "401 Unauthorized: log in with helm", s.prepare(workloads[:1]).Results[0].Refusal)
			run("repo add mine http://%s/private --username a --password b", host)
			settings, err := os.ReadFile(filepath.Join(os.Getenv("HELM_CONFIG_HOME"), "repositories.yaml"))
			require.NoError(t, err)
			plan := s.prepare(workloads)
			for i, file := range []string{"flux.yaml", "flux.yaml", "argo.yaml", "wrapper/values.yaml", "overlay/kustomization.yaml"} {
				require.Nil(t, plan.Results[i].Refusal)
				assert.Equal(t, file, plan.Results[i].Edits[0].File)
			}
			assert.Equal(t, before, s.files())
			after, err := os.ReadFile(filepath.Join(os.Getenv("HELM_CONFIG_HOME"), "repositories.yaml"))
			require.NoError(t, err)
			assert.Equal(t, settings, after)

			requests.Store(0)
			s.options.Fetch = false
			assert.Equal(t, plan.Diff(), s.prepare(workloads).Diff(), "from the cache")
			assert.Zero(t, requests.Load())
		})
	}
}
