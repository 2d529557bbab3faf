package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/agent/internal/collect"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

var noRestarts = node.Options{RestartDelay: time.Hour}

// needSingleKills is for tests in which a container outlives a kill.
func (s *site) needSingleKills() {
	if s.awaitReports(1)[0].Node.CgroupVersion == "v2" {
		s.Skip("under cgroup v2 a kubelet has the whole container killed")
	}
}

func TestKillAtTheLimitIsOneRecordThroughEBPF(t *testing.T) {
	s := newSite(t, noRestarts)
	source := s.startAgentWithEBPF()
	pod := s.deploy(limited(64*unit.Mi, "await", "hold=128Mi"))
	s.awaitUsage("app", anyUsage)
	before := time.Now()
	s.load(pod, "app").GoOn()

	news := s.awaitOnly(1, isKill)[0] // though the pod's status tells of it too
	kill := news.GetKill()
	assert.Equal(t, pod.Name, news.Pod.Name)
	assert.Equal(t, "ReplicaSet", news.Pod.Owner.Kind)
	assert.Equal(t, "app", news.Container.Name)
	assert.Equal(t, pod.ContainerID("app"), kill.ContainerId)
	assert.EqualValues(t, 1, kill.Ordinal)
	assert.Equal(t, source, kill.Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, kill.Cause)
	assert.EqualValues(t, 64*unit.Mi, kill.LimitBytes)
	assert.EqualValues(t, 16*unit.Mi, kill.RequestBytes)
	assert.InEpsilon(t, int64(64*unit.Mi), kill.UsageBytes, 0.15)
	assert.Equal(t, "load", kill.Process)
	assert.WithinRange(t, time.Unix(0, kill.UnixNanos), before, time.Now())

	_, metrics := s.get("/metrics")
	assert.Contains(t, metrics, `snug_agent_oom_kills_total{cause="limit",source="`+collect.Label(source)+`"} 1`)
	assert.Contains(t, s.agent.Log(), "oom_source="+collect.Label(source))
}

func TestKillIsKnownThoughTheCgroupCameAndWentUnseen(t *testing.T) {
	s := newSite(t, noRestarts)
	source := s.startAgentWithEBPF()
	s.agent.Pause()
	pod := s.deployAs(node.Workload{Kind: "CronJob", Name: "nightly", Containers: []node.Container{limited(32*unit.Mi, "hold=64Mi")}})
	s.await("the kill", func() bool { return pod.Status("app").State.Terminated != nil })
	s.agent.Resume()

	news := s.awaitOnly(1, isKill)[0]
	assert.Equal(t, source, news.GetKill().Source)
	assert.Equal(t, "Job", news.Pod.Owner.Kind)
	assert.EqualValues(t, 32*unit.Mi, news.GetKill().LimitBytes)
}

func TestKillWaitsForTheStatusThatNamesItsContainer(t *testing.T) {
	s := newSite(t, noRestarts)
	source := s.startAgentWithEBPF()
	release := s.node.HoldStatus()
	pod := s.deploy(limited(32*unit.Mi, "hold=64Mi"), node.Container{Name: "other"})
	s.await("the kill", func() bool { return pod.Status("app").State.Terminated != nil })
	s.awaitReports(2)
	require.Empty(t, s.urgent(isKill))

	release()
	news := s.awaitOnly(1, isKill)[0]
	assert.Equal(t, "app", news.Container.Name)
	assert.Equal(t, source, news.GetKill().Source)
}

func TestKillInAPodOfOneContainerNeedsNoStatus(t *testing.T) {
	s := newSite(t, noRestarts)
	s.startAgentWithEBPF()
	s.node.HoldStatus()
	s.deploy(limited(32*unit.Mi, "hold=64Mi"))
	assert.Equal(t, "app", s.awaitOnly(1, isKill)[0].Container.Name)
}

func TestKillOutlivesItsPod(t *testing.T) {
	s := newSite(t, noRestarts)
	s.startAgentWithEBPF()
	pod := s.deploy(limited(32*unit.Mi, "await", "hold=64Mi"))
	s.awaitUsage("app", anyUsage)
	s.agent.Pause()
	s.load(pod, "app").GoOn()
	require.Error(t, s.load(pod, "app").Wait())
	require.NoError(t, pod.Delete(t.Context()))
	s.agent.Resume()
	assert.Equal(t, pod.Name, s.awaitOnly(1, isKill)[0].Pod.Name)
}

func TestNodeRunningOutBlamesTheVictimNotTheProcessThatAsked(t *testing.T) {
	for name, flag := range map[string]string{"eBPF": "--ebpf=true", "without": "--ebpf=false"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, node.Options{Memory: 160 * unit.Mi, RestartDelay: time.Hour})
			s.startAgent(flag)
			victim := limited(512*unit.Mi, "volunteer", "hold=80Mi")
			victim.Name = "victim"
			s.deployAs(node.Workload{Name: "victim", Containers: []node.Container{victim}})
			s.awaitUsage("victim", holds(80*unit.Mi))
			s.deploy(node.Container{Load: []string{"hold=100Mi"}})

			news := s.awaitOnly(1, isKill)[0]
			assert.Equal(t, "victim", news.Container.Name)
			assert.Equal(t, report.Cause_CAUSE_NODE, news.GetKill().Cause)
			assert.InEpsilon(t, int64(80*unit.Mi), news.GetKill().UsageBytes, 0.1)
		})
	}
}

