//go:build linux

package bench

import (
	"bytes"
	"io"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

// The second figure is the API server's own part: how long it takes to send the Deployments to a client that throws them away.
func BenchmarkHeadlineGetAll(b *testing.B) {
	c := cluster.New(b)
	fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 30_000, Pods: 150_000}).CreateAdvised(b, c)
	snug, err := cluster.Program("snug")
	require.NoError(b, err)
	medianSeconds := func(run func()) float64 {
		var seconds []float64
		for range 5 {
			start := time.Now()
			run()
			seconds = append(seconds, time.Since(start).Seconds())
		}
		slices.Sort(seconds)
		return seconds[2]
	}
	b.ReportMetric(medianSeconds(func() {
		out, err := exec.Command(snug, "get", "-A", "--kubeconfig", c.Kubeconfig).Output()
		require.NoError(b, err)
		require.True(b, bytes.Contains(out, []byte("Total of 30000 workloads, 30000 with advice")))
	}), "get_all_seconds")

	b.ReportMetric(medianSeconds(func() {
		// With an encoding named, the client leaves the answer compressed.
		body, err := c.Client.AppsV1().RESTClient().Get().Resource("deployments").Param("resourceVersion", "0").
			SetHeader("Accept", "application/vnd.kubernetes.protobuf").SetHeader("Accept-Encoding", "gzip").Stream(b.Context())
		require.NoError(b, err)
		defer body.Close()
		_, err = io.Copy(io.Discard, body)
		require.NoError(b, err)
	}), "get_all_api_server_seconds")
}
