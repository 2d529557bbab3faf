//go:build linux

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
	"github.com/snug-dev/snug/test/node"
)

// oneNode is a control plane, the aggregator, and a node with its agent.
type oneNode struct {
	*testing.B
	cluster                       *cluster.Cluster
	node                          *node.Node
	namespace, adminURL, agentURL string
	agentFlags                    []string
	agent                         *cluster.Process
}

// startOneNode has the chart's defaults: TLS, a login, and Crane's objects.
func startOneNode(b *testing.B, aggregatorFlags ...string) *oneNode {
	cluster.NeedRoot(b, "real cgroups")
	c := cluster.New(b)
	installed, err := fleet.Install(b.Context(), c)
	require.NoError(b, err)
	nats, admin, probe := cluster.FreeAddress(), cluster.FreeAddress(), cluster.FreeAddress()
	aggregator := cluster.Run(b, cluster.Command(b, "snug-aggregator", append(slices.Concat(installed, aggregatorFlags), "--data-dir", b.TempDir(),
		"--nats-listen", nats, "--nats-admin-listen", admin, "--listen", probe, "--api-listen", cluster.FreeAddress())...))
	require.NoError(b, aggregator.AwaitHTTP(b.Context(), "http://"+probe+"/readyz"))
	o := &oneNode{B: b, cluster: c, node: node.New(b, c, node.Options{RestartDelay: time.Hour}), namespace: c.Namespace(b), adminURL: "nats://" + admin}
	token, err := fleet.AgentToken(b.Context(), c, o.node.Name)
	require.NoError(b, err)
	tokenFile := filepath.Join(b.TempDir(), "token")
	require.NoError(b, os.WriteFile(tokenFile, []byte(token), 0o600))
	o.agentFlags = append(o.node.AgentArgs("tls://"+nats), "--nats-token-file", tokenFile, "--nats-ca-configmap", fleet.Namespace+"/"+fleet.CAConfigMap)
	return o
}

func (o *oneNode) startAgent(flags ...string) {
	o.runAgent(cluster.Command(o.B, "snug-agent", flags...))
}

func (o *oneNode) runAgent(cmd *exec.Cmd) {
	probe := cluster.FreeAddress()
	o.agentURL = "http://" + probe
	cmd.Args = slices.Insert(cmd.Args, 1, append(o.agentFlags, "--listen", probe)...)
	o.agent = cluster.Run(o.B, cmd)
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
	measureAgents(b, "", []string{"churn=512Ki,1s"}, []string{"hold=2Mi"})
}

// BenchmarkHeadlineAgentWithCache is the same where memory.stat is needed most: every container has page cache, and
// half of them move their memory by 2Mi in each second.
func BenchmarkHeadlineAgentWithCache(b *testing.B) {
	const cache = "cache=8Mi,/var/tmp"
	measureAgents(b, "_with_cache", []string{cache, "churn=2Mi,1s"}, []string{cache, "hold=2Mi"})
}

// measureAgents runs the program in SNUG_BENCH_BASELINE_AGENT too, such as a release, on the same containers at
// the same time. On a noisy machine only such a comparison says much.
func measureAgents(b *testing.B, suffix string, appLoad, proxyLoad []string) {
	const pods, scrapes = 125, 4
	const containers = 2*pods + 1 // with the agent's own
	o := startOneNode(b)
	container := func(name string, memory []string) node.Container {
		return node.Container{Name: name, Limits: unit.Resources{CPU: 500, Memory: 64 * unit.Mi}, Load: append(memory, "bursts=2m,60ms,1s")}
	}
	o.deploy(pods, container("app", appLoad), container("proxy", proxyLoad))
	agents := map[string]*oneNode{"agent": o}
	o.startAgent()
	if program := os.Getenv("SNUG_BENCH_BASELINE_AGENT"); program != "" {
		time.Sleep(400 * time.Millisecond) // so that neither finds the processor's caches warmed by the other
		agents["baseline_agent"] = new(*o)
		agents["baseline_agent"].runAgent(exec.Command(program))
	}
	for _, a := range agents {
		require.Eventually(b, func() bool { return a.agentMetric("snug_agent_containers") == containers }, cluster.Patience, time.Second)
	}

	start, before := time.Now(), map[string]time.Duration{}
	for name, a := range agents {
		before[name] = a.agentCPU()
	}
	for range scrapes {
		time.Sleep(30 * time.Second)
		for _, a := range agents {
			require.EqualValues(b, containers, a.agentMetric("snug_agent_containers"))
		}
	}
	for name, a := range agents {
		b.ReportMetric(100*(a.agentCPU()-before[name]).Seconds()/time.Since(start).Seconds(), name+"_cpu_percent"+suffix)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", a.agent.PID()))
		require.NoError(b, err)
		for label, figure := range map[string]string{"VmRSS:": "_rss_mib", "VmHWM:": "_peak_rss_mib", "RssAnon:": "_anonymous_mib"} {
			b.ReportMetric(a.numberAfter(string(status), label)/1024, name+figure+suffix)
		}
		require.Zero(b, a.agentMetric("snug_agent_read_errors_total"))
	}
}

// agentCPU reads the process's own clock, which is exact where /proc counts hundredths of a second.
func (o *oneNode) agentCPU() time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	require.NoError(o, unix.ClockGettime(int32(^o.agent.PID()<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}
