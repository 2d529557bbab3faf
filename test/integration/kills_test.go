package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

// withAgent adds a node whose pods are real processes in real cgroups, and the real agent.
func (s *site) withAgent(options node.Options, flags ...string) *node.Node {
	s.t.Helper()
	n, health := node.New(s.t, s.Cluster, options), cluster.FreeAddress()
	args := append(n.AgentArgs("nats://"+s.nats), append([]string{"--listen", health, "--window=1s"}, flags...)...)
	agent := cluster.Run(s.t, cluster.Command(s.t, "snug-agent", args...))
	require.NoError(s.t, agent.AwaitHTTP(s.t.Context(), "http://"+health+"/readyz"))
	return n
}

func (s *site) run(n *node.Node, w node.Workload, request, limit unit.Bytes, load ...string) []*node.Pod {
	s.t.Helper()
	w.Namespace = s.ns
	w.Containers = []node.Container{{Requests: unit.Resources{CPU: 500, Memory: request}, Limits: unit.Resources{Memory: limit}, Load: load}}
	pods, err := n.Deploy(s.t.Context(), w)
	require.NoError(s.t, err)
	return pods
}

// goOn lets a pod's load past its "await".
func (s *site) goOn(pod *node.Pod, after string) {
	s.t.Helper()
	load, err := pod.Load(s.t.Context(), "app")
	require.NoError(s.t, err)
	require.NoError(s.t, load.AwaitStep(s.t.Context(), after))
	load.GoOn()
}

func TestRealKills(t *testing.T) {
	s := newSite(t)
	n := s.withAgent(node.Options{RestartDelay: time.Hour})

	t.Run("a kill before any sample gives both annotations and an Event, and rolls nothing", func(t *testing.T) {
		s := s.in(t)
		s.run(n, node.Workload{Name: "first"}, 128*unit.Mi, 256*unit.Mi, "hold=300Mi")
		advice := s.memory("Deployment", "first", "356Mi", "712Mi")
		assert.Equal(t, unit.Millicores(500), advice.Requests.CPU)
		assert.Equal(t, annotation.CauseLimit, advice.LastOOM.Cause)
		object := s.get(t, "Deployment", "first")
		assert.Equal(t, "containers:\n- containerName: app\n  target:\n    cpu: 500m\n    memory: 356Mi\n", object.GetAnnotations()[annotation.CraneKey])
		assert.Equal(t, int64(1), object.GetGeneration())
		assert.Len(t, s.event(s.ns, "first", "OOMBump", "356Mi"), 1)
	})
	t.Run("the bump starts from the limit, not the request", func(t *testing.T) {
		s := s.in(t)
		s.run(n, node.Workload{Kind: "StatefulSet", Name: "large"}, 128*unit.Mi, unit.Gi, "hold=1100Mi")
		s.memory("StatefulSet", "large", "1229Mi", "2458Mi")
	})
	t.Run("a job's kill goes to its CronJob", func(t *testing.T) {
		s := s.in(t)
		s.run(n, node.Workload{Kind: "CronJob", Name: "nightly"}, 32*unit.Mi, 64*unit.Mi, "hold=100Mi")
		s.memory("CronJob", "nightly", "164Mi", "328Mi")
	})
	t.Run("a worker's kill counts though the container lives", func(t *testing.T) {
		s := s.in(t)
		pod := s.run(n, node.Workload{Kind: "DaemonSet", Name: "workers"}, 32*unit.Mi, 64*unit.Mi, "child=100Mi")[0]
		s.memory("DaemonSet", "workers", "164Mi", "328Mi")
		assert.Len(t, s.history(t, "DaemonSet", "workers").Kills, 1)
		assert.Zero(t, pod.Status("app").RestartCount)
	})
	t.Run("a kill counts once though its pod is deleted straight after", func(t *testing.T) {
		s := s.in(t)
		pod := s.run(n, node.Workload{Name: "gone"}, 32*unit.Mi, 64*unit.Mi, "hold=100Mi")[0]
		require.Eventually(t, func() bool {
			status := pod.Status("app")
			return status.State.Running == nil
		}, cluster.Patience, time.Millisecond)
		require.NoError(t, pod.Delete(t.Context()))
		s.memory("Deployment", "gone", "164Mi", "328Mi")
		assert.Len(t, s.history(t, "Deployment", "gone").Kills, 1)
	})
	t.Run("a bare pod gets an Event", func(t *testing.T) {
		s := s.in(t)
		pod := s.run(n, node.Workload{Kind: "Pod", Name: "bare"}, 32*unit.Mi, 64*unit.Mi, "hold=100Mi")[0]
		s.event(s.ns, pod.Name, "OOMKilled", "limit of 64Mi")
	})
}

