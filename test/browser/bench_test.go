//go:build e2e

package browser

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

// Each time runs from the action to the end of the frame that shows it, and is the median of 9.
// The CPU time of the page's thread, a mean, holds on a busy machine too.
func BenchmarkWorkloadMap(b *testing.B) {
	p := newBrowser(b)
	c := cluster.New(b)
	createAdvised(b, c, fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 30_000, Pods: 150_000}).Workloads)
	address, _ := serve(b, c.Kubeconfig)
	start := time.Now()
	p.open(address + "#/workloads")
	p.shows(".pager", "of 30,000")
	b.ReportMetric(time.Since(start).Seconds(), "map_first_load_seconds")
	p.look("large")
	_, err := chromedp.Call(p.ctx, performance.Enable, performance.EnableParams{})
	require.NoError(b, err)

	for metric, action := range map[string]string{
		"map_redraw": `find(i % 2 ? 'input[value=cpu]' : 'input[value=memory]').click()`,
		"map_sort":   `find(i % 2 ? '[data-sort=requested] button' : '[data-sort=name] button').click()`,
		"map_search": `find('[type=search]').value = i % 2 ? 'e' : ''; find('[type=search]').dispatchEvent(new Event('input'))`,
	} {
		before := threadSeconds(p)
		b.ReportMetric(evaluate[float64](p, fmt.Sprintf(`(async () => {
			const find = (selector) => document.querySelector(selector), times = [];
			for (let i = 0; i < 9; i++) {
				const start = performance.now();
				%s;
				await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
				times.push(performance.now() - start);
			}
			return times.sort((a, b) => a - b)[4];
		})()`, action)), metric+"_ms")
		b.ReportMetric((threadSeconds(p)-before)*1000/9, metric+"_cpu_ms")
	}
}

func threadSeconds(p *page) float64 {
	result, err := chromedp.Call(p.ctx, performance.GetMetrics, cdp.Empty{})
	require.NoError(p.t, err)
	for _, metric := range result.Metrics {
		if metric.Name == "ThreadTime" {
			return metric.Value
		}
	}
	require.FailNow(p.t, "the browser reports no ThreadTime")
	return 0
}

// createAdvised makes each workload a Deployment that has advice already.
func createAdvised(b *testing.B, c *cluster.Cluster, workloads []fleet.Workload) {
	made := map[string]bool{}
	random := rand.New(rand.NewPCG(1, 1))
	var group errgroup.Group
	group.SetLimit(16)
	for _, w := range workloads {
		if !made[w.Namespace] {
			made[w.Namespace] = true
			require.NoError(b, c.CreateNamespace(b.Context(), w.Namespace))
		}
		labels := map[string]string{"app": w.Name}
		template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
		var advice annotation.Recommendation
		for _, container := range w.Containers {
			requests := corev1.ResourceList{"cpu": *container.Requests.CPU.Quantity(), "memory": *container.Requests.Memory.Quantity()}
			template.Spec.Containers = append(template.Spec.Containers,
				corev1.Container{Name: container.Name, Image: "app", Resources: corev1.ResourceRequirements{Requests: requests}})
			advice.Containers = append(advice.Containers, annotation.Container{Name: container.Name, Role: annotation.RoleApp,
				Requests: unit.Resources{CPU: container.Usage.CPU * unit.Millicores(1+random.IntN(2)), Memory: (container.Usage.Memory * 5 / 4).CeilMi()}})
		}
		value, err := advice.Encode()
		require.NoError(b, err)
		group.Go(func() error {
			_, err := c.Client.AppsV1().Deployments(w.Namespace).Create(b.Context(), &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Name: w.Name, Annotations: map[string]string{annotation.Key: value}},
				Spec:       appsv1.DeploymentSpec{Replicas: new(int32(w.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template},
			}, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(b, group.Wait())
}
