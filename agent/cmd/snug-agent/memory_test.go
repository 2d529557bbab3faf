package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

func TestMemoryThatIsSwappedOutIsCounted(t *testing.T) {
	needSetting(t, "/proc/swaps", "\n/")
	f := newFixture(t, node.Options{Swap: true})
	f.startAgent("--ebpf=false")
	assert.Positive(t, f.nodeInfo().SwapBytes)
	pod := f.deploy(limited(32*unit.Mi, "hold=96Mi", "await", "touch"))
	require.NoError(t, f.load(pod, "app").AwaitStep(t.Context(), "hold=96Mi"))
	f.awaitUsage("app", holds(92*unit.Mi))
	assertCountedOnce := func() {
		f.awaitReports(7) // so that memory.stat has been read at rest
		span := f.usage("app")[len(f.usage("app"))-1]
		assert.InDelta(t, int64(98*unit.Mi), span.UnreclaimablePeakBytes, float64(6*unit.Mi))
		assert.InDelta(t, int64(98*unit.Mi), span.WorkingSetPeakBytes, float64(6*unit.Mi))
	}
	assertCountedOnce()

	// A page that is read back in keeps its place in swap.
	f.resize(pod, 16*unit.Mi, 256*unit.Mi)
	f.awaitUsage("app", limitIs(256*unit.Mi))
	f.load(pod, "app").GoOn()
	require.NoError(t, f.load(pod, "app").AwaitStep(t.Context(), "touch"))
	assertCountedOnce()
	assert.Empty(t, f.urgent(isKill))
}

func TestRefaultsStandInForPSI(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent("--ebpf=false")
	if source := f.nodeInfo().MemoryPressureSource; source != report.PressureSource_PRESSURE_SOURCE_REFAULTS {
		t.Skip("the source here is ", source)
	}
	const load = "reread=40Mi,/var/tmp,mapped,1Mi"
	roomy, tight := limited(96*unit.Mi, load), limited(24*unit.Mi, load)
	roomy.Name, tight.Name = "roomy", "tight"
	pod := f.deploy(roomy, tight)
	require.NoError(t, f.load(pod, "roomy").AwaitStep(t.Context(), load))

	// The aggregator stops lowering memory at 5%.
	f.awaitUsage("tight", func(u *report.Usage) bool { return u.MemoryPressureMicros > u.SampledMillis*1000/20 })
	f.awaitReports(2)
	assert.Less(t, f.usage("roomy")[len(f.usage("roomy"))-1].MemoryPressureMicros, uint64(10_000))
}

func (f *fixture) needCgroupKill() {
	if _, err := os.Stat(filepath.Join(f.node.CgroupRoot, "cgroup.kill")); err != nil {
		f.Skip("needs cgroup v2 on Linux 5.14 or later")
	}
}

func TestPodKilledThroughItsCgroupIsTheNodeRunningOut(t *testing.T) {
	f := newFixture(t, noRestarts)
	f.needCgroupKill()
	f.startAgent()
	pod := f.deploy(node.Container{Name: "modest", Requests: memory(128 * unit.Mi), Load: []string{"hold=60Mi"}}, limited(128*unit.Mi, "hold=40Mi"))
	f.awaitUsage("modest", holds(60*unit.Mi))
	f.awaitUsage("app", holds(40*unit.Mi))
	require.NoError(t, pod.KillCgroup(""))

	message := f.awaitOnly(1, isKill)[0]
	kill := message.GetKill()
	assert.Equal(t, "app", message.Container.Name, "the one above its request")
	assert.Equal(t, report.Cause_CAUSE_NODE, kill.Cause)
	assert.Equal(t, report.Source_SOURCE_CGROUP_KILL, kill.Source)
	assert.InEpsilon(t, int64(42*unit.Mi), kill.UsageBytes, 0.1)
}

func TestOrdinarySIGKILLsAreNoOOMKills(t *testing.T) {
	f := newFixture(t, noRestarts)
	f.needCgroupKill()
	f.startAgent()
	pod := f.deploy(node.Container{Name: "stopped"}, node.Container{Name: "signalled"}, limited(64*unit.Mi))
	for _, name := range []string{"stopped", "signalled", "app"} {
		f.awaitUsage(name, anyUsage)
	}
	require.NoError(t, pod.KillCgroup("stopped"))
	f.load(pod, "signalled").Kill()
	f.await("their end", func() bool { return pod.Status("stopped").State.Terminated != nil })
	require.NoError(t, pod.Delete(t.Context()))
	f.awaitOnly(0, isKill)
}