func TestRealUsageBecomesAdvice(t *testing.T) {
	s := newSite(t, "--set=warm-up=5s", "--set=period=1s", "--set=cpu-min=10m", "--set=mem-min=10Mi")
	s.run(s.withAgent(node.Options{}), node.Workload{Name: "oversized"}, unit.Gi, 0, "hold=100Mi", "cpu=50m")
	s.advice("Deployment", "oversized", func(c *assert.CollectT, a annotation.Container) {
		assert.False(c, a.Provisional)
		assert.InDelta(c, 200, float64(a.Requests.Memory/unit.Mi), 100)
		assert.InDelta(c, 250, float64(a.Requests.CPU), 210)
		assert.Zero(c, a.Limits)
		assert.Contains(c, s.get(c, "Deployment", "oversized").GetAnnotations(), annotation.CraneKey)
	})
}

// in returns the site for a subtest.
func (s *site) in(t *testing.T) *site {
	sub := *s
	sub.t = t
	return &sub
}

func TestReportedKills(t *testing.T) {
	s := newSite(t)
	now := time.Now()

	t.Run("healthy replicas cannot outvote one kill", func(t *testing.T) {
		s := s.in(t)
		pods := []*report.Pod{s.create("DaemonSet", "many")}
		for range 48 {
			pods = append(pods, pods[0])
		}
		s.feed(unit.Resources{CPU: 100, Memory: 100 * unit.Mi}, pods...)
		s.advice("DaemonSet", "many", func(c *assert.CollectT, a annotation.Container) { assert.False(c, a.Provisional) })
		s.send(killOf(pods[0], 512*unit.Mi, now))
		s.memory("DaemonSet", "many", "615Mi", "1230Mi")
	})
	t.Run("a record that is hours late, twice, and of a deleted ReplicaSet counts once", func(t *testing.T) {
		s := s.in(t)
		kill := killOf(s.deployment("late"), 256*unit.Mi, now.Add(-3*time.Hour))
		s.remove("ReplicaSet", "late-1")
		s.send(killOf(s.deployment("marker"), 256*unit.Mi, now))
		s.memory("Deployment", "marker", "356Mi", "712Mi")
		s.send(kill)
		s.send(kill)
		s.send(killOf(s.deployment("after"), 256*unit.Mi, now))
		s.memory("Deployment", "after", "356Mi", "712Mi")
		s.memory("Deployment", "late", "356Mi", "712Mi")
		assert.Len(t, s.history(t, "Deployment", "late").Kills, 1)
	})
	t.Run("a crash loop at one limit neither compounds nor rewrites", func(t *testing.T) {
		s := s.in(t)
		pod := s.deployment("loop")
		s.send(killOf(pod, 256*unit.Mi, now.Add(-30*time.Minute)))
		s.memory("Deployment", "loop", "356Mi", "712Mi")
		version, kills := s.get(t, "Deployment", "loop").GetResourceVersion(), s.metric(t, "snug_aggregator_oom_kills_total")
		for i := range 29 {
			s.send(killOf(pod, 256*unit.Mi, now.Add(-time.Duration(i)*time.Minute)))
		}
		s.awaitMetric("snug_aggregator_oom_kills_total", kills+29)
		s.awaitMetric("snug_aggregator_unpublished_workloads", 0)
		assert.Equal(t, version, s.get(t, "Deployment", "loop").GetResourceVersion())
	})
	t.Run("a victim of a full node that was below its request gets an Event and no bump", func(t *testing.T) {
		s := s.in(t)
		kill := killOf(s.deployment("victim"), 256*unit.Mi, now)
		kill.GetKill().Cause, kill.GetKill().UsageBytes = report.Cause_CAUSE_NODE, int64(60*unit.Mi)
		s.send(kill)
		s.event(s.ns, "victim", "OOMKilled", "node ran out of memory; it used 60Mi and requested 128Mi")
		assert.Empty(t, s.events(t, s.ns, "victim", "OOMBump"))
		assert.NotContains(t, s.get(t, "Deployment", "victim").GetAnnotations(), annotation.CraneKey)
	})
	t.Run("mem-max caps a bump", func(t *testing.T) {
		s := s.in(t)
		pod := s.deployment("capped")
		s.annotate("Deployment", "capped", "policy.snug.dev/mem-max", "300Mi")
		s.send(killOf(pod, 256*unit.Mi, now))
		s.advice("Deployment", "capped", func(c *assert.CollectT, a annotation.Container) {
			assert.Equal(c, 300*unit.Mi, a.Requests.Memory)
			assert.True(c, a.Capped)
		})
	})
}
