package oom

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/node/sandbox"
)

// bench is a probe and a pod to kill things in.
type bench struct {
	*testing.T
	box    *sandbox.Sandbox
	probe  *Probe
	podUID string
}

// Kernels differ in the hooks that they accept, so one that is refused is only logged, unless
// SNUG_TEST_HOOKS names it.
func TestEveryHookOnRealKills(t *testing.T) {
	cluster.NeedRoot(t, "eBPF")
	attached := 0
	for name, h := range map[string]hook{"fentry": fentryHook, "kprobe": kprobeHook, "tracepoint": tracepointHook, "signal": signalHook} {
		probe, err := attachFirst(h)
		if err != nil {
			require.NotContains(t, strings.Split(os.Getenv("SNUG_TEST_HOOKS"), ","), name, err)
			t.Log("refused:", err)
			continue
		}
		attached++
		t.Run(name, func(t *testing.T) {
			done := make(chan error)
			go func() { done <- probe.Run(t.Context()) }()
			t.Cleanup(func() { assert.NoError(t, <-done); probe.Close() })
			for name, test := range map[string]func(*bench){
				"every layout":                         killsInEveryLayout,
				"another victim at the pod's limit":    func(b *bench) { victimDidNotAsk(b, report.Cause_CAUSE_LIMIT) },
				"another victim on a full node":        func(b *bench) { victimDidNotAsk(b, report.Cause_CAUSE_NODE) },
				"workers are numbered, a group is one": workersAndGroups,
				"an inner limit gives no record":       innerLimit,
			} {
				t.Run(name, func(t *testing.T) { test(&bench{t, sandbox.New(t), probe, randomHex(16)}) })
			}
		})
	}
	if attached == 0 {
		cluster.Unavailable(t, "this kernel accepts no eBPF hook")
	}
}

func randomHex(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return hex.EncodeToString(random)
}

func (b *bench) container(layout node.Layout, limit unit.Bytes) (string, *sandbox.Cgroup) {
	id := randomHex(32)
	_, path := layout.Paths(b.podUID, id)
	cgroup, err := b.box.Make(path)
	require.NoError(b, err)
	b.limit(cgroup, limit)
	return id, cgroup
}

func (b *bench) limit(cgroup *sandbox.Cgroup, limit unit.Bytes) {
	require.NoError(b, cgroup.Limit(unit.Resources{Memory: limit}))
}

// run returns once the last step is done or the load is dead.
func (b *bench) run(cgroup *sandbox.Cgroup, steps ...string) {
	load, err := cgroup.Start(b.Context(), steps...)
	require.NoError(b, err)
	_ = load.AwaitStep(b.Context(), steps[len(steps)-1])
}

// kills returns this pod's kills so far, each once. A further kill marks the end of them.
func (b *bench) kills() (kills []Sighting) {
	last, cgroup := b.container(node.Guaranteed, 8*unit.Mi)
	b.run(cgroup, "hold=32Mi")
	ledger := NewLedger(b.probe.Source())
	for {
		select {
		case s := <-b.probe.Sightings():
			if s.ContainerID == last {
				return kills
			}
			if s.PodUID == b.podUID {
				ledger.Add(s.At, s)
				ledger.Settle(s.At, func(s Sighting) bool { kills = append(kills, s); return true })
			}
		case <-time.After(cluster.Patience):
			require.Fail(b, "the probe saw no kill")
		}
	}
}

func summary(kills []Sighting) (lines []string) {
	for _, k := range kills {
		lines = append(lines, line(k.ContainerID, k.Ordinal, k.Cause, k.Limit))
	}
	return lines
}

func line(id string, ordinal uint32, cause report.Cause, limit unit.Bytes) string {
	return fmt.Sprintf("%s #%d %s %s", id, ordinal, cause, limit)
}

func killsInEveryLayout(b *bench) {
	var want []string
	start := time.Now()
	for _, layout := range node.Layouts {
		id, cgroup := b.container(layout, 16*unit.Mi)
		b.run(cgroup, "hold=32Mi")
		want = append(want, line(id, 1, report.Cause_CAUSE_LIMIT, 16*unit.Mi))
	}
	kills := b.kills()
	require.Equal(b, want, summary(kills))
	assert.Equal(b, "load", kills[0].Process)
	assert.InEpsilon(b, int64(16*unit.Mi), int64(kills[0].Usage), 0.1)
	assert.WithinRange(b, kills[0].At, start, time.Now())
}

// victimDidNotAsk has one container hit the shortage and another die of it.
func victimDidNotAsk(b *bench, cause report.Cause) {
	victim, victims := b.container(node.Systemd, 0)
	_, askers := b.container(node.Systemd, 0)
	tight, limit := victims.Parent(), 64*unit.Mi
	if cause == report.Cause_CAUSE_NODE {
		tight, limit = tight.Parent(), 0
	}
	b.limit(tight, 64*unit.Mi)
	b.run(victims, "volunteer", "hold=30Mi")
	b.run(askers, "hold=40Mi")
	assert.Equal(b, []string{line(victim, 1, cause, limit)}, summary(b.kills()))
}

func workersAndGroups(b *bench) {
	workers, cgroup := b.container(node.Systemd, 24*unit.Mi)
	b.run(cgroup, "child=48Mi", "child=64Mi")
	want := []string{line(workers, 1, report.Cause_CAUSE_LIMIT, 24*unit.Mi), line(workers, 2, report.Cause_CAUSE_LIMIT, 24*unit.Mi)}
	if b.box.Unified() {
		group, cgroup := b.container(node.Crun, 32*unit.Mi)
		require.NoError(b, cgroup.KillAsOne())
		b.run(cgroup, "bystander=1Mi", "bystander=2Mi", "hold=64Mi")
		want = append(want, line(group, 1, report.Cause_CAUSE_LIMIT, 32*unit.Mi))
	}
	assert.Equal(b, want, summary(b.kills()))
}

func innerLimit(b *bench) {
	id, cgroup := b.container(node.Systemd, 32*unit.Mi)
	capped, err := cgroup.Make("system.slice/capped.service")
	require.NoError(b, err)
	b.limit(capped, 8*unit.Mi)
	b.run(capped, "hold=16Mi")
	assert.Empty(b, b.kills())

	free, err := cgroup.Make("system.slice/free.service")
	require.NoError(b, err)
	b.run(free, "hold=64Mi")
	assert.True(b, slices.ContainsFunc(b.kills(), func(s Sighting) bool { return s.ContainerID == id && s.Limit == 32*unit.Mi }))
}
