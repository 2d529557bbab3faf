package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

func TestReportsDescribeEachContainerAndItsUsage(t *testing.T) {
	s := newSite(t, node.Options{})
	s.startAgent()
	pod := s.deploy(
		node.Container{Name: "setup", Init: true, Load: []string{"hold=20Mi", "await", "exit"}},
		node.Container{Name: "proxy", Sidecar: true},
		node.Container{
			Requests: unit.Resources{CPU: 10, Memory: 64 * unit.Mi}, Limits: unit.Resources{CPU: 50, Memory: 128 * unit.Mi},
			Load: []string{"hold=40Mi", "cpu=500m"},
		})
	assert.Equal(t, report.Role_ROLE_INIT, s.awaitUsage("setup", holds(20*unit.Mi)).Container.Role)
	s.load(pod, "setup").GoOn()
	assert.Equal(t, report.Role_ROLE_SIDECAR, s.awaitUsage("proxy", anyUsage).Container.Role)

	span := s.awaitUsage("app", func(u *report.Usage) bool { return holds(40*unit.Mi)(u) && u.ThrottledPeriods > 0 })
	c := span.Container
	assert.Equal(t, []int64{10, 50, 64 << 20, 128 << 20}, []int64{c.CpuRequestMillicores, c.CpuLimitMillicores, c.MemoryRequestBytes, c.MemoryLimitBytes})
	assert.WithinDuration(t, time.Now(), time.Unix(c.StartedUnixSeconds, 0), cluster.Patience)
	assert.True(t, span.Startup)
	assert.Positive(t, span.CpuMicros)
	assert.Less(t, span.CpuPeakMillicores, int64(200), "the limit holds it back")
	var memory histogram.Histogram
	require.NoError(t, memory.Decode(span.MemoryHistogram))
	assert.InEpsilon(t, span.WorkingSetPeakBytes, memory.Quantile(1), 0.02)

	for i, r := range s.allReports() {
		assert.EqualValues(t, i+1, r.Sequence)
		assert.Equal(t, s.allReports()[0].Run, r.Run)
		for _, p := range r.Pods {
			assert.Equal(t, pod.Name, p.Pod.Name)
		}
	}
	var started []string
	for _, news := range s.awaitOnly(2, isStart) {
		started = append(started, news.Container.Name)
	}
	assert.ElementsMatch(t, []string{"proxy", "app"}, started)
}

func TestSIGTERMFlushesTheOpenWindowWithContainersThatEndedInIt(t *testing.T) {
	s := newSite(t, node.Options{})
	s.startAgent("--window=10m")
	release := s.node.HoldStatus()
	job := s.deployAs(node.Workload{Kind: "CronJob", Name: "short", Containers: []node.Container{
		{Name: "job", Load: []string{"hold=50Mi", "await", "exit"}},
	}})
	require.NoError(t, s.load(job, "job").AwaitStep(t.Context(), "hold=50Mi"))
	s.awaitTicks(2)
	s.load(job, "job").GoOn()
	s.await("the job's end", func() bool { return job.Status("job").State.Terminated != nil })
	s.awaitTicks(2)
	release() // the status never showed it running
	s.await("the job's status", func() bool {
		pod, err := cluster.Shared(t).Client.CoreV1().Pods(s.namespace).Get(t.Context(), job.Name, metav1.GetOptions{})
		return err == nil && pod.Status.Phase == corev1.PodSucceeded
	})
	s.deploy(node.Container{})
	s.awaitUrgent(1, isStart) // so the agent has had the job's status too
	require.Empty(t, s.allReports())

	require.NoError(t, s.agent.Stop())
	require.Eventually(t, func() bool { return len(s.allReports()) == 1 }, cluster.Patience, 10*time.Millisecond)
	require.Len(t, s.usage("job"), 1)
	span := s.usage("job")[0]
	assert.InEpsilon(t, int64(52*unit.Mi), span.UnreclaimablePeakBytes, 0.1)
	var memory histogram.Histogram
	require.NoError(t, memory.Decode(span.MemoryHistogram))
	assert.Greater(t, memory.Quantile(1), float64(45*unit.Mi))
	r := s.allReports()[0]
	assert.LessOrEqual(t, int64(span.SampledMillis), r.EndUnixMillis-r.StartUnixMillis)
}

