package writeback

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/test/cluster"
)

// The live objects here have all that an API server adds to them, and what is written must be valid for one.
func TestNothingIsLeftToChangeOnceTheEditsAreDeployed(t *testing.T) {
	t.Parallel()
	c, s := cluster.Shared(t), load(t, readScript(t, "repo"), "helm")
	require.NoError(t, c.CreateNamespace(t.Context(), "shop"))
	require.NoError(t, c.CreateNamespace(t.Context(), "staging"))
	deploy := func() []*manifest.Object {
		var stream strings.Builder
		for _, object := range s.deploy() {
			require.NoError(t, json.NewEncoder(&stream).Encode(object.Fields))
		}
		applied, err := c.Kubectl(t.Context(), stream.String(), "apply", "--validate=strict", "--output=json", "--filename=-")
		require.NoError(t, err)
		return s.decode(applied)
	}

	workloads := s.advise(deploy())
	plan := s.prepare(workloads)
	assert.Equal(t, s.want, outcome(plan, workloads))
	require.NoError(t, plan.Write())

	live := deploy()
	for _, workload := range s.advise(live) {
		if j := newJob(workload, &Result{}); !j.isOperated() {
			assert.Empty(t, j.changedContainers(), "%s", j)
		}
	}
	hpa := manifest.Find(live, manifest.ID{Group: "autoscaling", Kind: "HorizontalPodAutoscaler", Namespace: "shop", Name: "mail"})
	assert.Equal(t, map[string]any{"type": "AverageValue", "averageValue": "500m"},
		manifest.Get(hpa.Fields, "spec", "metrics", 0, "resource", "target"))
	for _, object := range live {
		if object.Namespace == "staging" {
			assert.Equal(t, "1", manifest.Text(object.Fields, "metadata", "generation"), object.Name)
		}
	}
}
