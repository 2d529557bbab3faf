package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/agent/internal/collect"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

var noRestarts = node.Options{RestartDelay: time.Hour}

// needSingleKills is for tests in which a container outlives a kill.
func (f *fixture) needSingleKills() {
	if f.awaitReports(1)[0].Node.CgroupVersion == "v2" {
		f.Skip("under cgroup v2 a kubelet has the whole container killed")
	}
}

func TestKillAtTheLimitIsOneRecordThroughEBPF(t *testing.T) {
	f := newFixture(t, noRestarts)
	source := f.startAgentWithEBPF()
	pod := f.deploy(limited(64*unit.Mi, "await", "hold=128Mi"))
	f.awaitUsage("app", anyUsage)
	before := time.Now()
	f.load(pod, "app").GoOn()

	message := f.awaitOnly(1, isKill)[0] // though the pod's status tells of it too
	kill := message.GetKill()
	assert.Equal(t, pod.Name, message.Pod.Name)
	assert.Equal(t, "ReplicaSet", message.Pod.Owner.Kind)
	assert.Equal(t, "app", message.Container.Name)
	assert.Equal(t, pod.ContainerID("app"), kill.ContainerId)
	assert.EqualValues(t, 1, kill.Ordinal)
	assert.Equal(t, source, kill.Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, kill.Cause)
	assert.EqualValues(t, 64*unit.Mi, kill.LimitBytes)
	assert.EqualValues(t, 16*unit.Mi, kill.RequestBytes)
	assert.InEpsilon(t, int64(64*unit.Mi), kill.UsageBytes, 0.15)
	assert.Equal(t, "load", kill.Process)
	assert.WithinRange(t, time.Unix(0, kill.UnixNanos), before, time.Now())

	_, metrics := f.get("/metrics")
	assert.Contains(t, metrics, `snug_agent_oom_kills_total{cause="limit",source="`+collect.Label(source)+`"} 1`)
	assert.Contains(t, f.agent.Log(), "oom_source="+collect.Label(source))
}

func TestKillIsKnownThoughTheCgroupCameAndWentUnseen(t *testing.T) {
	f := newFixture(t, noRestarts)
	source := f.startAgentWithEBPF()
	f.agent.Pause()
	pod := f.deployAs(node.Workload{Kind: "CronJob", Name: "nightly", Containers: []node.Container{limited(32*unit.Mi, "hold=64Mi")}})
	f.await("the kill", func() bool { return pod.Status("app").State.Terminated != nil })
	f.agent.Resume()

	message := f.awaitOnly(1, isKill)[0]
	assert.Equal(t, source, message.GetKill().Source)
	assert.Equal(t, "Job", message.Pod.Owner.Kind)
	assert.EqualValues(t, 32*unit.Mi, message.GetKill().LimitBytes)
}

func TestKillWaitsForTheStatusThatNamesItsContainer(t *testing.T) {
	f := newFixture(t, noRestarts)
	source := f.startAgentWithEBPF()
	release := f.node.HoldStatus()
	pod := f.deploy(limited(32*unit.Mi, "hold=64Mi"), node.Container{Name: "other"})
	f.await("the kill", func() bool { return pod.Status("app").State.Terminated != nil })
	f.awaitReports(2)
	require.Empty(t, f.urgent(isKill))

	release()
	message := f.awaitOnly(1, isKill)[0]
	assert.Equal(t, "app", message.Container.Name)
	assert.Equal(t, source, message.GetKill().Source)
}

func TestKillInAPodOfOneContainerNeedsNoStatus(t *testing.T) {
	f := newFixture(t, noRestarts)
	f.startAgentWithEBPF()
	f.node.HoldStatus()
	f.deploy(limited(32*unit.Mi, "hold=64Mi"))
	assert.Equal(t, "app", f.awaitOnly(1, isKill)[0].Container.Name)
}

func TestKillOutlivesItsPod(t *testing.T) {
	f := newFixture(t, noRestarts)
	f.startAgentWithEBPF()
	pod := f.deploy(limited(32*unit.Mi, "await", "hold=64Mi"))
	f.awaitUsage("app", anyUsage)
	f.agent.Pause()
	f.load(pod, "app").GoOn()
	require.Error(t, f.load(pod, "app").Wait())
	require.NoError(t, pod.Delete(t.Context()))
	f.agent.Resume()
	assert.Equal(t, pod.Name, f.awaitOnly(1, isKill)[0].Pod.Name)
}

func TestNodeRunningOutBlamesTheVictimNotTheProcessThatAsked(t *testing.T) {
	for name, flag := range map[string]string{"eBPF": "--ebpf=true", "without": "--ebpf=false"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, node.Options{Memory: 160 * unit.Mi, RestartDelay: time.Hour})
			f.startAgent(flag)
			victim := limited(512*unit.Mi, "volunteer", "hold=80Mi")
			victim.Name = "victim"
			f.deployAs(node.Workload{Name: "victim", Containers: []node.Container{victim}})
			f.awaitUsage("victim", holds(80*unit.Mi))
			f.deploy(node.Container{Load: []string{"hold=100Mi"}})

			message := f.awaitOnly(1, isKill)[0]
			assert.Equal(t, "victim", message.Container.Name)
			assert.Equal(t, report.Cause_CAUSE_NODE, message.GetKill().Cause)
			assert.InEpsilon(t, int64(80*unit.Mi), message.GetKill().UsageBytes, 0.1)
		})
	}
}

