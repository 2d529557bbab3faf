package commands

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/snug-dev/snug/aggregator/internal/api"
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
	h := diagnose(status, []metav1.PartialObjectMetadata{joined("well", time.Hour), joined("quiet", time.Hour), joined("no-agent", time.Hour), joined("new", time.Minute)})
	states := map[string]string{}
	for _, node := range h.Nodes {
		states[node.Name] = node.State
	}
	assert.Equal(t, map[string]string{"well": nodeReporting, "quiet": nodeSilent, "no-agent": nodeSilent, "new": nodeStarting}, states)
	assert.False(t, h.Healthy)
	assert.Equal(t, "No reports from no-agent, quiet", h.Findings[0].What)
}

func TestOnlyRecentLossIsAFault(t *testing.T) {
	for _, c := range []struct {
		kind    string
		since   time.Duration
		healthy bool
	}{{"series-limit", time.Minute, false}, {"series-limit", time.Hour, true}, {"unknown-owner", time.Minute, true}} {
		h := diagnose(api.Status{
			Now: noon, Nodes: []api.Node{reported("a", 0)},
			Problems: []api.Problem{{Kind: c.kind, Count: 3, Last: noon.Add(-c.since), Remedy: "Do this."}},
		}, nil)
		assert.Equal(t, c.healthy, h.Healthy, c)
		assert.Equal(t, "Do this.", h.Findings[0].Remedy)
	}
}

func TestTroubledNodesOfALargeClusterStayOnTheScreen(t *testing.T) {
	status := api.Status{Now: noon}
	for i := range 5000 {
		status.Nodes = append(status.Nodes, reported(fmt.Sprintf("node-%04d", i), time.Second))
	}
	status.Nodes[4321].LastReport = noon.Add(-time.Hour)
	var out bytes.Buffer
	newEnv(genericiooptions.IOStreams{Out: &out}).printHealth(diagnose(status, nil), false)
	assert.Regexp(t, `BACKLOG\nnode-4321 +silent +60m ago`, out.String())
	assert.Contains(t, out.String(), "4999 of 5000 reporting")
	assert.Less(t, strings.Count(out.String(), "\n"), 40)
}
