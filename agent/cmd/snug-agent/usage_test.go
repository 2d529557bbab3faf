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
	f := newFixture(t, node.Options{})
	f.startAgent()
	pod := f.deploy(
		node.Container{Name: "setup", Init: true, Load: []string{"hold=20Mi", "await", "exit"}},
		node.Container{Name: "proxy", Sidecar: true},
		node.Container{
			Requests: unit.Resources{CPU: 10, Memory: 64 * unit.Mi}, Limits: unit.Resources{CPU: 50, Memory: 128 * unit.Mi},
			Load: []string{"hold=40Mi", "cpu=500m"},
		})
	assert.Equal(t, report.Role_ROLE_INIT, f.awaitUsage("setup", holds(20*unit.Mi)).Container.Role)
	f.load(pod, "setup").GoOn()
	assert.Equal(t, report.Role_ROLE_SIDECAR, f.awaitUsage("proxy", anyUsage).Container.Role)

	span := f.awaitUsage("app", func(u *report.Usage) bool { return holds(40*unit.Mi)(u) && u.ThrottledPeriods > 0 })
	c := span.Container
	assert.Equal(t, []int64{10, 50, 64 << 20, 128 << 20}, []int64{c.CpuRequestMillicores, c.CpuLimitMillicores, c.MemoryRequestBytes, c.MemoryLimitBytes})
	assert.WithinDuration(t, time.Now(), time.Unix(c.StartedUnixSeconds, 0), cluster.Patience)
	assert.True(t, span.Startup)
	assert.Positive(t, span.CpuMicros)
	assert.Less(t, span.CpuPeakMillicores, int64(200), "the limit holds it back")
	var memory histogram.Histogram
	require.NoError(t, memory.Decode(span.MemoryHistogram))
	assert.InEpsilon(t, span.WorkingSetPeakBytes, memory.Quantile(1), 0.02)

	for i, r := range f.allReports() {
		assert.EqualValues(t, i+1, r.Sequence)
		assert.Equal(t, f.allReports()[0].Run, r.Run)
		for _, p := range r.Pods {
			assert.Equal(t, pod.Name, p.Pod.Name)
		}
	}
	var started []string
	for _, message := range f.awaitOnly(2, isStart) {
		started = append(started, message.Container.Name)
	}
	assert.ElementsMatch(t, []string{"proxy", "app"}, started)
}

func TestSIGTERMFlushesTheOpenWindowWithContainersThatEndedInIt(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent("--window=10m")
	release := f.node.HoldStatus()
	job := f.deployAs(node.Workload{Kind: "CronJob", Name: "short", Containers: []node.Container{
		{Name: "job", Load: []string{"hold=50Mi", "await", "exit"}},
	}})
	require.NoError(t, f.load(job, "job").AwaitStep(t.Context(), "hold=50Mi"))
	f.awaitTicks(2)
	f.load(job, "job").GoOn()
	f.await("the job's end", func() bool { return job.Status("job").State.Terminated != nil })
	f.awaitTicks(2)
	release() // the status never showed it running
	f.await("the job's status", func() bool {
		pod, err := f.cluster.Client.CoreV1().Pods(f.namespace).Get(t.Context(), job.Name, metav1.GetOptions{})
		return err == nil && pod.Status.Phase == corev1.PodSucceeded
	})
	f.deploy(node.Container{})
	f.awaitUrgent(1, isStart) // so the agent has had the job's status too
	require.Empty(t, f.allReports())

	require.NoError(t, f.agent.Stop())
	require.Eventually(t, func() bool { return len(f.allReports()) == 1 }, cluster.Patience, 10*time.Millisecond)
	require.Len(t, f.usage("job"), 1)
	span := f.usage("job")[0]
	assert.InEpsilon(t, int64(52*unit.Mi), span.UnreclaimablePeakBytes, 0.1)
	var memory histogram.Histogram
	require.NoError(t, memory.Decode(span.MemoryHistogram))
	assert.Greater(t, memory.Quantile(1), float64(45*unit.Mi))
	r := f.allReports()[0]
	assert.LessOrEqual(t, int64(span.SampledMillis), r.EndUnixMillis-r.StartUnixMillis)
}

func TestContainersThatLiveUnderASecondHaveTheirPeaks(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	var containers []node.Container
	for i := range 16 {
		containers = append(containers, node.Container{Name: fmt.Sprint("step", i), Init: true, Load: []string{"hold=20Mi", "wait=500ms", "exit"}})
	}
	f.deploy(append(containers, node.Container{})...)
	f.awaitUsage("app", anyUsage)
	f.awaitReports(1)
	missed := slices.DeleteFunc(containers, func(c node.Container) bool { return slices.ContainsFunc(f.usage(c.Name), holds(18*unit.Mi)) })
	// One sample a second would miss about half. A busy machine may stall the agent through a few.
	assert.LessOrEqual(t, len(missed), 3)
	t.Log("missed:", len(missed))
}

func (f *fixture) awaitTicks(n int) {
	ticks := func() (count int) {
		_, metrics := f.get("/metrics")
		_, line, _ := strings.Cut(metrics, "\nsnug_agent_sample_duration_seconds_count ")
		_, err := fmt.Sscan(line, &count)
		require.NoError(f, err)
		return count
	}
	want := ticks() + n
	f.await("ticks", func() bool { return ticks() >= want })
}

func TestContainersThatRanBeforeTheAgentAreFound(t *testing.T) {
	f := newFixture(t, node.Options{Layout: node.Cgroupfs})
	_, err := f.node.Run(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: f.namespace, Name: "static", Annotations: map[string]string{"kubernetes.io/config.hash": "0123456789abcdef0123456789abcdef"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: f.node.Name, UID: "1", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: "load", Args: []string{"hold=20Mi"}}}},
	})
	require.NoError(t, err)
	f.startAgent()
	f.awaitUsage("etcd", holds(20*unit.Mi))
	assert.Nil(t, f.awaitReports(1)[len(f.allReports())-1].Pods[0].Pod.Owner)
}

func TestSandboxedContainerIsNotMeasurableRatherThanIdle(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	f.node.HoldStatus()
	pod := f.deploy(node.Container{})
	status := fmt.Sprintf(`{"status":{"containerStatuses":[{"name":"app","containerID":"containerd://%064d","state":{"running":{"startedAt":%q}}}]}}`,
		1, time.Now().UTC().Format(time.RFC3339))
	pods := f.cluster.Client.CoreV1().Pods(f.namespace)
	_, err := pods.Patch(t.Context(), pod.Name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	require.NoError(t, err)

	span := f.awaitUsage("app", anyUsage)
	assert.True(t, span.Unmeasurable)
	assert.Zero(t, span.SampledMillis)
}
