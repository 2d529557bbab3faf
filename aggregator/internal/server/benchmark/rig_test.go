package benchmark

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

const (
	namespace = "snug"
	// The defaults.
	maxDisk            = 4 << 30
	checkpointInterval = 5 * time.Minute
)

// installed is what the chart makes, as far as the aggregator reads it.
const installed = `
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: snug, name: agent}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: snug, name: snug-ca}}
---
apiVersion: analysis.crane.io/v1alpha1
kind: Analytics
metadata: {namespace: snug, name: default}
spec:
  type: Resource
  completionStrategy: {completionStrategyType: Periodical, periodSeconds: 43200}
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: apps/v1, kind: StatefulSet}]
`

// rig is a control plane, a fleet, and an aggregator with default settings.
type rig struct {
	b       *testing.B
	cluster *cluster.Cluster
	fleet   *fleet.Fleet
	agents  agents
	process *cluster.Process
	began   time.Time
	// checkpointed is when a checkpoint ended in steady state.
	checkpointed time.Time

	dir, natsAddress, listen, apiListen string
}

func newRig(b *testing.B, nodes int) *rig {
	r := &rig{
		b: b, began: time.Now(), cluster: cluster.New(b), dir: b.TempDir(),
		fleet:       newFleet(nodes),
		natsAddress: cluster.FreeAddress(), listen: cluster.FreeAddress(), apiListen: cluster.FreeAddress(),
	}
	require.NoError(b, r.cluster.InstallCRDs(b.Context()))
	require.NoError(b, r.cluster.CreateNamespace(b.Context(), namespace))
	require.NoError(b, r.cluster.Apply(b.Context(), installed))
	r.say("making %d workloads and their history", len(r.fleet.Workloads))
	group, ctx := errgroup.WithContext(b.Context())
	group.Go(func() error { return r.fleet.Create(ctx, r.cluster.Client) })
	group.Go(func() error { return seedHistory(ctx, r.dir, r.fleet, r.began.Add(-time.Hour)) })
	require.NoError(b, group.Wait())
	return r
}

// start returns how long the aggregator took to become ready.
func (r *rig) start() time.Duration {
	command := cluster.Command(r.b, "snug-aggregator", "--kubeconfig", r.cluster.Kubeconfig, "--namespace", namespace, "--data-dir", r.dir,
		"--agent-service-account", "agent", "--nats-listen", r.natsAddress, "--listen", r.listen, "--api-listen", r.apiListen)
	began := time.Now()
	r.process = cluster.Run(r.b, command)
	r.say("started the aggregator; profiles are at http://%s/debug/pprof/", r.apiListen)
	ctx, cancel := context.WithTimeout(r.b.Context(), 10*time.Minute)
	defer cancel()
	require.NoError(r.b, r.process.AwaitHTTP(ctx, "http://"+r.listen+"/readyz"))
	return time.Since(began)
}

// say shows progress at once, since a run takes many minutes.
func (r *rig) say(format string, args ...any) {
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Fprintf(os.Stderr, "%6s load %.5s  %s\n", time.Since(r.began).Round(time.Second), load, fmt.Sprintf(format, args...))
}

// metrics are the aggregator's, each summed over its labels.
func (r *rig) metrics() map[string]float64 {
	request, err := http.NewRequestWithContext(r.b.Context(), http.MethodGet, "http://"+r.listen+"/metrics", nil)
	require.NoError(r.b, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.b, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.b, err)
	sums := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]), 64); err == nil && line[0] != '#' {
			sums[line[:strings.IndexAny(line, " {")]] += value
		}
	}
	return sums
}

// until looks at the metrics each second until done says so.
func (r *rig) until(done func(metrics map[string]float64) bool) {
	for deadline := time.Now().Add(time.Hour); !done(r.metrics()); <-time.After(time.Second) {
		require.True(r.b, time.Now().Before(deadline), "the aggregator is stuck")
	}
}

func (r *rig) peakRSS() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.process.PID()))
	require.NoError(r.b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	require.NoError(r.b, err)
	return kib * 1024
}

func (r *rig) diskUse() (bytes float64) {
	_ = filepath.WalkDir(r.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // files come and go
		}
		if info, err := entry.Info(); err == nil {
			bytes += float64(info.Size())
		}
		return nil
	})
	return bytes
}
