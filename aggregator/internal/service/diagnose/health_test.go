package diagnose

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/pkg/unit"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func reported(name string, since time.Duration) api.Node {
	return api.Node{Name: name, LastReport: noon.Add(-since), WindowSeconds: 60, CgroupVersion: "v2", OOMSource: "fentry"}
}

func joined(name string, since time.Duration) metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(noon.Add(-since))}}
}

func TestNodesAreJudgedAgainstTheCluster(t *testing.T) {
	status := api.Status{Now: noon, Started: noon.Add(-time.Hour), Nodes: []api.Node{
		reported("well", 90*time.Second), reported("quiet", 4*time.Minute), reported("scaled-down", time.Hour),
	}}
	h := HealthOf(status, []metav1.PartialObjectMetadata{joined("well", time.Hour), joined("quiet", time.Hour), joined("no-agent", time.Hour), joined("new", time.Minute)})
	states := map[string]string{}
	for _, node := range h.Nodes {
		states[node.Name] = node.State
	}
	assert.Equal(t, map[string]string{"well": Reporting, "quiet": Silent, "no-agent": Silent, "new": Starting}, states)
	assert.False(t, h.Healthy)
	assert.Equal(t, "No reports from no-agent, quiet", h.Findings[0].What)
}

func TestOnlyRecentLossIsAFault(t *testing.T) {
	for _, c := range []struct {
		kind    string
		since   time.Duration
		healthy bool
	}{{"series-limit", time.Minute, false}, {"series-limit", time.Hour, true}, {"unknown-owner", time.Minute, true}} {
		h := HealthOf(api.Status{
			Now: noon, Nodes: []api.Node{reported("a", 0)},
			Problems: []api.Problem{{Kind: c.kind, Count: 3, Last: noon.Add(-c.since), Remedy: "Do this."}},
		}, nil)
		assert.Equal(t, c.healthy, h.Healthy, c)
		assert.Equal(t, "Do this.", h.Findings[0].Remedy)
	}
}

func TestNodesThatTakeNoAgentAreNoFault(t *testing.T) {
	cluster := []metav1.PartialObjectMetadata{joined("well", time.Hour)}
	for key, value := range map[string]string{"kubernetes.io/os": "windows", "type": "virtual-kubelet", "eks.amazonaws.com/compute-type": "fargate"} {
		node := joined(value, time.Hour)
		node.Labels = map[string]string{key: value}
		cluster = append(cluster, node)
	}
	status := api.Status{Now: noon, Started: noon.Add(-time.Hour), Nodes: []api.Node{reported("well", 0)}}
	h := HealthOf(status, cluster)
	assert.True(t, h.Healthy)
	assert.ElementsMatch(t, []string{"windows", "virtual-kubelet", "fargate"}, h.NotMeasurable)
	assert.Contains(t, h.Findings[0].What, "not measurable")

	status.Nodes = nil
	assert.False(t, HealthOf(status, cluster[1:]).Healthy, "nothing at all is measured")
}

func TestSpaceIsWarnedOfBeforeItRunsOut(t *testing.T) {
	at := func(used unit.Bytes) (whats []string) {
		space := api.Space{Name: "KV_snug", Used: used, Limit: 100 * unit.Mi}
		for _, f := range spaceFindings(api.Status{Memory: space, Disk: []api.Space{space, {Name: "no limit", Used: used}}, Volume: space}) {
			whats = append(whats, f.What)
		}
		return whats
	}
	assert.Empty(t, at(80*unit.Mi))
	assert.Equal(t, []string{
		"The aggregator's memory is nearly full: 81Mi of 100Mi", "The share of --max-disk for KV_snug is nearly full: 81Mi of 100Mi",
		"The aggregator's volume is nearly full: 81Mi of 100Mi",
	}, at(81*unit.Mi))
}
