package faults

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
	"github.com/snug-dev/snug/test/node"
)

// A real agent on real cgroups is killed, and so is the aggregator under it. The log is the witness of what was sent.
func TestAKilledAgentLosesOnlyWhatItHadNotSent(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), emptySite(t, layout{servers: 1, flags: []string{"--checkpoint-interval=15m"}})
	n := node.New(t, s.cluster, node.Options{})
	require.NoError(t, s.start(ctx))
	_, err := n.Deploy(ctx, node.Workload{Namespace: s.namespace, Name: "web", Kind: "Deployment", Containers: []node.Container{
		{Limits: unit.Resources{Memory: 64 * unit.Mi}, Load: []string{"hold=8Mi"}},
	}})
	require.NoError(t, err)
	log, err := s.js.Stream(ctx, "SNUG_USAGE")
	require.NoError(t, err)

	var read, sampledMillis uint64
	last := map[uint64]*report.Report{} // of each run
	readLog := func(ctx context.Context) {
		for {
			message, err := log.GetMsg(ctx, read+1)
			if err != nil {
				return
			}
			read++
			r := &report.Report{}
			require.NoError(t, report.Decode(message.Data, r))
			before := last[r.GetRun()]
			if r.GetSequence() <= before.GetSequence() {
				continue // a retry
			}
			assert.Equal(t, before.GetSequence()+1, r.GetSequence(), "only a run's tail may be missing")
			last[r.GetRun()] = r
			for _, pod := range r.GetPods() {
				for _, usage := range pod.GetContainers() {
					sampledMillis += usage.GetSampledMillis()
				}
			}
		}
	}
	for range 3 {
		agent := cluster.Run(t, cluster.Command(t, "snug-agent", append(n.AgentArgs(s.url), "--listen", cluster.FreeAddress(), "--window=1s", "--ebpf=false")...))
		goal := sampledMillis + uint64(2*time.Second.Milliseconds())
		require.NoError(t, agent.Await(ctx, func(ctx context.Context) error {
			if readLog(ctx); sampledMillis < goal {
				return fmt.Errorf("%d ms are reported", sampledMillis)
			}
			return nil
		}))
		agent.Kill()
		s.aggregators[0].current().Kill()
	}

	web := []fleet.Workload{{Kind: "Deployment", Namespace: s.namespace, Name: "web"}}
	require.NoError(t, s.awaitEach(ctx, web, func(ctx context.Context, a *aggregator, w fleet.Workload) error {
		readLog(ctx)
		h, err := a.history(ctx, w)
		if err == nil && (len(h.Containers) != 1 || h.Containers[0].SampledMillis != sampledMillis) {
			return fmt.Errorf("the log has %d ms, and the history %s", sampledMillis, asJSON(h.Containers))
		}
		return err
	}))
	assert.Len(t, last, 3)
}
