package bench

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

// BenchmarkHeadlineGroups gives an aggregator a day of bare pods that each live for 20 s, and reads its live heap once all
// advice is published. The last run has a label that differs for each pod.
func BenchmarkHeadlineGroups(b *testing.B) {
	c := cluster.New(b)
	require.NoError(b, c.InstallCRDs(b.Context()))
	for _, run := range []struct {
		name                  string
		pods, groups, advised int
	}{{"groups_10k_pods", 10_000, 500, 500}, {"groups_100k_pods", 100_000, 500, 500}, {"groups_100k_names", 100_000, 100_000, 0}} {
		namespace, address, probe, read := c.Namespace(b), cluster.FreeAddress(), cluster.FreeAddress(), cluster.FreeAddress()
		require.NoError(b, c.Apply(b.Context(), "{apiVersion: analysis.crane.io/v1alpha1, kind: Analytics, metadata: {name: all, namespace: "+namespace+"}, spec: {type: Resource, resourceSelectors: [{kind: '*'}]}}"))
		aggregator := cluster.Run(b, cluster.Command(b, "snug-aggregator", "--kubeconfig", c.Kubeconfig, "--namespace", namespace, "--data-dir", b.TempDir(),
			"--nats-listen", address, "--listen", probe, "--api-listen", read, "--checkpoint-interval=10s"))
		require.NoError(b, aggregator.AwaitHTTP(b.Context(), "http://"+probe+"/readyz"))
		metrics := &oneNode{B: b, agentURL: "http://" + probe}
		reportRuns(b, address, namespace, run.pods, run.groups)
		require.Eventually(b, func() bool {
			published, _ := c.Kubectl(b.Context(), "", "-n", namespace, "get", "recommendations", `-o=jsonpath={range .items[*]}x{end}`)
			return metrics.agentMetric("snug_aggregator_container_windows_total") == float64(run.pods) && len(published) == run.advised
		}, cluster.Patience, 2*time.Second)

		time.Sleep(20 * time.Second) // NATS then drops its cache of the log
		response, err := http.Get("http://" + read + "/debug/pprof/heap?gc=1")
		require.NoError(b, err)
		_, _ = io.Copy(io.Discard, response.Body)
		require.NoError(b, response.Body.Close())
		b.ReportMetric(metrics.agentMetric("go_memstats_heap_alloc_bytes")/(1<<20), run.name+"_heap_mib")
		b.ReportMetric(metrics.agentMetric("process_resident_memory_bytes")/(1<<20), run.name+"_rss_mib")
		require.NoError(b, aggregator.Stop())
	}
}

// reportRuns spreads the pods over the last day's hours and 50 nodes.
func reportRuns(b *testing.B, address, namespace string, pods, groups int) {
	const nodes, hours, life = 50, 24, 20 * time.Second
	conn, err := nats.Connect(address)
	require.NoError(b, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(b, err)
	like, next := fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 1, Pods: 1}).Nodes[0].Pods[0], 0
	for i := range nodes * hours {
		start := time.Now().Truncate(time.Minute).Add(time.Duration(i/nodes-hours) * time.Hour)
		r := &report.Report{Run: 1, Sequence: uint64(1 + i/nodes), StartUnixMillis: start.UnixMilli(), EndUnixMillis: start.Add(time.Minute).UnixMilli(), Node: &report.Node{WindowMillis: 1000}}
		for ; next < pods*(i+1)/(nodes*hours); next++ {
			pod := &report.Pod{Namespace: namespace, Name: fmt.Sprint("run-", next), Group: fmt.Sprint("job-", next%groups)}
			r.Pods = append(r.Pods, &report.PodUsage{Pod: pod, Containers: []*report.Usage{like.Usage(0, start, start.Add(life))}})
		}
		require.NoError(b, (&fleet.Node{Name: fmt.Sprint("node-", i%nodes)}).Send(b.Context(), js, r))
	}
}
