//go:build e2e

package browser

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

const troubledSurroundings = `---
{apiVersion: v1, kind: LimitRange, metadata: {name: bounds, namespace: strict}, spec: {limits: [{type: Container, min: {cpu: 500m}, max: {memory: 1Gi}}]}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaled, namespace: shop}, spec: {minReplicas: 2, maxReplicas: 12,
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled},
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}`

// startTroubledSite has one workload for each way in which a page could mislead, among enough others to scroll.
func startTroubledSite(t *testing.T, c *cluster.Cluster) aggregator {
	var all []fleet.Workload
	add := func(namespace, name string, replicas int, cpu unit.Millicores) {
		all = append(all, fleet.Workload{Kind: "Deployment", Namespace: namespace, Name: name, Replicas: replicas, Containers: []fleet.Container{{
			Name: "app", Requests: unit.Resources{CPU: 1000, Memory: 768 * unit.Mi}, Limits: unit.Resources{Memory: unit.Gi},
			Usage: unit.Resources{CPU: cpu, Memory: 300 * unit.Mi}, Noise: 0.1,
		}}})
	}
	add("shop", "stopped", 2, 100)
	add("shop", "scaled", 8, 450)
	add("shop", "cart", 1, 100)
	add("shop", "hungry", 1, 1500)
	add("strict", "floored", 1, 100)
	add("strict", "capped", 1, 600)
	kills := map[string]int{"cart": 1, "capped": 1, "job-0": 80, "job-1": 10, "job-2": 10, "job-3": 10, "job-4": 10}
	for i := range 20 {
		add("batch", fmt.Sprint("job-", i), 1, 100)
	}
	f, ctx := fleet.New(1, []string{"node"}, all), t.Context()
	require.NoError(t, f.Create(ctx, c.Client))
	require.NoError(t, c.Apply(ctx, troubledSurroundings))

	a, node, now := startAggregator(t, c), f.Nodes[0], time.Now()
	for start, end := range fleet.Spans(now.Add(-14*24*time.Hour), now, time.Hour) {
		r, room := node.Report(start, end), int(5.5+3*math.Sin(float64(start.Hour())/24*2*math.Pi))
		r.Pods = slices.DeleteFunc(r.Pods, func(p *report.PodUsage) bool {
			if strings.HasPrefix(p.GetPod().GetName(), "scaled") {
				room--
				return room < 0
			}
			return strings.HasPrefix(p.GetPod().GetName(), "stopped") && now.Sub(end) < 36*time.Hour
		})
		require.NoError(t, node.Send(ctx, a.js, r))
	}
	for _, pod := range node.Pods {
		last := now.Add(-10 * time.Minute)
		if pod.Workload.Namespace != "batch" {
			last = now.Add(-5 * time.Hour)
		}
		for i := range kills[pod.Workload.Name] {
			require.NoError(t, node.Send(ctx, a.js, pod.Kill(0, last.Add(-time.Duration(i)*time.Second))))
		}
	}
	a.awaitAdvice(t, c, "cart", "capped", "job-0")
	return a
}

func pageOf(namespace, name string) string {
	return "#/workload?namespace=" + namespace + "&name=" + name + "&kind=Deployment&group=apps"
}

