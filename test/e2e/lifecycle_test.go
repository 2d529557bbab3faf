//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/test/cluster"
)

const aggregatorPods = "app.kubernetes.io/component=aggregator"

// lifecycle changes the release itself, so its steps go one by one. A witness with a kill in its history lives
// through them, on the aggregator's node, which is the one that is never tainted.
func (s *site) lifecycle(t *testing.T) {
	aggregators, err := s.pods(t.Context(), s.namespace, aggregatorPods)
	require.NoError(t, err)
	home := aggregators[0].Spec.NodeName
	witness, pod := s.startWitness(t, home)

	t.Run("ExplainAndTheDashboardReadThroughAPortForward", func(t *testing.T) { witness.isExplained(t) })

	t.Run("ADeletedAggregatorLosesNoHistory", func(t *testing.T) {
		witness.losesNoSample(t, func() { s.kubectl(t, "-n", s.namespace, "delete", "pods", "-l", aggregatorPods) })
	})

	t.Run("ANodeTaintedNoExecuteStillReports", func(t *testing.T) {
		others := slices.DeleteFunc(slices.Clone(s.nodes), func(node string) bool { return node == home })
		if len(others) == 0 {
			cluster.Unavailable(t, "needs a second node")
		}
		s.kubectl(t, "taint", "node", others[0], "snug-test=:NoExecute", "snug-test=:NoSchedule")
		t.Cleanup(func() { s.kubectl(t, "taint", "node", others[0], "snug-test-") })
		s.kubectl(t, "-n", s.namespace, "delete", "pods", "--field-selector", "spec.nodeName="+others[0])
		deleted := time.Now().Add(5 * time.Second) // the old agent's last report may still be on its way
		s.awaitReports(t, func(node nodeStatus) bool { return node.LastReport.After(deleted) })
	})

	t.Run("AnUpgradeLosesNoHistory", func(t *testing.T) {
		witness.keepsHistory(t, func() {
			s.helm(t, "upgrade", "snug", chart, "--reuse-values", "--set", "agent.ebpf=false,resize.enabled=false")
		})
	})

	t.Run("AKillWithEBPFOffIsBumpedOnce", func(t *testing.T) {
		s.awaitReports(t, func(node nodeStatus) bool { return !slices.Contains(ebpfSources, node.OOMSource) })
		assert.Regexp(t, `(?s)Memory: +\S+ of 2Gi.*Disk: +\S+ of 3.*without eBPF on`, s.snug(t, "status"))
		for _, node := range s.nodes {
			together(t, node, func(t *testing.T) { s.killAtLimit(t, node) })
		}
	})

	t.Run("AnUninstallLeavesWorkloadsRunning", func(t *testing.T) {
		s.uninstall(t)
		later := witness.awaitPod(t, "the witness runs", running)
		assert.Equal(t, pod.UID, later.UID)
		assert.EqualValues(t, 1, later.Status.ContainerStatuses[0].RestartCount)
		witness.requireTemplateUntouched(t)
		assert.Equal(t, "Bound", s.kubectl(t, "-n", s.namespace, "get", "pvc/snug-data", "-o=jsonpath={.status.phase}"))
	})
}

// startWitness returns a workload that has been killed once, and then stays up.
func (s *site) startWitness(t *testing.T, node string) (*workload, corev1.Pod) {
	witness := s.start(t, workload{node: node, resources: tight, args: "cpu=10m once=/state/ran hold=100Mi"})
	return witness, witness.awaitPod(t, "a restart", restarted(1))
}

// keepsHistory is for a witness, and for something that replaces an aggregator.
func (w *workload) keepsHistory(t *testing.T, disturb func()) {
	aggregators := func() string {
		return w.kubectl(t, "-n", w.site.namespace, "get", "pods", "-l", aggregatorPods, "-o=name")
	}
	before, old := w.awaitHistory(t, time.Now()), aggregators()
	disturb()
	w.awaitRollout(t)
	require.NotEqual(t, old, aggregators())
	after := w.awaitHistory(t, time.Now())
	t.Logf("sampled %d ms more in %v", after.SampledMillis-before.SampledMillis, after.LastSample.Sub(before.LastSample))
	assert.Equal(t, before.FirstSample, after.FirstSample)
	assert.Greater(t, after.SampledMillis, before.SampledMillis)
	assert.Greater(t, after.CPUMicros, before.CPUMicros)
	assert.Len(t, after.Kills, 1)
	w.requireBump(t)
}

// losesNoSample is keepsHistory for when the agents run on. They keep their reports, so there is no gap, and nothing counts twice.
func (w *workload) losesNoSample(t *testing.T, disturb func()) {
	before := w.awaitHistory(t, time.Time{})
	w.keepsHistory(t, disturb)
	after := w.awaitHistory(t, time.Time{})
	assert.InDelta(t, after.LastSample.Sub(before.LastSample).Milliseconds(), after.SampledMillis-before.SampledMillis, 10_000)
}
