package collect

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/agent/internal/cgroups"
	"github.com/snug-dev/snug/agent/internal/pods"
	"github.com/snug-dev/snug/pkg/podgroup"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/node/sandbox"
)

const podUID = "0f0e0d0c-0b0a-4908-8706-050403020100"

// fixture is a collector on real cgroups. The test plays its loop, so that minutes pass at once.
type fixture struct {
	*testing.T
	box       *sandbox.Sandbox
	collector *Collector
	now       time.Time
	// pod has one container, app. The collector learns of changes to it from publish.
	pod       *corev1.Pod
	published *pods.Pod
	runs      int

	reports  []*report.Report
	messages []*report.Urgent
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, box: sandbox.New(t), pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: podUID},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}},
		Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "app"}}},
	}}
	f.restart()
	return f
}

// restart replaces the collector, as a new agent does.
func (f *fixture) restart() {
	tree, err := cgroups.OpenTree(f.box.Root)
	require.NoError(f, err)
	ctx, cancel := context.WithCancel(f.Context())
	done := make(chan struct{})
	go func() { tree.Run(ctx); close(done) }()
	collector := New(Config{Tree: tree, Source: report.Source_SOURCE_COUNTER, Window: time.Minute, Outbox: f, Metrics: prometheus.NewRegistry()})
	f.Cleanup(func() { collector.finish(f.now); cancel(); <-done })
	f.collector, f.now, f.published, f.reports, f.messages = collector, collector.started, nil, nil, nil
}

func (f *fixture) Report(r *report.Report) { f.reports = append(f.reports, r) }
func (f *fixture) Urgent(u *report.Urgent) { f.messages = append(f.messages, u) }

func (f *fixture) status() *corev1.ContainerStatus { return &f.pod.Status.ContainerStatuses[0] }

func (f *fixture) containerID() string { return fmt.Sprintf("%064x", f.runs) }

// start runs the container in a new cgroup, and returns once its load has done every step before any "await".
func (f *fixture) start(limit unit.Bytes, steps ...string) (*sandbox.Cgroup, *sandbox.Load) {
	f.markRunning()
	_, path := node.Systemd.Paths(podUID, f.containerID())
	cgroup, err := f.box.Make(path)
	require.NoError(f, err)
	f.setLimit(cgroup, limit)
	select {
	case <-f.collector.config.Tree.Changed():
	case <-time.After(cluster.Patience):
		require.Fail(f, "the cgroup did not appear")
	}
	f.collector.treeChanged(f.now)

	load, err := cgroup.Start(f.Context(), steps...)
	require.NoError(f, err)
	if last := slices.Index(append(steps, "await"), "await") - 1; last >= 0 {
		require.NoError(f, load.AwaitStep(f.Context(), steps[last]))
	}
	return cgroup, load
}

func (f *fixture) markRunning() {
	f.runs++
	f.status().ContainerID = "containerd://" + f.containerID()
	f.status().State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(f.now)}}
}

func (f *fixture) markEnded(reason string) {
	f.status().State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ContainerID: f.status().ContainerID, Reason: reason, StartedAt: f.status().State.Running.StartedAt, FinishedAt: metav1.NewTime(f.now),
	}}
}

func (f *fixture) setLimit(cgroup *sandbox.Cgroup, limit unit.Bytes) {
	limits := unit.Resources{Memory: limit}
	require.NoError(f, cgroup.Limit(limits))
	f.status().Resources = &corev1.ResourceRequirements{Limits: cluster.ResourceList(limits)}
}

func (f *fixture) publish() { f.change(pods.Trim(f.pod, podgroup.Rules{})) }

func (f *fixture) change(pod *pods.Pod) {
	f.collector.podChanged(f.now, pods.Change{Old: f.published, New: pod})
	f.collector.dedup.Emit(f.now, f.collector.recordKill)
	f.published = pod
}

// pass ticks once for each second.
func (f *fixture) pass(length time.Duration) {
	for range length / time.Second {
		f.now = f.now.Add(time.Second)
		f.collector.tick(f.now)
		f.collector.dedup.Emit(f.now, f.collector.recordKill)
	}
}

// spans returns all the usage that was reported, oldest first.
func (f *fixture) spans() (spans []*report.Usage) {
	for _, r := range f.reports {
		for _, pod := range r.Pods {
			spans = append(spans, pod.Containers...)
		}
	}
	return spans
}

// sent returns the urgent messages of one kind, as in sent(f, (*report.Urgent).GetKill).
func sent[T any](f *fixture, get func(*report.Urgent) *T) (found []*T) {
	for _, u := range f.messages {
		if part := get(u); part != nil {
			found = append(found, part)
		}
	}
	return found
}

// each returns one field of each span.
func each[T any](spans []*report.Usage, get func(*report.Usage) T) (values []T) {
	for _, span := range spans {
		values = append(values, get(span))
	}
	return values
}
