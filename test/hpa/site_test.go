package hpa

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

const namespace = "shop"

// site is a control plane with the real controllers. In place of nodes, it readies pods and serves their metrics.
type site struct {
	*cluster.Cluster
	t testing.TB
	// load is what each Deployment's pods use together, in millicores, and startTime how long a pod takes to be ready.
	load, startTime atomic.Int64
}

func newSite(t testing.TB) *site {
	s := &site{Cluster: cluster.New(t), t: t}
	s.load.Store(int64(loadAt(0)))
	s.ServePodMetrics(t, s.podMetrics)
	require.NoError(t, s.CreateNamespace(t.Context(), namespace))
	// The window for scaling down is far shorter than a rollout. With none, the HPA dips in any rollout, when a pod goes
	// between its reading of the metrics and of the pods.
	s.ControllerManagerFlags = []string{
		"--horizontal-pod-autoscaler-sync-period=200ms", "--horizontal-pod-autoscaler-downscale-stabilization=1s",
		"--horizontal-pod-autoscaler-cpu-initialization-period=0s", "--horizontal-pod-autoscaler-initial-readiness-delay=0s",
	}
	_, err := s.StartControllerManager("deployment", "replicaset", "horizontalpodautoscaling")
	require.NoError(t, err)
	var readying sync.WaitGroup
	t.Cleanup(readying.Wait)
	readying.Go(func() { wait.UntilWithContext(t.Context(), s.readyPods, 100*time.Millisecond) })
	return s
}

func (s *site) deploy(name string, request unit.Millicores) {
	require.NoError(s.t, s.Apply(s.t.Context(), fmt.Sprintf(`
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: app, resources: {requests: {cpu: %[2]s, memory: 128Mi}}}]}}}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: shop, name: %[1]s}, spec: {minReplicas: 2, maxReplicas: 40,
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s},
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}`, name, request)))
}

func (s *site) pods(ctx context.Context, selector string) (ready, starting []corev1.Pod) {
	list, err := s.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, nil // the test is ending, or the caller asks again
	}
	for _, pod := range list.Items {
		if pod.Status.Phase == corev1.PodRunning {
			ready = append(ready, pod)
		} else {
			starting = append(starting, pod)
		}
	}
	return ready, starting
}

func (s *site) readyPods(ctx context.Context) {
	_, starting := s.pods(ctx, "")
	for _, pod := range starting {
		if time.Since(pod.CreationTimestamp.Time) >= time.Duration(s.startTime.Load()) {
			pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &pod.CreationTimestamp, QOSClass: pod.Status.QOSClass,
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp}}}
			_, _ = s.Client.CoreV1().Pods(namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{}) // it is tried again, unless the pod is gone
		}
	}
}

// podMetrics divides the load over the pods that are ready.
func (s *site) podMetrics(r *http.Request) (items []string) {
	ready, _ := s.pods(r.Context(), r.URL.Query().Get("labelSelector"))
	for _, pod := range ready {
		items = append(items, fmt.Sprintf(`{"metadata": {"name": %q}, "timestamp": %q, "window": "1s", "containers": [{"name": "app", "usage": {"cpu": "%dm"}}]}`,
			pod.Name, time.Now().UTC().Format(time.RFC3339), s.load.Load()/int64(len(ready))))
	}
	return items
}

// settle waits until the HPA has seen the load on all of a Deployment's pods, and is content with their number.
func (s *site) settle(name string) (replicas int) {
	require.NoError(s.t, cluster.Await(s.t.Context(), func(ctx context.Context) error {
		hpa, err := s.Client.AutoscalingV2().HorizontalPodAutoscalers(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready, starting := s.pods(ctx, "app="+name)
		status := hpa.Status
		if replicas = len(ready); len(starting) > 0 || int(status.DesiredReplicas) != replicas || int(status.CurrentReplicas) != replicas ||
			strings.Contains(status.String(), "ScaleDownStabilized") || len(status.CurrentMetrics) == 0 || status.CurrentMetrics[0].Resource == nil ||
			status.CurrentMetrics[0].Resource.Current.AverageValue.MilliValue() != s.load.Load()/int64(replicas) {
			return fmt.Errorf("%d pods are ready, and the HPA says %v", replicas, status.String())
		}
		return nil
	}))
	return replicas
}

// advise has an aggregator learn three days in which the load fell on so many pods in each hour.
func (s *site) advise(name string, replicas []int) (advice annotation.Recommendation) {
	ctx, address, health := s.t.Context(), cluster.FreeAddress(), cluster.FreeAddress()
	aggregator := cluster.Run(s.t, cluster.Command(s.t, "snug-aggregator", "--kubeconfig", s.Kubeconfig, "--data-dir", s.t.TempDir(),
		"--nats-listen", address, "--listen", health, "--api-listen", cluster.FreeAddress(), "--set=period=0s"))
	require.NoError(s.t, aggregator.AwaitHTTP(ctx, "http://"+health+"/readyz"))
	conn, err := nats.Connect(address)
	require.NoError(s.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	end := time.Now().Truncate(time.Hour)
	for start, end := range fleet.Spans(end.Add(-72*time.Hour), end, time.Hour) {
		pods := replicas[start.Hour()]
		app := fleet.Container{Name: "app", Requests: unit.Resources{CPU: unit.Core, Memory: 128 * unit.Mi}, Noise: 0.05}
		app.Usage = unit.Resources{CPU: loadAt(start.Hour()) / unit.Millicores(pods), Memory: 110 * unit.Mi}
		node := fleet.New(uint64(start.Unix()), []string{"node"}, []fleet.Workload{{Kind: "StatefulSet", Namespace: namespace, Name: name, Replicas: pods, Containers: []fleet.Container{app}}}).Nodes[0]
		r := node.Report(start, end)
		r.Node.WindowMillis = 2000
		for _, pod := range r.GetPods() {
			pod.Pod.Owner.Kind = "Deployment"
		}
		require.NoError(s.t, node.Send(ctx, js, r))
	}
	require.NoError(s.t, cluster.Await(ctx, func(ctx context.Context) error {
		deployment, err := s.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			advice, err = annotation.Parse(deployment.Annotations[annotation.Key])
		}
		if err == nil && (advice.Provisional || advice.WithHPA == nil) {
			err = fmt.Errorf("the advice is %+v", advice)
		}
		return err
	}))
	return advice
}
