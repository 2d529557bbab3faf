package integration

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/prometheus"
)

func (s *site) sendImport(method, secret string, body io.Reader) string {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.read+"/v1/import", body)
	require.NoError(s.t, err)
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func TestImportingNeedsMoreThanReading(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create("StatefulSet", "db")
	address := prometheus.Serve(t, prometheus.Fill(t, twoDays(s.ns, "db", "")))
	user, err := s.KubeconfigFor(t.Context(), s.ns, "user")
	require.NoError(t, err)
	bind := func(namespace, role string) {
		s.apply(`apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: %s, name: user}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}
subjects: [{kind: ServiceAccount, namespace: NS, name: user}]`, namespace, role)
	}
	s.apply("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {namespace: NS, name: reader}\n" +
		"rules: [{apiGroups: [apps], resources: [statefulsets], verbs: [list]}]")
	bind(s.ns, "reader")

	s.eventually(func(c *assert.CollectT) {
		out, err := s.trySnug("import", "prometheus", "--kubeconfig", user, "--url", address, "--dry-run")
		assert.NoError(c, err, out)
	})
	s.importFails("needs the Role snug-importer in the namespace "+s.home, "--kubeconfig", user, "--url", address)
	s.importFails("needs the Role snug-importer", "--kubeconfig", user, "--undo")
	require.Empty(t, s.containers(t, "StatefulSet", "db"))
	bind(s.home, "snug-importer")
	s.eventually(func(c *assert.CollectT) {
		out, err := s.trySnug("import", "prometheus", "--kubeconfig", user, "--url", address)
		assert.NoError(c, err, out)
	})
	imported := s.containers(t, "StatefulSet", "db")
	require.NotEmpty(t, imported)

	assert.Contains(t, s.sendImport("DELETE", "", nil), "401 importing needs a secret")
	assert.Contains(t, s.sendImport("DELETE", "mine", nil), "403 the ConfigMap "+s.home+"/snug-import is missing", "the CLI withdraws its secret")
	s.apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: HOME, name: snug-import}\ndata: {sha256: '%x'}", sha256.Sum256([]byte("mine")))
	assert.Contains(t, s.sendImport("DELETE", "another", nil), "403")
	assert.Contains(t, s.sendImport("DELETE", fmt.Sprintf("%x", sha256.Sum256([]byte("mine"))), nil), "403", "to read the hash is not enough")

	put := func(kind, name, containers string) string {
		return s.sendImport("PUT", "mine", strings.NewReader(fmt.Sprintf(`{"group": %q, "kind": %q, "namespace": %q, "name": %q, "containers": [%s]}`,
			resourceOf(kind).Group, kind, s.ns, name, containers)))
	}
	hour := time.Now().Truncate(time.Hour)
	kill := func(name string, at time.Time) string {
		return fmt.Sprintf(`{"name": %q, "kills": [{"time": %q}]}`, name, at.Format(time.RFC3339))
	}
	var many []string
	for i := range 65 {
		many = append(many, kill(fmt.Sprint("c", i), hour))
	}
	assert.Contains(t, put("StatefulSet", "db", "oops"), "400 the import is not valid")
	assert.Contains(t, put("StatefulSet", "a/b", ""), "is no workload")
	assert.Contains(t, put("StatefulSet", "db", kill("app", hour.Add(3*time.Hour))), "in the future")
	assert.Contains(t, put("StatefulSet", "db", fmt.Sprintf(`{"name": "app", "hours": [{"start": %q}]}`, hour.Format(time.RFC3339))), "0 minutes of CPU")
	assert.Contains(t, put("Rollout", "web", kill("app", hour)), "409 a custom controller or a group is imported only once the agents have reported")
	assert.Contains(t, put("StatefulSet", "db", strings.Join(many, ",")), "409 the history does not fit: snug keeps history for at most 64 containers")
	unsized := io.MultiReader(strings.NewReader(strings.Repeat(" ", 16<<20+1)))
	assert.Contains(t, s.sendImport("PUT", "mine", unsized), "413 one workload's history may take 16Mi at most")
	assert.Equal(t, imported, s.containers(t, "StatefulSet", "db"))
}

// clusterRoutedTo is a control plane whose connections to pods all end at one address, as they might through Konnectivity.
func clusterRoutedTo(t *testing.T, address func() string) *cluster.Cluster {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", address())
		if !assert.NoError(t, err) {
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return cluster.New(t, "--egress-selector-config-file", file(t, `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: `+socket+`}}}}]`))
}

func TestImportReachesAServiceThroughTheAPIServer(t *testing.T) {
	t.Parallel()
	var address atomic.Value
	s := prepareSite(t, clusterRoutedTo(t, func() string { return address.Load().(string) }), nil)
	s.start()
	s.create("StatefulSet", "db")
	tenant := inFrontOf(t, prometheus.Serve(t, prometheus.Fill(t, twoDays(s.ns, "db", ""))), func(w http.ResponseWriter, r *http.Request, _ string) bool {
		assert.Equal(t, "shop", r.Header.Get("X-Scope-OrgID"))
		assert.Empty(t, r.Header.Get("Authorization"))
		return false
	})
	address.Store(strings.TrimPrefix(serve(t, http.StripPrefix("/prefix", tenant)), "http://"))

	s.importFails("say where Prometheus is")
	s.apply(`---
{apiVersion: v1, kind: Service, metadata: {namespace: HOME, name: prometheus-operated}, spec: {ports: [{name: grpc, port: 10901}, {name: web, port: 9090}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: HOME, name: prometheus-node-exporter}, spec: {ports: [{port: 9100}]}}`)
	service := s.home + "/prometheus-operated"
	assert.NotContains(t, s.importFails("snug import prometheus --service "+service), "exporter")
	s.importFails("the API server answered", "--service", service)
	s.importFails("has the ports 10901, 9090", "--service", service+":80")
	s.importFails("passes no login", "--service", service, "--bearer-token-file", file(t, "sesame"))

	s.apply(`---
{apiVersion: v1, kind: Pod, metadata: {namespace: HOME, name: prometheus-0}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {namespace: HOME, name: prometheus-operated}, subsets: [{ports: [{name: web, port: 9090}],
  addresses: [{ip: 192.0.2.10, targetRef: {kind: Pod, namespace: HOME, name: prometheus-0}}]}]}`)
	_, err := s.Kubectl(t.Context(), "", "patch", "-n", s.home, "pod/prometheus-0", "--subresource=status", "-p", `{"status": {"podIP": "192.0.2.10"}}`)
	require.NoError(t, err)
	assert.Contains(t, s.imports("--service", service, "--path-prefix", "prefix", "--header", "X-Scope-OrgID: shop"), "Imported 2 days of 1 workload")
}
