package integration

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/prometheus"
)

// twoDays is the usage of a StatefulSet's pod, and last the series of its owner. Labels go into each series.
func twoDays(namespace, name, labels string) []prometheus.Series {
	to := time.Now().Add(-10 * time.Minute).Truncate(time.Hour)
	r := prometheus.Run{Namespace: namespace, Pod: name + "-0", Container: "app", From: to.Add(-2 * oneDay), To: to}
	r.Use = busy(1, r.From, r.From, prometheus.Usage{CPU: 100, Memory: 60 * unit.Mi})
	series := append(r.Scraped("kubelet", 15*time.Second, time.Minute), prometheus.Owner(namespace, "Pod", r.Pod, "StatefulSet", name, r.From, r.To))
	for i := range series {
		series[i].Name = strings.Replace(series[i].Name, "{", "{"+labels, 1)
	}
	return series
}

// inFrontOf passes on each request that answers does not answer itself. That is given the PromQL, if any.
func inFrontOf(t *testing.T, address string, answers func(w http.ResponseWriter, r *http.Request, query string) bool) http.Handler {
	target, err := url.Parse(address)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		form, _ := url.ParseQuery(string(body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); !answers(w, r, form.Get("query")) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestImportWaitsForABusyServerAndTakesNoHalfAnswer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create("StatefulSet", "db")
	address := prometheus.Serve(t, prometheus.Fill(t, twoDays(s.ns, "db", "")))

	for _, answer := range []string{
		`{"status":"success","warnings":["store 3 is down"],"data":{"resultType":"matrix","result":[]}}`,
		`{"status":"success","isPartial":true,"data":{"resultType":"matrix","result":[]}}`,
	} {
		var days atomic.Int32
		partial := inFrontOf(t, address, func(w http.ResponseWriter, _ *http.Request, query string) bool {
			if !strings.HasPrefix(query, "container_cpu_usage") || days.Add(1) < 2 {
				return false
			}
			fmt.Fprint(w, answer)
			return true
		})
		assert.Contains(t, s.importFails("its response is partial", "--url", serve(t, partial)), "--since")
		require.Empty(t, s.containers(t, "StatefulSet", "db"), "the day that was read is not used alone")
	}

	var requests atomic.Int32
	busy := inFrontOf(t, address, func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		status := map[int32]int{1: 429, 2: 503, 30: 503, 31: 429, 45: 429}[requests.Add(1)]
		if status != 0 {
			http.Error(w, map[int]string{429: "rate limit exceeded", 503: "no healthy upstream"}[status], status)
		}
		return status != 0
	})
	assert.Contains(t, s.imports("--url", serve(t, busy)), "Imported 2 days of 1 workload")
	assert.Greater(t, requests.Load(), int32(45))
	patient := s.containers(t, "StatefulSet", "db")
	s.imports("--url", address)
	assert.Equal(t, patient, s.containers(t, "StatefulSet", "db"))

	s.importFails("check --match", "--url", address, "--match", "cluster=prod")
	s.importFails("check --namespace", "--url", address, "-n", "other")
	s.importFails("scrapes the kubelets' cAdvisor", "--url", prometheus.Serve(t, t.TempDir()))
	s.importFails("check --url and --path-prefix", "--url", address, "--path-prefix", "/prometheus")
	s.importFails("raise the server's limit", "--url", prometheus.Serve(t, prometheus.Fill(t, twoDays(s.ns, "db", "")), "--query.max-samples=20"))
	s.importFails("--since 90d is not from 2h to 60d", "--url", address, "--since", "90d")
	assert.Equal(t, patient, s.containers(t, "StatefulSet", "db"), "no failure takes anything away")
}