func TestKilledWorkersAreNumberedAlikeByEverySourceAndAgent(t *testing.T) {
	f := newFixture(t, noRestarts)
	source := f.startAgentWithEBPF()
	f.needSingleKills()
	pod := f.deploy(limited(32*unit.Mi, "await", "child=64Mi", "await", "child=64Mi"))
	f.awaitUsage("app", anyUsage)
	f.load(pod, "app").GoOn()
	first := f.awaitOnly(1, isKill)[0].GetKill()
	assert.Equal(t, source, first.Source)

	f.agent.Kill()
	f.startAgent("--ebpf=false")
	again := f.awaitOnly(2, isKill)[1]
	assert.Equal(t, first.ContainerId, again.GetKill().ContainerId)
	assert.EqualValues(t, 1, again.GetKill().Ordinal)
	assert.Equal(t, time.Unix(again.Container.StartedUnixSeconds, 0).UnixNano(), again.GetKill().UnixNanos, "an old kill must not look new")
	assert.True(t, again.GetKill().Retold)

	f.load(pod, "app").GoOn()
	second := f.awaitOnly(3, isKill)[2].GetKill()
	assert.Equal(t, first.ContainerId, second.ContainerId)
	assert.EqualValues(t, 2, second.Ordinal)
	assert.False(t, first.Retold || second.Retold)
	assert.Equal(t, report.Source_SOURCE_COUNTER, second.Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, second.Cause)
	assert.EqualValues(t, 32*unit.Mi, second.LimitBytes)
	assert.NotNil(t, pod.Status("app").State.Running)
}

func TestPodStatusTellsOfAKillThatNothingElseSaw(t *testing.T) {
	f := newFixture(t, noRestarts)
	f.startAgent("--ebpf=false")
	pod := f.deploy(limited(32*unit.Mi, "await", "hold=64Mi"))
	f.awaitUsage("app", anyUsage)
	f.agent.Pause()
	f.load(pod, "app").GoOn()
	f.await("the kill", func() bool { return pod.Status("app").State.Terminated != nil })
	f.agent.Resume()

	kill := f.awaitOnly(1, isKill)[0].GetKill()
	assert.Equal(t, report.Source_SOURCE_POD_STATUS, kill.Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, kill.Cause)
	assert.Equal(t, pod.ContainerID("app"), kill.ContainerId)
	assert.EqualValues(t, 1, kill.Ordinal)
	assert.EqualValues(t, 32*unit.Mi, kill.LimitBytes)
	assert.False(t, kill.Retold)

	f.agent.Kill()
	f.startAgent("--ebpf=false")
	again := f.awaitUrgent(2, isKill)[1].GetKill()
	assert.Equal(t, kill.ContainerId, again.ContainerId)
	assert.True(t, again.Retold)
}

func TestEarlierHitsOfTheLimitDoNotExplainTheNodeRunningOut(t *testing.T) {
	f := newFixture(t, node.Options{Memory: 160 * unit.Mi, RestartDelay: time.Hour})
	f.startAgent("--ebpf=false")
	// Under v1, page cache that fills the limit counts as hitting it.
	victim := limited(96*unit.Mi, "cache=128Mi,/var/tmp", "bystander=50Mi")
	pod := f.deploy(victim, node.Container{Name: "other", Load: []string{"await", "hold=120Mi"}})
	require.NoError(t, f.load(pod, "app").AwaitStep(t.Context(), "bystander=50Mi"))
	f.awaitTicks(4)
	f.load(pod, "other").GoOn()

	message := f.awaitUrgent(1, isKill)[0]
	assert.Equal(t, "app", message.Container.Name)
	assert.Equal(t, report.Cause_CAUSE_NODE, message.GetKill().Cause)
}

func TestKillsOnAnotherNodeOfTheSameKernelAreIgnored(t *testing.T) {
	f := newFixture(t, node.Options{Layout: node.Kind, RestartDelay: time.Hour})
	f.startAgentWithEBPF()
	other := newFixtureWithoutNATS(t, sharedCluster(t), node.Options{Layout: node.Kind, RestartDelay: time.Hour})
	theirs := other.deploy(limited(32*unit.Mi, "hold=64Mi"))
	require.Error(t, f.load(theirs, "app").Wait())

	ours := f.deploy(limited(32*unit.Mi, "hold=64Mi"))
	assert.Equal(t, ours.Name, f.awaitOnly(1, isKill)[0].Pod.Name)
}

func TestEvictionIsOneRecordAcrossAgents(t *testing.T) {
	f := newFixture(t, noRestarts)
	f.startAgent()
	pod := f.deploy(node.Container{Name: "modest"}, limited(128*unit.Mi))
	pod.Evict("app", 100*unit.Mi)
	message := f.awaitOnly(1, isKill)[0]
	first := message.GetKill()
	assert.Equal(t, "app", message.Container.Name)
	assert.Equal(t, report.Cause_CAUSE_EVICTION, first.Cause)
	assert.EqualValues(t, 100*unit.Mi, first.UsageBytes)

	f.agent.Kill()
	f.startAgent()
	again := f.awaitUrgent(2, isKill)[1].GetKill()
	assert.Equal(t, []any{first.ContainerId, first.Ordinal, first.UnixNanos}, []any{again.ContainerId, again.Ordinal, again.UnixNanos})
}
