//go:build linux

package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

// BenchmarkHeadlineOOM times real kills, one after another, from the kernel's timestamp to the
// annotation in a watch. After each it times the same kind of write with nothing before it.
func BenchmarkHeadlineOOM(b *testing.B) {
	const kills = 200
	o := startOneNode(b)
	pods := o.deployKnown(kills, 32*unit.Mi, "await", "hold=64Mi")
	news := o.overhear()
	deployments := o.cluster.Client.AppsV1().Deployments(o.namespace)
	changes := o.fromNow(deployments.Watch, kills)

	var bumps, patches []time.Duration
	for i, pod := range pods {
		name := fmt.Sprint("w", i)
		annotated := func(has func(map[string]string) bool) time.Time {
			return o.awaitObject(changes, func(object runtime.Object) bool {
				d := object.(*appsv1.Deployment)
				return d.Name == name && has(d.Annotations)
			})
		}
		o.goOn(pod)
		seen := annotated(func(annotations map[string]string) bool {
			advice, err := annotation.Parse(annotations[annotation.Key])
			return err == nil && advice.Container("app").LastOOM != nil && annotations[annotation.CraneKey] != ""
		})
		kill := o.awaitNews(news, pod, func(u *report.Urgent) bool { return u.GetKill() != nil }).GetKill()
		require.GreaterOrEqual(b, kill.Source, report.Source_SOURCE_TRACEPOINT, "only eBPF has the kernel's timestamp")
		bumps = append(bumps, seen.Sub(time.Unix(0, kill.UnixNanos)))

		// Lets the Event and the dead pod's status pass, so that neither write is charged with them.
		time.Sleep(100 * time.Millisecond)
		start := time.Now()
		_, err := deployments.Patch(b.Context(), name, types.MergePatchType, []byte(`{"metadata":{"annotations":{"bare":"1"}}}`), metav1.PatchOptions{}, "status")
		require.NoError(b, err)
		patches = append(patches, annotated(func(annotations map[string]string) bool { return annotations["bare"] != "" }).Sub(start))
	}
	b.ReportMetric(quantileMillis(bumps, 0.5), "oom_p50_ms")
	b.ReportMetric(quantileMillis(bumps, 0.99), "oom_p99_ms")
	b.ReportMetric(quantileMillis(patches, 0.5), "bare_patch_p50_ms")
}

// BenchmarkHeadlineRescue times real warnings, from the sample that gave each to the pod's new
// spec in a watch. Four containers a second come near their limit.
func BenchmarkHeadlineRescue(b *testing.B) {
	const warnings, together = 200, 4
	o := startOneNode(b, "--resize", "--set", "mode=rescue")
	pods := o.deployKnown(warnings, 64*unit.Mi, "await", "spike=58Mi,3s")
	news := o.overhear()
	changes := o.fromNow(o.cluster.Client.CoreV1().Pods(o.namespace).Watch, warnings)

	resized := map[string]time.Time{}
	for batch := range slices.Chunk(pods, together) {
		for _, pod := range batch {
			o.goOn(pod)
		}
		want := len(resized) + len(batch)
		o.awaitObject(changes, func(object runtime.Object) bool {
			pod := object.(*corev1.Pod)
			if pod.Spec.Containers[0].Resources.Limits.Memory().Value() > int64(64*unit.Mi) && resized[pod.Name].IsZero() {
				resized[pod.Name] = time.Now()
			}
			return len(resized) == want
		})
	}
	var delays []time.Duration
	for len(delays) < warnings {
		warning := o.awaitNews(news, nil, func(u *report.Urgent) bool {
			require.Nil(b, u.GetKill())
			return u.GetWarning() != nil && u.Container.MemoryLimitBytes == int64(64*unit.Mi)
		})
		delays = append(delays, resized[warning.Pod.Name].Sub(time.Unix(0, warning.UnixNanos)))
	}
	b.ReportMetric(quantileMillis(delays, 0.5), "rescue_p50_ms")
	b.ReportMetric(quantileMillis(delays, 0.99), "rescue_p99_ms")
}

// deployKnown starts the agent as well, and returns once each container has been reported.
func (o *oneNode) deployKnown(count int, limit unit.Bytes, steps ...string) []*node.Pod {
	pods := o.deploy(count, node.Container{Requests: unit.Resources{CPU: 10, Memory: 16 * unit.Mi}, Limits: unit.Resources{Memory: limit}, Load: steps})
	reports := o.subscribe(report.UsageSubject(o.node.Name))
	o.startAgent("--window=5s")
	// The second report gives the aggregator a window's time to take in the first.
	for complete, deadline := 0, time.Now().Add(cluster.Patience); complete < 2; {
		var r report.Report
		o.decodeNext(reports, &r)
		// The agent reports its own pod too.
		ours := slices.DeleteFunc(r.Pods, func(p *report.PodUsage) bool { return p.GetPod().GetNamespace() != o.namespace })
		if len(ours) == count {
			complete++
		}
		require.True(o, time.Now().Before(deadline), "the agent reports %d of %d pods", len(ours), count)
	}
	return pods
}

func (o *oneNode) goOn(pod *node.Pod) {
	load, err := pod.Load(o.Context(), "app")
	require.NoError(o, err)
	load.GoOn()
}

// overhear listens in on the agent's urgent news, for its timestamps.
func (o *oneNode) overhear() *nats.Subscription {
	return o.subscribe(report.UrgentSubject(o.node.Name))
}

func (o *oneNode) subscribe(subject string) *nats.Subscription {
	conn, err := nats.Connect(o.adminURL)
	require.NoError(o, err)
	o.Cleanup(conn.Close)
	subscription, err := conn.SubscribeSync(subject)
	require.NoError(o, err)
	require.NoError(o, conn.Flush())
	return subscription
}

func (o *oneNode) decodeNext(from *nats.Subscription, into proto.Message) {
	message, err := from.NextMsg(cluster.Patience)
	require.NoError(o, err)
	require.NoError(o, report.Decode(message.Data, into))
}

// awaitNews skips to matching news of a pod, or of any if it is nil.
func (o *oneNode) awaitNews(from *nats.Subscription, pod *node.Pod, match func(*report.Urgent) bool) *report.Urgent {
	for {
		var news report.Urgent
		if o.decodeNext(from, &news); match(&news) && (pod == nil || news.Pod.Name == pod.Name) {
			return &news
		}
	}
}

// fromNow opens a watch and reads past the objects that exist.
func (o *oneNode) fromNow(open func(context.Context, metav1.ListOptions) (watch.Interface, error), existing int) watch.Interface {
	changes, err := open(o.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(o, err)
	o.Cleanup(changes.Stop)
	for range existing {
		require.Equal(o, watch.Added, (<-changes.ResultChan()).Type)
	}
	return changes
}

// awaitObject returns when the watch showed a match.
func (o *oneNode) awaitObject(changes watch.Interface, match func(runtime.Object) bool) time.Time {
	for timeout := time.After(cluster.Patience); ; {
		select {
		case event, open := <-changes.ResultChan():
			require.True(o, open, "the watch ended")
			if event.Type == watch.Modified && match(event.Object) {
				return time.Now()
			}
		case <-timeout:
			o.Fatal("the watch showed no such change")
		}
	}
}

func quantileMillis(times []time.Duration, q float64) float64 {
	slices.Sort(times)
	return times[int(math.Ceil(q*float64(len(times))))-1].Seconds() * 1000
}
