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
	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

// The second figure is the API server's own part: how long it takes to send the two long lists, side by side, to a client
// that throws them away.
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

	const protobuf = "application/vnd.kubernetes.protobuf"
	b.ReportMetric(medianSeconds(func() {
		var lists errgroup.Group
		for path, format := range map[string]string{
			"/apis/apps/v1/deployments":                        protobuf,
			"/apis/analysis.crane.io/v1alpha1/recommendations": protobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
		} {
			lists.Go(func() error {
				// With an encoding named, the client leaves the answer compressed.
				body, err := c.Client.Discovery().RESTClient().Get().AbsPath(path).Param("resourceVersion", "0").
					SetHeader("Accept", format).SetHeader("Accept-Encoding", "gzip").Stream(b.Context())
				if err != nil {
					return err
				}
				defer body.Close()
				_, err = io.Copy(io.Discard, body)
				return err
			})
		}
		require.NoError(b, lists.Wait())
	}), "get_all_api_server_seconds")
}
