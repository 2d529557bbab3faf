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
	"github.com/snug-dev/snug/pkg/report"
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

func TestNodesThatTakeNoAgentAreNoFault(t *testing.T) {
	cluster := []metav1.PartialObjectMetadata{joined("well", time.Hour)}
	for key, value := range map[string]string{"kubernetes.io/os": "windows", "type": "virtual-kubelet", "eks.amazonaws.com/compute-type": "fargate"} {
		node := joined(value, time.Hour)
		node.Labels = map[string]string{key: value}
		cluster = append(cluster, node)
	}
	status := api.Status{Now: noon, Started: noon.Add(-time.Hour), Nodes: []api.Node{reported("well", 0)}}
	h := diagnose(status, cluster)
	assert.True(t, h.Healthy)
	assert.ElementsMatch(t, []string{"windows", "virtual-kubelet", "fargate"}, h.NotMeasurable)
	assert.Contains(t, h.Findings[0].What, "not measurable")

	status.Nodes = nil
	assert.False(t, diagnose(status, cluster[1:]).Healthy, "nothing at all is measured")
}

func TestWhatAnAgentLacksIsToldWithItsReason(t *testing.T) {
	lacking := func(name, reason string) api.Node {
		node := reported(name, 0)
		node.OOMSource, node.Machine = "counter", api.MachineOf(&report.Node{
			KernelVersion: "6.1.0", SwapBytes: 1 << 30, MemoryPressureSource: report.PressureSource_PRESSURE_SOURCE_NONE,
			Unavailable: []*report.Unavailable{{Feature: "tracepoint", Reason: reason}, {Feature: "inotify", Reason: "permission denied"}},
		})
		return node
	}
	h := diagnose(api.Status{Now: noon, Nodes: []api.Node{lacking("a", "seccomp"), lacking("b", "lockdown\x1b[2J"), lacking("c", "seccomp")}}, nil)
	var out bytes.Buffer
	newEnv(genericiooptions.IOStreams{Out: &out}).printHealth(h, true)
	assert.True(t, h.Healthy)
	for _, want := range []string{
		"without eBPF on a, c: seccomp", "without eBPF on b: lockdown", "polls for new containers on a, b, c: permission denied",
		"pressure cannot be read on a, b, c", `6\.1\.0 +1Gi +none +polled`,
	} {
		assert.Regexp(t, want, out.String())
	}
	assert.NotContains(t, out.String(), "\x1b")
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
