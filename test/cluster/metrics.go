package cluster

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ServePodMetrics takes the place of metrics-server. For each request, items returns PodMetrics in JSON.
func (c *Cluster) ServePodMetrics(t testing.TB, items func(*http.Request) []string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/apis/metrics.k8s.io/v1beta1":
			fmt.Fprint(w, `{"kind": "APIResourceList", "groupVersion": "metrics.k8s.io/v1beta1", "resources": [{"name": "pods", "namespaced": true, "kind": "PodMetrics"}]}`)
		case strings.HasSuffix(r.URL.Path, "/pods"):
			fmt.Fprintf(w, `{"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetricsList", "items": [%s]}`, strings.Join(items(r), ","))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	require.NoError(t, c.Apply(t.Context(), fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {namespace: default, name: metrics}, spec: {type: ExternalName, externalName: localhost}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io}, spec: {group: metrics.k8s.io, version: v1beta1,
  groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: metrics, port: %d}}}`,
		server.Listener.Addr().(*net.TCPAddr).Port)))
}
