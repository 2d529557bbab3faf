//go:build e2e

package browser

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

// Each time runs from the action to the end of the frame that shows it, and is the median of 9.
// The CPU time of the page's thread, a mean, holds on a busy machine too.
func BenchmarkHeadlineWorkloadMap(b *testing.B) {
	p := newBrowser(b)
	c := cluster.New(b)
	fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 30_000, Pods: 150_000}).CreateAdvised(b, c)
	var loads []float64
	for range 5 { // each with a new `snug ui`, which has read nothing yet
		address, _ := serve(b, c.Kubeconfig)
		start := time.Now()
		p.open(address + "#/workloads")
		p.do(chromedp.WaitReady(chromedp.CSS(".treemap .cell")))
		loads = append(loads, time.Since(start).Seconds())
		p.shows(".pager", "of 30,000")
	}
	slices.Sort(loads)
	b.ReportMetric(loads[2], "map_first_load_seconds")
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