func TestPagesTellTheTruth(t *testing.T) {
	browser := newBrowser(t)
	c := cluster.New(t)
	aggregator := startTroubledSite(t, c)
	address, _ := serve(t, c.Kubeconfig, "--aggregator-url", aggregator.url)
	origin, _, _ := strings.Cut(address, "?")
	browser.open(address)

	t.Run("every killed workload is counted, however many kills came later", func(t *testing.T) {
		p := browser.in(t)
		p.shows("main", "7 workloads had at least 107 kills in the last 7 days", "See all 7")
		p.look("troubled-overview")
		p.click(`main a[href="#/kills"]`)
		p.shows(".kills", "job-0batch · Deployment65+", "job-1batch · Deployment10", "cartshop · Deployment15 hours ago", "limit of 1Gi")
		require.Equal(t, 7, p.count(".kills tbody tr"))
		p.look("kills")
		p.click(`input[value="1h"]`)
		p.shows("caption", "5 workloads had")
		require.Equal(t, 1, evaluate[int](p, "performance.getEntriesByType('resource').filter(r => r.name.includes('api/kills')).length"), "all show one moment")
		p.click(`input[value="60d"]`)
		p.shows("main", "are no longer kept", "7 workloads had")

		shop, _ := serve(t, c.Kubeconfig, "--aggregator-url", aggregator.url, "-n", "shop")
		p.open(shop)
		p.shows("main", "1 workload had 1 kill in the last 7 days")
	})

	t.Run("no data is not shown as no use", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin)
		p.shows(".stamp", "Read ", "usage up to "+time.Now().UTC().Format("Jan"))
		p.shows("main", "There is no recent data for 1 workload", "for 25 of 26 workloads")
		p.click(`a[href$="show=silent"]`)
		p.shows(".pager", "of 1")
		require.Regexp(t, `^stopped.*2\.00–.*no data for 36 hours$`, p.text(".workloads tbody tr"))
		p.click("tbody a")
		p.shows("main", "There is no data for 36 hours", "Its last sample is from")
		p.shows(".timeline .gap", "no data")
		p.look("gap")
	})

	t.Run("a price is read as it was meant, or refused", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin)
		p.shows("#money", "Give your prices")
		cores, err := strconv.ParseFloat(strings.Fields(p.text(".tile .value"))[0], 64)
		require.NoError(t, err)
		for _, typed := range []string{"0.031", "0,031", " ,031 "} {
			p.replace("#cpu-price", typed)
			require.InDelta(t, cores*0.031*730, evaluate[float64](p, `parseFloat(money.textContent.replace(/[$,]/g, ''))`), 2, typed)
			p.shows("#price-remark", "Of CPU alone")
		}
		p.replace("#memory-price", "0.004237")
		p.holds(`(e => e.scrollWidth <= e.clientWidth)(document.querySelector('#memory-price'))`)
		for typed, says := range map[string]string{"-1": "cannot be negative", "1,000": "write 1.000 or 1000", "$3": "must be a number"} {
			p.replace("#cpu-price", typed)
			p.shows("#price-remark", says)
			require.Equal(t, "Not known", p.text("#money"))
		}
		p.look("bad-price")
	})

	t.Run("a link's prices, the sort and the scroll last from page to page", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin + "#/?cpu-price=2&memory-price=3")
		p.shows("#money", "a month")
		worth := p.text("#money")
		p.click(`nav a[data-path="/workloads"]`)
		p.click("th[data-sort=name] button")
		evaluate[int](p, "document.querySelector('.scroller').scrollTop = 300")
		p.click(`nav a[data-path="/"]`)
		p.shows("#money", worth)
		p.click(`nav a[data-path="/workloads"]`)
		p.shows("th[aria-sort=ascending]", "Workload")
		p.holds("document.querySelector('.scroller').scrollTop === 300")
	})

	t.Run("a need names its resource, and See all opens just those", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin)
		p.shows(`a[href*="show=short"]`, "See all 8") // the killed ones, and hungry
		p.click(`a[href*="show=short"]`)
		p.shows(".pager", "of 8")
		p.shows("tbody", "needs more CPU", "needs more memory")
		p.shows(".stamp", "usage up to")
		p.look("need-more")
	})

	t.Run("a LimitRange's say stands beside the advice", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin + pageOf("strict", "floored"))
		p.shows(".step", "1 core → 500m")
		p.shows("main", "but the plan departs from it", "the minimum of LimitRange bounds", "minimums", "usage up to")
		p.look("limit-range")
		p.open(origin + pageOf("strict", "capped"))
		p.shows("main", "OOM floor of 1229Mi", "The advice is a request of 1229Mi and a limit of 1639Mi, but", "allows no more than 1Gi")
		require.NoError(t, c.Apply(t.Context(), strings.Replace(troubledSurroundings, "memory: 1Gi", "memory: 900Mi", 1)))
		p.click("#refresh")
		p.shows("main", "The advice cannot be applied", "LimitRange bounds allows 900Mi", "which cannot be applied.", "usage up to")
		p.look("blocked")
	})

	t.Run("replicas stand beside the scale point", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin + pageOf("shop", "scaled"))
		p.shows(".scaling .timeline", "minimum 2", "maximum 12", "scale point 500m")
		p.shows("main", "Scale point 500m, 50% of the request", "cpu target of HPA scaled", "Held back", "HPAs")
		require.Equal(t, 7, evaluate[int](p, `new Set(document.querySelector('.scaling path.usage').getAttribute('d').match(/(?<=L[\d.]+,)[\d.]+/g)).size`),
			"from 2 to 8 replicas")
		p.look("hpa")
		require.Regexp(t, `replicas [▁-█]+ a pod [▁-█]+ From 2 to 8 replicas.*against the scale point of 500m`,
			aggregator.prints(t, c, "explain", "deploy/scaled", "-n", "shop"))
	})

	t.Run("a click outlasts the usage that arrives during it", func(t *testing.T) {
		p := browser.in(t)
		aggregator.Pause()
		p.open(origin + "#/workloads")
		p.shows(".treemap", "scaled")
		at := evaluate[[2]float64](p, `(box => [box.x + box.width / 2, box.y + box.height / 2])(document.querySelector('.cell[title^="shop/scaled"]').getBoundingClientRect())`)
		p.do(chromedp.MouseEvent(chromedp.MousePressed, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
		aggregator.Resume()
		p.holds("['usage', 'kills'].every(name => performance.getEntriesByType('resource').some(r => r.name.includes('api/' + name)))")
		p.resize(wide, height) // two frames
		p.do(chromedp.MouseEvent(chromedp.MouseReleased, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
		p.shows("h1", "scaled")
	})

	t.Run("the advice does not wait for an aggregator that hangs", func(t *testing.T) {
		p := browser.in(t)
		aggregator.Pause()
		defer aggregator.Resume()
		for page, advice := range map[string]string{"": "CPU to free", "#/workloads": "of 26", pageOf("shop", "cart"): "OOM floor", "#/nodes": "no nodes"} {
			p.open(origin + page)
			p.shows("main", advice)
			require.NotContains(t, p.text("main"), "The aggregator cannot be reached", "the page came before the wait ended")
		}
		p.open(origin + "#/kills")
		p.shows("main", "The aggregator cannot be reached", "no answer in 15s", "cartshop · Deployment1+")
		p.look("kills-without-aggregator")
	})
}