func TestContainersThatLiveUnderASecondHaveTheirPeaks(t *testing.T) {
	s := newSite(t, node.Options{})
	s.startAgent()
	var containers []node.Container
	for i := range 16 {
		containers = append(containers, node.Container{Name: fmt.Sprint("step", i), Init: true, Load: []string{"hold=20Mi", "wait=500ms", "exit"}})
	}
	s.deploy(append(containers, node.Container{})...)
	s.awaitUsage("app", anyUsage)
	s.awaitReports(1)
	missed := slices.DeleteFunc(containers, func(c node.Container) bool { return slices.ContainsFunc(s.usage(c.Name), holds(18*unit.Mi)) })
	// One sample a second would miss about half. A busy machine may stall the agent through a few.
	assert.LessOrEqual(t, len(missed), 3)
	t.Log("missed:", len(missed))
}

func (s *site) awaitTicks(n int) {
	ticks := func() (count int) {
		_, metrics := s.get("/metrics")
		_, line, _ := strings.Cut(metrics, "\nsnug_agent_sample_duration_seconds_count ")
		_, err := fmt.Sscan(line, &count)
		require.NoError(s, err)
		return count
	}
	want := ticks() + n
	s.await("ticks", func() bool { return ticks() >= want })
}

func TestContainersThatRanBeforeTheAgentAreFound(t *testing.T) {
	s := newSite(t, node.Options{Layout: node.Cgroupfs})
	_, err := s.node.Run(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.namespace, Name: "static", Annotations: map[string]string{"kubernetes.io/config.hash": "0123456789abcdef0123456789abcdef"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: s.node.Name, UID: "1", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: "load", Args: []string{"hold=20Mi"}}}},
	})
	require.NoError(t, err)
	s.startAgent()
	s.awaitUsage("etcd", holds(20*unit.Mi))
	assert.Nil(t, s.awaitReports(1)[len(s.allReports())-1].Pods[0].Pod.Owner)
}

func TestSandboxedContainerIsNotMeasurableRatherThanIdle(t *testing.T) {
	s := newSite(t, node.Options{})
	s.startAgent()
	s.node.HoldStatus()
	pod := s.deploy(node.Container{})
	status := fmt.Sprintf(`{"status":{"containerStatuses":[{"name":"app","containerID":"containerd://%064d","state":{"running":{"startedAt":%q}}}]}}`,
		1, time.Now().UTC().Format(time.RFC3339))
	_, err := cluster.Shared(t).Client.CoreV1().Pods(s.namespace).Patch(t.Context(), pod.Name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	require.NoError(t, err)

	span := s.awaitUsage("app", anyUsage)
	assert.True(t, span.Unmeasurable)
	assert.Zero(t, span.SampledMillis)
}

func (s *site) resize(pod *node.Pod, request, limit unit.Bytes) {
	patch := fmt.Sprintf(`{"spec":{"containers":[{"name":"app","resources":{"requests":{"memory":"%s"},"limits":{"memory":"%s"}}}]}}`, request, limit)
	_, err := cluster.Shared(s.T).Client.CoreV1().Pods(s.namespace).Patch(s.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "resize")
	require.NoError(s, err)
}

func TestReportsFollowWhatIsEnforcedAndPassOnARefusedResize(t *testing.T) {
	s := newSite(t, node.Options{})
	s.startAgent()
	pod := s.deploy(limited(64 * unit.Mi))
	limitIs := func(limit unit.Bytes) func(*report.Usage) bool {
		return func(u *report.Usage) bool { return u.Container.MemoryLimitBytes == int64(limit) }
	}
	s.awaitUsage("app", limitIs(64*unit.Mi))
	s.resize(pod, 16*unit.Mi, 96*unit.Mi)
	s.awaitUsage("app", limitIs(96*unit.Mi))

	s.resize(pod, 100*unit.Gi, 200*unit.Gi)
	news := s.awaitOnly(1, func(u *report.Urgent) bool { return u.GetResizePending() != nil })[0]
	assert.Equal(t, "Infeasible", news.GetResizePending().Reason)
	assert.NotEmpty(t, news.Pod.Uid)
	assert.False(t, slices.ContainsFunc(s.usage("app"), limitIs(200*unit.Gi)))
	assert.Len(t, s.urgent(isStart), 1)
}
