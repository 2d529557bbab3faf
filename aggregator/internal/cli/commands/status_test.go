package commands

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/service/diagnose"
	"github.com/snug-dev/snug/pkg/report"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func reported(name string, since time.Duration) api.Node {
	return api.Node{Name: name, LastReport: noon.Add(-since), WindowSeconds: 60, CgroupVersion: "v2", OOMSource: "fentry"}
}

func TestTroubledNodesOfALargeClusterStayOnTheScreen(t *testing.T) {
	status := api.Status{Now: noon}
	for i := range 5000 {
		status.Nodes = append(status.Nodes, reported(fmt.Sprintf("node-%04d", i), time.Second))
	}
	status.Nodes[4321].LastReport = noon.Add(-time.Hour)
	var out bytes.Buffer
	newEnv(genericiooptions.IOStreams{Out: &out}).printHealth(diagnose.HealthOf(status, nil), false)
	assert.Regexp(t, `BACKLOG\nnode-4321 +silent +60m ago`, out.String())
	assert.Contains(t, out.String(), "4999 of 5000 reporting")
	assert.Less(t, strings.Count(out.String(), "\n"), 40)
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
	h := diagnose.HealthOf(api.Status{Now: noon, Nodes: []api.Node{lacking("a", "seccomp"), lacking("b", "lockdown\x1b[2J"), lacking("c", "seccomp")}}, nil)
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