func TestKilledWorkersAreNumberedAlikeByEverySourceAndAgent(t *testing.T) {
	s := newSite(t, noRestarts)
	source := s.startAgentWithEBPF()
	s.needSingleKills()
	pod := s.deploy(limited(32*unit.Mi, "await", "child=64Mi", "await", "child=64Mi"))
	s.awaitUsage("app", anyUsage)
	s.load(pod, "app").GoOn()
	first := s.awaitOnly(1, isKill)[0].GetKill()
	assert.Equal(t, source, first.Source)

	s.agent.Kill()
	s.startAgent("--ebpf=false")
	again := s.awaitOnly(2, isKill)[1]
	assert.Equal(t, first.ContainerId, again.GetKill().ContainerId)
	assert.EqualValues(t, 1, again.GetKill().Ordinal)
	assert.Equal(t, time.Unix(again.Container.StartedUnixSeconds, 0).UnixNano(), again.GetKill().UnixNanos, "an old kill must not look new")
	assert.True(t, again.GetKill().Retold)

	s.load(pod, "app").GoOn()
	second := s.awaitOnly(3, isKill)[2].GetKill()
	assert.Equal(t, first.ContainerId, second.ContainerId)
	assert.EqualValues(t, 2, second.Ordinal)
	assert.False(t, first.Retold || second.Retold)
	assert.Equal(t, report.Source_SOURCE_COUNTER, second.Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, second.Cause)
	assert.EqualValues(t, 32*unit.Mi, second.LimitBytes)
	assert.NotNil(t, pod.Status("app").State.Running)
}

func TestPodStatusTellsOfAKillThatNothingElseSaw(t *testing.T) {
	s := newSite(t, noRestarts)
	s.startAgent("--ebpf=false")
	pod := s.deploy(limited(32*unit.Mi, "await", "hold=64Mi"))
	s.awaitUsage("app", anyUsage)
	s.agent.Pause()
	s.load(pod, "app").GoOn()
	s.await("the kill", func() bool { return pod.Status("app").State.Terminated != nil })
	s.agent.Resume()

	kill := s.awaitOnly(1, isKill)[0].GetKill()
	assert.Equal(t, report.Source_SOURCE_POD_STATUS, kill.Source)
	assert.Equal(t, report.Cause_CAUSE_LIMIT, kill.Cause)
	assert.Equal(t, pod.ContainerID("app"), kill.ContainerId)
	assert.EqualValues(t, 1, kill.Ordinal)
	assert.EqualValues(t, 32*unit.Mi, kill.LimitBytes)
	assert.False(t, kill.Retold)

	s.agent.Kill()
	s.startAgent("--ebpf=false")
	again := s.awaitUrgent(2, isKill)[1].GetKill()
	assert.Equal(t, kill.ContainerId, again.ContainerId)
	assert.True(t, again.Retold)
}

func TestEarlierHitsOfTheLimitDoNotExplainTheNodeRunningOut(t *testing.T) {
	s := newSite(t, node.Options{Memory: 160 * unit.Mi, RestartDelay: time.Hour})
	s.startAgent("--ebpf=false")
	// Under v1, page cache that fills the limit counts as hitting it.
	victim := limited(96*unit.Mi, "cache=128Mi,/var/tmp", "bystander=50Mi")
	pod := s.deploy(victim, node.Container{Name: "other", Load: []string{"await", "hold=120Mi"}})
	require.NoError(t, s.load(pod, "app").AwaitStep(t.Context(), "bystander=50Mi"))
	s.awaitTicks(4)
	s.load(pod, "other").GoOn()

	news := s.awaitUrgent(1, isKill)[0]
	assert.Equal(t, "app", news.Container.Name)
	assert.Equal(t, report.Cause_CAUSE_NODE, news.GetKill().Cause)
}

func TestKillsOnAnotherNodeOfTheSameKernelAreIgnored(t *testing.T) {
	s := newSite(t, node.Options{Layout: node.Kind, RestartDelay: time.Hour})
	s.startAgentWithEBPF()
	other := newSiteWithoutNATS(t, cluster.Shared(t), node.Options{Layout: node.Kind, RestartDelay: time.Hour})
	theirs := other.deploy(limited(32*unit.Mi, "hold=64Mi"))
	require.Error(t, s.load(theirs, "app").Wait())

	ours := s.deploy(limited(32*unit.Mi, "hold=64Mi"))
	assert.Equal(t, ours.Name, s.awaitOnly(1, isKill)[0].Pod.Name)
}

func TestEvictionIsOneRecordAcrossAgents(t *testing.T) {
	s := newSite(t, noRestarts)
	s.startAgent()
	pod := s.deploy(node.Container{Name: "modest"}, limited(128*unit.Mi))
	pod.Evict("app", 100*unit.Mi)
	news := s.awaitOnly(1, isKill)[0]
	first := news.GetKill()
	assert.Equal(t, "app", news.Container.Name)
	assert.Equal(t, report.Cause_CAUSE_EVICTION, first.Cause)
	assert.EqualValues(t, 100*unit.Mi, first.UsageBytes)

	s.agent.Kill()
	s.startAgent()
	again := s.awaitUrgent(2, isKill)[1].GetKill()
	assert.Equal(t, []any{first.ContainerId, first.Ordinal, first.UnixNanos}, []any{again.ContainerId, again.Ordinal, again.UnixNanos})
}
