package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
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

// site is the real agent between a node and a real NATS, with all that it has published.
type site struct {
	*testing.T
	node            *node.Node
	namespace       string
	natsAddr, probe string
	agent           *cluster.Process

	mu      sync.Mutex
	reports []*report.Report
	news    []*report.Urgent
}

func newSite(t *testing.T, options node.Options) *site {
	t.Parallel()
	s := newSiteWithoutNATS(t, cluster.Shared(t), options)
	s.startNATS(&server.Options{})
	return s
}

func newSiteWithoutNATS(t *testing.T, c *cluster.Cluster, options node.Options) *site {
	return &site{T: t, node: node.New(t, c, options), namespace: c.Namespace(t), natsAddr: cluster.FreeAddress(), probe: cluster.FreeAddress()}
}

func (s *site) startNATS(options *server.Options, login ...nats.Option) (stop func()) {
	host, port, _ := net.SplitHostPort(s.natsAddr)
	options.Host, options.JetStream, options.StoreDir, options.NoSigs = host, true, s.TempDir(), true
	options.Port, _ = strconv.Atoi(port)
	broker, err := server.NewServer(options)
	require.NoError(s, err)
	broker.Start()
	require.True(s, broker.ReadyForConnections(cluster.Patience))
	conn, err := nats.Connect("", append(login, nats.InProcessServer(broker), nats.Timeout(cluster.Patience))...)
	require.NoError(s, err)
	stop = func() { conn.Close(); broker.Shutdown(); broker.WaitForShutdown() }
	s.Cleanup(stop)

	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(cluster.Patience))
	require.NoError(s, err)
	stream, err := js.CreateStream(s.Context(), jetstream.StreamConfig{
		Name: "all", Subjects: []string{report.UsagePrefix + "*", report.UrgentPrefix + "*"}, Storage: jetstream.MemoryStorage,
	})
	require.NoError(s, err)
	consumer, err := stream.OrderedConsumer(s.Context(), jetstream.OrderedConsumerConfig{})
	require.NoError(s, err)
	consuming, err := consumer.Consume(s.receive)
	require.NoError(s, err)
	s.Cleanup(consuming.Stop)
	return stop
}

func (s *site) receive(message jetstream.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if message.Subject() == report.UsageSubject(s.node.Name) {
		s.reports = append(s.reports, new(report.Report))
		assert.NoError(s, report.Decode(message.Data(), s.reports[len(s.reports)-1]))
		return
	}
	assert.Equal(s, report.UrgentSubject(s.node.Name), message.Subject())
	s.news = append(s.news, new(report.Urgent))
	assert.NoError(s, report.Decode(message.Data(), s.news[len(s.news)-1]))
}

func (s *site) launchAgent(flags ...string) {
	args := slices.Concat(s.node.AgentArgs("nats://"+s.natsAddr), []string{"--listen", s.probe, "--window=1s"}, flags)
	s.agent = cluster.Run(s.T, cluster.Command(s.T, "snug-agent", args...))
}

func (s *site) startAgent(flags ...string) {
	s.launchAgent(flags...)
	require.NoError(s, s.agent.AwaitHTTP(s.Context(), "http://"+s.probe+"/readyz"))
}

// startAgentWithEBPF returns the source that the kernel allowed.
func (s *site) startAgentWithEBPF() report.Source {
	s.startAgent()
	source := s.awaitReports(1)[0].Node.OomSource
	if source < report.Source_SOURCE_TRACEPOINT {
		cluster.Unavailable(s.T, "no eBPF here: "+s.agent.Log())
	}
	return source
}

func (s *site) deploy(containers ...node.Container) *node.Pod {
	return s.deployAs(node.Workload{Name: "web", Containers: containers})
}

func (s *site) deployAs(workload node.Workload) *node.Pod {
	workload.Namespace = s.namespace
	pods, err := s.node.Deploy(s.Context(), workload)
	require.NoError(s, err)
	return pods[0]
}

func (s *site) load(pod *node.Pod, container string) *sandbox.Load {
	load, err := pod.Load(s.Context(), container)
	require.NoError(s, err)
	return load
}

func (s *site) await(what string, done func() bool) {
	s.Helper()
	require.NoError(s, s.agent.Await(s.Context(), func(context.Context) error {
		if !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	}))
}

// awaitReports waits for n more reports, and returns them all. As each takes a second, it also
// gives the agent time to say anything that it should not.
func (s *site) awaitReports(n int) []*report.Report {
	s.Helper()
	want := len(s.allReports()) + n
	s.await("reports", func() bool { return len(s.allReports()) >= want })
	return s.allReports()
}

func (s *site) allReports() []*report.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.reports)
}

// usage returns every span that was reported for containers of this name.
func (s *site) usage(container string) (spans []*report.Usage) {
	for _, r := range s.allReports() {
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

func (s *site) awaitUsage(container string, match func(*report.Usage) bool) *report.Usage {
	s.Helper()
	s.await("usage of "+container, func() bool { return slices.ContainsFunc(s.usage(container), match) })
	spans := s.usage(container)
	return spans[slices.IndexFunc(spans, match)]
}

func (s *site) urgent(match func(*report.Urgent) bool) []*report.Urgent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.news), func(u *report.Urgent) bool { return !match(u) })
}

func (s *site) awaitUrgent(n int, match func(*report.Urgent) bool) []*report.Urgent {
	s.Helper()
	s.await("urgent news", func() bool { return len(s.urgent(match)) >= n })
	return s.urgent(match)
}

// awaitOnly waits for exactly n messages, and for long enough to see any further one.
func (s *site) awaitOnly(n int, match func(*report.Urgent) bool) []*report.Urgent {
	s.Helper()
	s.awaitUrgent(n, match)
	s.awaitReports(3)
	require.Len(s, s.urgent(match), n)
	return s.urgent(match)
}

func (s *site) get(path string) (status int, body string) {
	response, err := http.Get("http://" + s.probe + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s, err)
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
