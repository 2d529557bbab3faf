package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

// The loads are a fraction of a core, so that a busy machine can still deliver them. They all run side by side.
func TestRealUsage(t *testing.T) {
	s := newSite(t, "--set=warm-up=10s", "--set=period=0s", "--set=cpu-min=1m")
	n := s.withAgent(node.Options{}, "--window=8s")
	deploy := func(kind, name string, requests, limits unit.Resources, load ...string) {
		containers := []node.Container{{Requests: requests, Limits: limits, Load: load}}
		_, err := n.Deploy(t.Context(), node.Workload{Kind: kind, Namespace: s.ns, Name: name, Containers: containers})
		require.NoError(t, err)
	}
	cpu := func(m unit.Millicores) unit.Resources { return unit.Resources{CPU: m} }
	memory := func(b unit.Bytes) unit.Resources { return unit.Resources{Memory: b} }

	deploy("CronJob", "brief", memory(64*unit.Mi), unit.Resources{}, "wait=1s", "spike=700Mi,3s", "exit")
	deploy("Deployment", "bursty", cpu(80), cpu(160), "bursts=80m,2s,8s")
	deploy("Deployment", "throttled", cpu(10), cpu(10), "cpu=200m") // a limit that even a starved process reaches
	for name, limit := range map[string]unit.Bytes{"reader": 512 * unit.Mi, "roomy-reader": unit.Gi} {
		deploy("Deployment", name, memory(limit/4), memory(limit), "hold=200Mi", "cache=1200Mi,"+t.TempDir())
	}

	t.Run("a job that lives for seconds is sized by its peak", func(t *testing.T) {
		s.in(t).advice("CronJob", "brief", func(c *assert.CollectT, a annotation.Container) {
			assert.GreaterOrEqual(c, a.Requests.Memory, 700*unit.Mi)
			assert.Less(c, a.Requests.Memory, unit.Gi)
		})
	})
	t.Run("the limit stays above bursts, and with the limit kept the request falls towards the mean", func(t *testing.T) {
		s := s.in(t)
		// The median window, since the few that a test has include partial ones.
		s.annotate("Deployment", "bursty", "policy.snug.dev/cpu-risk", "0.4")
		s.advice("Deployment", "bursty", func(c *assert.CollectT, a annotation.Container) {
			assert.Greater(c, a.Limits.CPU, unit.Millicores(80))
			crane, err := annotation.ParseCrane(s.get(c, "Deployment", "bursty").GetAnnotations()[annotation.CraneKey])
			require.NoError(c, err)
			assert.Greater(c, 2*crane.Containers[0].Target.CPU, unit.Millicores(80))
		})
		s.annotate("Deployment", "bursty", "policy.snug.dev/limits", "keep")
		s.advice("Deployment", "bursty", func(c *assert.CollectT, a annotation.Container) {
			assert.GreaterOrEqual(c, a.Limits.CPU, unit.Millicores(160))
			if strings.Contains(a.Reason.CPU, "usage understates demand") { // this machine starved it
				assert.GreaterOrEqual(c, a.Requests.CPU, unit.Millicores(80))
			} else {
				assert.InDelta(c, 25, int64(a.Requests.CPU), 20, a.Reason.CPU)
			}
		})
	})
	t.Run("throttled CPU is never lowered", func(t *testing.T) {
		s.in(t).advice("Deployment", "throttled", func(c *assert.CollectT, a annotation.Container) {
			assert.Contains(c, a.Reason.CPU, "throttled in")
			assert.GreaterOrEqual(c, a.Requests.CPU, unit.Millicores(10))
			assert.GreaterOrEqual(c, a.Limits.CPU, unit.Millicores(10))
		})
	})
	t.Run("page cache that fills any limit is shown, and does not raise the advice", func(t *testing.T) {
		s := s.in(t)
		for _, name := range []string{"reader", "roomy-reader"} {
			s.eventually(func(c *assert.CollectT) {
				a := s.history(c, "Deployment", name).Computed.Container("app")
				require.NotNil(c, a)
				assert.Regexp(c, `2\d\dMi that cannot be reclaimed and \d+Mi of page cache`, a.Reason.Memory)
				assert.Greater(c, a.Requests.Memory, 200*unit.Mi)
				assert.Less(c, a.Requests.Memory, 400*unit.Mi)
			})
		}
	})
}
