package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/node/sandbox"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// sharedCluster is that of SNUG_TEST_KUBECONFIG in a guest, which is too slow to run one of its own.
func sharedCluster(t *testing.T) *cluster.Cluster {
	if kubeconfig := os.Getenv("SNUG_TEST_KUBECONFIG"); kubeconfig != "" {
		return cluster.Attach(t, kubeconfig)
	}
	return cluster.Shared(t)
}

// agentProgram builds the agent, unless SNUG_TEST_AGENT names it, as it must where there is no Go.
func agentProgram(t *testing.T) string {
	if path := os.Getenv("SNUG_TEST_AGENT"); path != "" {
		return path
	}
	return cluster.Command(t, "snug-agent").Path
}

// fixture is the real agent between a node and a real NATS, with all that it has published.
type fixture struct {
	*testing.T
	cluster         *cluster.Cluster
	node            *node.Node
	namespace       string
	natsAddr, probe string
	agent           *cluster.Process
	// launcher is a command that confines the agent, whose own command line follows it.
	launcher []string

	mu       sync.Mutex
	reports  []*report.Report
	messages []*report.Urgent
}

func newFixture(t *testing.T, options node.Options) *fixture {
	t.Parallel()
	f := newFixtureWithoutNATS(t, sharedCluster(t), options)
	f.startNATS(&server.Options{})
	return f
}

func newFixtureWithoutNATS(t *testing.T, c *cluster.Cluster, options node.Options) *fixture {
	return &fixture{
		T: t, cluster: c, node: node.New(t, c, options), namespace: c.Namespace(t),
		natsAddr: cluster.FreeAddress(), probe: cluster.FreeAddress(),
	}
}

func (f *fixture) startNATS(options *server.Options, login ...nats.Option) (stop func()) {
	host, port, _ := net.SplitHostPort(f.natsAddr)
	options.Host, options.JetStream, options.StoreDir, options.NoSigs = host, true, f.TempDir(), true
	options.Port, _ = strconv.Atoi(port)
	broker, err := server.NewServer(options)
	require.NoError(f, err)
	broker.Start()
	require.True(f, broker.ReadyForConnections(cluster.Patience))
	conn, err := nats.Connect("", append(login, nats.InProcessServer(broker), nats.Timeout(cluster.Patience))...)
	require.NoError(f, err)
	stop = func() { conn.Close(); broker.Shutdown(); broker.WaitForShutdown() }
	f.Cleanup(stop)

	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(cluster.Patience))
	require.NoError(f, err)
	stream, err := js.CreateStream(f.Context(), jetstream.StreamConfig{
		Name: "all", Subjects: []string{report.UsagePrefix + "*", report.UrgentPrefix + "*"}, Storage: jetstream.MemoryStorage,
	})
	require.NoError(f, err)
	consumer, err := stream.OrderedConsumer(f.Context(), jetstream.OrderedConsumerConfig{})
	require.NoError(f, err)
	consuming, err := consumer.Consume(f.receive)
	require.NoError(f, err)
	f.Cleanup(consuming.Stop)
	return stop
}

func (f *fixture) receive(message jetstream.Msg) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if message.Subject() == report.UsageSubject(f.node.Name) {
		f.reports = append(f.reports, new(report.Report))
		assert.NoError(f, report.Decode(message.Data(), f.reports[len(f.reports)-1]))
		return
	}
	assert.Equal(f, report.UrgentSubject(f.node.Name), message.Subject())
	f.messages = append(f.messages, new(report.Urgent))
	assert.NoError(f, report.Decode(message.Data(), f.messages[len(f.messages)-1]))
}

func (f *fixture) launchAgent(flags ...string) {
	args := slices.Concat(f.launcher, []string{agentProgram(f.T)}, f.node.AgentArgs("nats://"+f.natsAddr),
		[]string{"--listen", f.probe, "--window=1s"}, flags)
	f.agent = cluster.Run(f.T, exec.Command(args[0], args[1:]...))
}

