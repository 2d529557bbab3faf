//go:build linux

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

// oneNode is a control plane, the aggregator, and a node with its agent.
type oneNode struct {
	*testing.B
	cluster                      *cluster.Cluster
	node                         *node.Node
	namespace, natsURL, agentURL string
	agent                        *cluster.Process
}

func startOneNode(b *testing.B, aggregatorFlags ...string) *oneNode {
	cluster.NeedRoot(b, "real cgroups")
	c := cluster.New(b)
	nats, probe := cluster.FreeAddress(), cluster.FreeAddress()
	aggregator := cluster.Run(b, cluster.Command(b, "snug-aggregator", append(aggregatorFlags, "--kubeconfig", c.Kubeconfig,
		"--data-dir", b.TempDir(), "--nats-listen", nats, "--listen", probe, "--api-listen", cluster.FreeAddress())...))
	require.NoError(b, aggregator.AwaitHTTP(b.Context(), "http://"+probe+"/readyz"))
	return &oneNode{B: b, cluster: c, node: node.New(b, c, node.Options{RestartDelay: time.Hour}), namespace: c.Namespace(b), natsURL: "nats://" + nats}
}

func (o *oneNode) startAgent(flags ...string) {
	probe := cluster.FreeAddress()
	o.agentURL = "http://" + probe
	o.agent = cluster.Run(o.B, cluster.Command(o.B, "snug-agent", append(append(o.node.AgentArgs(o.natsURL), "--listen", probe), flags...)...))
	require.NoError(o, o.agent.AwaitHTTP(o.Context(), o.agentURL+"/readyz"))
}

// deploy makes Deployments named w0, w1 and so on, and returns the pod of each.
func (o *oneNode) deploy(count int, containers ...node.Container) (pods []*node.Pod) {
	for i := range count {
		made, err := o.node.Deploy(o.Context(), node.Workload{Namespace: o.namespace, Name: fmt.Sprint("w", i), Containers: containers})
		require.NoError(o, err)
		pods = append(pods, made[0])
	}
	return pods
}

// agentMetric scrapes one number.
func (o *oneNode) agentMetric(name string) float64 {
	response, err := http.Get(o.agentURL + "/metrics")
	require.NoError(o, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(o, err)
	return o.numberAfter(string(text), "\n"+name+" ")
}

func (o *oneNode) numberAfter(text, label string) (number float64) {
	_, rest, _ := strings.Cut(text, label)
	_, err := fmt.Sscan(rest, &number)
	require.NoError(o, err, label)
	return number
}

// BenchmarkHeadlineAgent measures the agent with its default settings over two whole windows. Every
// container uses some CPU in each second. Half of them also change their memory in each second,
// which makes them dearer to sample. /metrics is scraped every 30 s.
func BenchmarkHeadlineAgent(b *testing.B) {
	const pods, scrapes = 125, 4
	o := startOneNode(b)
	container := func(name, memory string) node.Container {
		return node.Container{Name: name, Limits: unit.Resources{CPU: 500, Memory: 64 * unit.Mi}, Load: []string{memory, "bursts=2m,60ms,1s"}}
	}
	o.deploy(pods, container("app", "churn=512Ki,1s"), container("proxy", "hold=2Mi"))
	o.startAgent()
	require.Eventually(b, func() bool { return o.agentMetric("snug_agent_containers") == 2*pods }, cluster.Patience, time.Second)

	start, before := time.Now(), o.agentCPU()
	for range scrapes {
		time.Sleep(30 * time.Second)
		require.EqualValues(b, 2*pods, o.agentMetric("snug_agent_containers"))
	}
	b.ReportMetric(100*(o.agentCPU()-before).Seconds()/time.Since(start).Seconds(), "agent_cpu_percent")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", o.agent.PID()))
	require.NoError(b, err)
	for label, name := range map[string]string{"VmRSS:": "agent_rss_mib", "VmHWM:": "agent_peak_rss_mib", "RssAnon:": "agent_anonymous_mib"} {
		b.ReportMetric(o.numberAfter(string(status), label)/1024, name)
	}
	require.Zero(b, o.agentMetric("snug_agent_read_errors_total"))
}

// agentCPU reads the process's own clock, which is exact where /proc counts hundredths of a second.
func (o *oneNode) agentCPU() time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	require.NoError(o, unix.ClockGettime(int32(^o.agent.PID()<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}
