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

// fixture is a probe and a pod to kill things in.
type fixture struct {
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
		probe, refusals := attachFirst(h)
		if err := refusals[h.source]; probe == nil {
			require.NotContains(t, strings.Split(os.Getenv("SNUG_TEST_HOOKS"), ","), name, err)
			t.Log(name, "is refused:", err)
			continue
		}
		attached++
		t.Run(name, func(t *testing.T) {
			done := make(chan error)
			go func() { done <- probe.Run(t.Context()) }()
			t.Cleanup(func() { assert.NoError(t, <-done); probe.Close() })
			for name, test := range map[string]func(*fixture){
				"every layout":                         killsInEveryLayout,
				"another victim at the pod's limit":    func(f *fixture) { victimDidNotAsk(f, report.Cause_CAUSE_LIMIT) },
				"another victim on a full node":        func(f *fixture) { victimDidNotAsk(f, report.Cause_CAUSE_NODE) },
				"workers are numbered, a group is one": workersAndGroups,
				"an inner limit gives no record":       innerLimit,
			} {
				t.Run(name, func(t *testing.T) { test(&fixture{t, sandbox.New(t), probe, randomHex(16)}) })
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

func (f *fixture) container(layout node.Layout, limit unit.Bytes) (string, *sandbox.Cgroup) {
	id := randomHex(32)
	_, path := layout.Paths(f.podUID, id)
	cgroup, err := f.box.Make(path)
	require.NoError(f, err)
	f.limit(cgroup, limit)
	return id, cgroup
}

func (f *fixture) limit(cgroup *sandbox.Cgroup, limit unit.Bytes) {
	require.NoError(f, cgroup.Limit(unit.Resources{Memory: limit}))
}

// run returns once the last step is done or the load is dead.
func (f *fixture) run(cgroup *sandbox.Cgroup, steps ...string) {
	load, err := cgroup.Start(f.Context(), steps...)
	require.NoError(f, err)
	_ = load.AwaitStep(f.Context(), steps[len(steps)-1])
}

// kills returns this pod's kills so far, each once. A further kill marks the end of them.
func (f *fixture) kills() (kills []Kill) {
	last, cgroup := f.container(node.Guaranteed, 8*unit.Mi)
	f.run(cgroup, "hold=32Mi")
	dedup := NewDeduplicator(f.probe.Source())
	for {
		select {
		case s := <-f.probe.Kills():
			if s.ContainerID == last {
				return kills
			}
			if s.PodUID == f.podUID {
				dedup.Add(s.At, s)
				dedup.Emit(s.At, func(s Kill) bool { kills = append(kills, s); return true })
			}
		case <-time.After(cluster.Patience):
			require.Fail(f, "the probe saw no kill")
		}
	}
}

func summary(kills []Kill) (lines []string) {
	for _, k := range kills {
		lines = append(lines, line(k.ContainerID, k.Ordinal, k.Cause, k.Limit))
	}
	return lines
}

func line(id string, ordinal uint32, cause report.Cause, limit unit.Bytes) string {
	return fmt.Sprintf("%s #%d %s %s", id, ordinal, cause, limit)
}

func killsInEveryLayout(f *fixture) {
	var want []string
	start := time.Now()
	for _, layout := range node.Layouts {
		id, cgroup := f.container(layout, 16*unit.Mi)
		f.run(cgroup, "hold=32Mi")
		want = append(want, line(id, 1, report.Cause_CAUSE_LIMIT, 16*unit.Mi))
	}
	kills := f.kills()
	require.Equal(f, want, summary(kills))
	assert.Equal(f, "load", kills[0].Process)
	assert.InEpsilon(f, int64(16*unit.Mi), int64(kills[0].Usage), 0.1)
	assert.WithinRange(f, kills[0].At, start, time.Now())
}

// victimDidNotAsk has one container hit the shortage and another die of it.
func victimDidNotAsk(f *fixture, cause report.Cause) {
	victim, victims := f.container(node.Systemd, 0)
	_, askers := f.container(node.Systemd, 0)
	tight, limit := victims.Parent(), 64*unit.Mi
	if cause == report.Cause_CAUSE_NODE {
		tight, limit = tight.Parent(), 0
	}
	f.limit(tight, 64*unit.Mi)
	f.run(victims, "volunteer", "hold=30Mi")
	f.run(askers, "hold=40Mi")
	assert.Equal(f, []string{line(victim, 1, cause, limit)}, summary(f.kills()))
}

func workersAndGroups(f *fixture) {
	workers, cgroup := f.container(node.Systemd, 24*unit.Mi)
	f.run(cgroup, "child=48Mi", "child=64Mi")
	want := []string{line(workers, 1, report.Cause_CAUSE_LIMIT, 24*unit.Mi), line(workers, 2, report.Cause_CAUSE_LIMIT, 24*unit.Mi)}
	if f.box.Unified() {
		group, cgroup := f.container(node.Crun, 32*unit.Mi)
		require.NoError(f, cgroup.KillAsOne())
		f.run(cgroup, "bystander=1Mi", "bystander=2Mi", "hold=64Mi")
		want = append(want, line(group, 1, report.Cause_CAUSE_LIMIT, 32*unit.Mi))
	}
	assert.Equal(f, want, summary(f.kills()))
}

func innerLimit(f *fixture) {
	id, cgroup := f.container(node.Systemd, 32*unit.Mi)
	capped, err := cgroup.Make("system.slice/capped.service")
	require.NoError(f, err)
	f.limit(capped, 8*unit.Mi)
	f.run(capped, "hold=16Mi")
	assert.Empty(f, f.kills())

	free, err := cgroup.Make("system.slice/free.service")
	require.NoError(f, err)
	f.run(free, "hold=64Mi")
	assert.True(f, slices.ContainsFunc(f.kills(), func(s Kill) bool { return s.ContainerID == id && s.Limit == 32*unit.Mi }))
}