func (f *fixture) startAgent(flags ...string) {
	f.launchAgent(flags...)
	require.NoError(f, f.agent.AwaitHTTP(f.Context(), "http://"+f.probe+"/readyz"))
}

// startAgentWithEBPF returns the source that the kernel allowed.
func (f *fixture) startAgentWithEBPF() report.Source {
	f.startAgent()
	source := f.awaitReports(1)[0].Node.OomSource
	if source < report.Source_SOURCE_TRACEPOINT {
		cluster.Unavailable(f.T, "no eBPF here: "+f.agent.Log())
	}
	return source
}

func (f *fixture) deploy(containers ...node.Container) *node.Pod {
	return f.deployAs(node.Workload{Name: "web", Containers: containers})
}

func (f *fixture) deployAs(workload node.Workload) *node.Pod {
	workload.Namespace = f.namespace
	pods, err := f.node.Deploy(f.Context(), workload)
	require.NoError(f, err)
	return pods[0]
}

func (f *fixture) load(pod *node.Pod, container string) *sandbox.Load {
	load, err := pod.Load(f.Context(), container)
	require.NoError(f, err)
	return load
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	require.NoError(f, f.agent.Await(f.Context(), func(context.Context) error {
		if !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	}))
}

// awaitReports waits for n more reports, and returns them all. As each takes a second, it also
// gives the agent time to say anything that it should not.
func (f *fixture) awaitReports(n int) []*report.Report {
	f.Helper()
	want := len(f.allReports()) + n
	f.await("reports", func() bool { return len(f.allReports()) >= want })
	return f.allReports()
}

func (f *fixture) allReports() []*report.Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.reports)
}

// usage returns every span that was reported for containers of this name.
func (f *fixture) usage(container string) (spans []*report.Usage) {
	for _, r := range f.allReports() {
		for _, pod := range r.Pods {
			for _, span := range pod.Containers {
				if span.Container.Name == container {
					spans = append(spans, span)
				}
			}
		}
	}
	return spans
}

func (f *fixture) awaitUsage(container string, match func(*report.Usage) bool) *report.Usage {
	f.Helper()
	f.await("usage of "+container, func() bool { return slices.ContainsFunc(f.usage(container), match) })
	spans := f.usage(container)
	return spans[slices.IndexFunc(spans, match)]
}

func (f *fixture) urgent(match func(*report.Urgent) bool) []*report.Urgent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.messages), func(u *report.Urgent) bool { return !match(u) })
}

func (f *fixture) awaitUrgent(n int, match func(*report.Urgent) bool) []*report.Urgent {
	f.Helper()
	f.await("urgent messages", func() bool { return len(f.urgent(match)) >= n })
	return f.urgent(match)
}

// awaitOnly waits for exactly n messages, and for long enough to see any further one.
func (f *fixture) awaitOnly(n int, match func(*report.Urgent) bool) []*report.Urgent {
	f.Helper()
	f.awaitUrgent(n, match)
	f.awaitReports(3)
	require.Len(f, f.urgent(match), n)
	return f.urgent(match)
}

func (f *fixture) get(path string) (status int, body string) {
	response, err := http.Get("http://" + f.probe + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(f, err)
	return response.StatusCode, string(text)
}

func isKill(u *report.Urgent) bool    { return u.GetKill() != nil }
func isWarning(u *report.Urgent) bool { return u.GetWarning() != nil }
func isStart(u *report.Urgent) bool   { return u.GetStart() != nil }
func anyUsage(*report.Usage) bool     { return true }

func holds(size unit.Bytes) func(*report.Usage) bool {
	return func(u *report.Usage) bool { return u.UnreclaimablePeakBytes >= int64(size) }
}

func memory(size unit.Bytes) unit.Resources { return unit.Resources{Memory: size} }

// limited is a container with a request of 16Mi and this limit.
func limited(limit unit.Bytes, steps ...string) node.Container {
	return node.Container{Requests: memory(16 * unit.Mi), Limits: memory(limit), Load: steps}
}
