package compat

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/tools"
)

func TestMain(m *testing.M) { cluster.Main(m, (*cluster.Cluster).InstallCRDs) }

// site is a running aggregator.
type site struct {
	*cluster.Cluster
	t                  *testing.T
	nats, health, read string
	process            *cluster.Process
	js                 jetstream.JetStream
}

func start(t *testing.T, aggregator *exec.Cmd, dataDir string, flags ...string) *site {
	t.Helper()
	s := &site{Cluster: cluster.Shared(t), t: t, nats: cluster.FreeAddress(), health: cluster.FreeAddress(), read: cluster.FreeAddress()}
	aggregator.Args = slices.Concat(aggregator.Args, []string{
		"--kubeconfig", s.Kubeconfig, "--namespace", s.Namespace(t), "--data-dir", dataDir,
		"--nats-listen", s.nats, "--listen", s.health, "--api-listen", s.read,
	}, flags)
	s.process = cluster.Run(t, aggregator)
	require.NoError(t, s.process.AwaitHTTP(t.Context(), "http://"+s.health+"/readyz"))
	conn, err := nats.Connect(s.nats, nats.NoReconnect())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn)
	require.NoError(t, err)
	return s
}

func (s *site) eventually(check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, cluster.Patience, 50*time.Millisecond)
}

func fetch(t require.TestingT, address string) []byte {
	response, err := http.Get("http://" + address)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return body
}

func (s *site) historyURL(kind, namespace, name string) string {
	return s.read + "/v1/history?" + url.Values{"group": {"apps"}, "kind": {kind}, "namespace": {namespace}, "name": {name}}.Encode()
}

func decode[T any](t require.TestingT, data []byte) (value T) {
	require.NoError(t, json.Unmarshal(data, &value))
	return value
}

// history has what the tests read of /v1/history by name.
type history struct {
	Advice, Computed annotation.Recommendation
	Containers       []struct {
		SampledMillis uint64
		Kills         []struct{ Limit unit.Bytes }
	}
}

func (s *site) assertNoProblems() {
	assert.Empty(s.t, decode[struct{ Problems []any }](s.t, fetch(s.t, s.read+"/v1/status")).Problems)
}

// snug runs a command line that must succeed.
func (s *site) snug(c checkout, args ...string) []byte {
	s.t.Helper()
	out, err := tools.Output(exec.Command(c.program("snug"), append(args, "--kubeconfig", s.Kubeconfig, "--aggregator-url", "http://"+s.read)...))
	require.NoError(s.t, err)
	return []byte(out)
}

// killedPod runs a real agent beside a real container, which is killed once at 64Mi and then lives on.
func (s *site) killedPod(c checkout, namespace string) (agentMetrics string) {
	n, health := node.New(s.t, s.Cluster, node.Options{}), cluster.FreeAddress()
	agent := cluster.Run(s.t, exec.Command(c.program("snug-agent"), append(n.AgentArgs("nats://"+s.nats), "--listen", health, "--window=1s")...))
	require.NoError(s.t, agent.AwaitHTTP(s.t.Context(), "http://"+health+"/readyz"))
	_, err := n.Deploy(s.t.Context(), node.Workload{Kind: "StatefulSet", Namespace: namespace, Name: "killed", Containers: []node.Container{{
		Requests: unit.Resources{CPU: 100, Memory: 32 * unit.Mi}, Limits: unit.Resources{Memory: 64 * unit.Mi},
		Load: []string{"cpu=20m", "wait=2s", "child=100Mi"},
	}}})
	require.NoError(s.t, err)
	s.awaitKilled(namespace)
	return health + "/metrics"
}

func (s *site) awaitKilled(namespace string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		h := decode[history](c, fetch(c, s.historyURL("StatefulSet", namespace, "killed")))
		assert.Positive(c, h.Containers[0].SampledMillis)
		require.Len(c, h.Containers[0].Kills, 1)
		assert.Equal(c, 64*unit.Mi, h.Containers[0].Kills[0].Limit)
		require.NotNil(c, h.Computed.Container("app"))
		assert.Equal(c, 164*unit.Mi, h.Computed.Container("app").LastOOM.Floor)
	})
	s.assertNoProblems()
}

// shop is five workloads with a sidecar each, on two nodes.
func shop(namespace string) *fleet.Fleet {
	f := fleet.Generate(1, fleet.Size{Nodes: 2, Workloads: 5, Pods: 9})
	for i := range f.Workloads {
		f.Workloads[i].Namespace = namespace
	}
	return f
}