func TestImportTellsClustersApart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create("StatefulSet", "db")
	system, err := s.Client.CoreV1().Namespaces().Get(t.Context(), "kube-system", metav1.GetOptions{})
	require.NoError(t, err)
	store := func(label string) string {
		var series []prometheus.Series
		for value, created := range map[string]int64{"staging": 1_600_000_000, "prod": system.CreationTimestamp.Unix()} {
			labels := fmt.Sprintf("%s=%q,", label, value)
			series = append(append(series, twoDays(s.ns, "db", labels)...), prometheus.Constant(
				"kube_namespace_created{"+labels+`instance="`+value+`",namespace="kube-system"}`,
				time.Now().Add(-time.Hour), time.Now().Add(time.Hour), float64(created)))
		}
		return prometheus.Serve(t, prometheus.Fill(t, series))
	}

	s.importFails("several clusters, whose label cluster is prod, staging: choose this one, as in --match cluster=prod", "--url", store("cluster"))
	address := store("site")
	s.importFails("as in --match site=prod", "--url", address)
	s.importFails("--other-cluster", "--url", address, "--match", "site=staging")
	require.Empty(t, s.containers(t, "StatefulSet", "db"))
	s.imports("--url", address, "--match", "site=staging", "--other-cluster", "--dry-run")
	assert.Contains(t, s.imports("--url", address, "--match", `site="prod"`), "Imported 2 days of 1 workload")
}

func TestWithoutKubeStateMetricsOnlyPodsThatExistAreImported(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.deployment("api")
	set := s.get(t, "ReplicaSet", "api-1")
	s.apply(`apiVersion: v1
kind: Pod
metadata: {namespace: NS, name: api-1-live-0, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-1, uid: %s, controller: true}]}
spec: {containers: [{name: app, image: app}]}`, set.GetUID())
	series := slices.DeleteFunc(append(twoDays(s.ns, "api-1-live", ""), twoDays(s.ns, "api-1-gone", "")...), func(s prometheus.Series) bool {
		return strings.HasPrefix(s.Name, "kube_") || strings.HasPrefix(s.Name, "container_memory_rss")
	})

	out := s.imports("--url", prometheus.Serve(t, prometheus.Fill(t, series)))
	assert.Contains(t, out, "only pods that still exist were joined to their workloads")
	assert.Contains(t, out, "Skipped 1 pod ("+s.ns+"/api-1-gone-0)")
	assert.Contains(t, out, "container_memory_rss is missing")
	assert.InDelta(t, 48, float64(s.history(t, "Deployment", "api").SampledMillis)/3600_000, 0.1)
}

func TestImportLogsInAndPrintsNoSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create("StatefulSet", "db")
	address := prometheus.Serve(t, prometheus.Fill(t, twoDays(s.ns, "db", "")))
	gateway := httptest.NewTLSServer(http.StripPrefix("/prometheus", inFrontOf(t, address, func(w http.ResponseWriter, r *http.Request, _ string) bool {
		user, password, _ := r.BasicAuth()
		known := r.Header.Get("Authorization") == "Bearer sesame" || user == "reader" && password == "sesame"
		if !known || r.Header.Get("X-Scope-OrgID") != "shop" {
			http.Error(w, fmt.Sprint("refused: ", r.Header, password, r.URL), http.StatusUnauthorized)
			return true
		}
		return false
	})))
	t.Cleanup(gateway.Close)
	ca := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw})))
	secret, withPassword := file(t, "sesame\r\n"), strings.Replace(gateway.URL, "//", "//reader:sesame@", 1)
	common := []string{"--since", "3h", "--dry-run", "--path-prefix", "/prometheus", "--ca-file", ca}

	for _, login := range [][]string{
		{"--url", gateway.URL, "--bearer-token-file", secret},
		{"--url", gateway.URL, "--basic-auth-user", "reader", "--basic-auth-password-file", secret},
		{"--url", gateway.URL, "--http-config-file", file(t, "authorization: {credentials: sesame}")},
		{"--url", withPassword + "?token=sesame"},
	} {
		assert.NotContains(t, s.imports(slices.Concat(common, login, []string{"--header", "X-Scope-OrgID: shop"})...), "sesame")
		assert.NotContains(t, s.importFails("--header 'X-Scope-OrgID: TENANT'", slices.Concat(common, login)...), "sesame")
	}
	for want, args := range map[string][]string{
		"name its CA with --ca-file": {"--url", withPassword + "?token=sesame"},
		"--url is not a URL":         {"--url", "https://reader:sesame@:bad"},
		"--header number 1":          {"--url", gateway.URL, "--header", "sesame"},
		"--bearer-token-file":        {"--url", gateway.URL, "--header", "Authorization: sesame"},
		"--http-config-file":         {"--url", gateway.URL, "--http-config-file", file(t, "authorization: sesame")},
		"choose one way":             {"--url", withPassword, "--bearer-token-file", secret},
	} {
		assert.NotContains(t, s.importFails(want, args...), "sesame")
	}
}
