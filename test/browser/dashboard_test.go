//go:build e2e

package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

func TestDashboard(t *testing.T) {
	browser := newBrowser(t)
	c := cluster.New(t)
	address, _ := serve(t, c.Kubeconfig, "--aggregator-url", startSite(t, c))
	origin, _, _ := strings.Cut(address, "?")
	browser.open(address)

	t.Run("the overview sums up the cluster", func(t *testing.T) {
		p := browser.in(t)
		var cores float64
		for _, w := range workloads() {
			cores += float64(w.Replicas) * float64(w.Containers[0].Requests.CPU) / 1000
		}
		p.shows("main", "36 workloads in 6 namespaces", fmt.Sprintf("requested%.0f cores", cores), fmt.Sprint(" of ", nodeCount),
			"2 workloads had 4 kills in the last 7 days", "Give your prices")
		require.Equal(t, origin, evaluate[string](p, "location.href.replace(/#\\/$/, '')"), "the token has left the address")

		p.replace("#cpu-price", "0.031")
		freed := evaluate[float64](p, "parseFloat(document.querySelector('.tile .value').textContent)")
		require.InDelta(t, freed*0.031*730, evaluate[float64](p, `parseFloat(money.textContent.replace(/[$,]/g, ''))`), 2)
		p.replace("#memory-price", "0.004")
		p.click("h1")
		p.look("overview")
	})

	t.Run("the map searches and sorts, and its link shows the same", func(t *testing.T) {
		p := browser.in(t)
		p.click(`nav a[data-path="/workloads"]`)
		p.shows("tbody tr:first-child", "storefront")
		p.shows(".treemap", "storefront", "to free")
		area := func(name string) float64 {
			return evaluate[float64](p, fmt.Sprintf(`(c => c.offsetWidth * c.offsetHeight)(document.querySelector('.cell[title^=%q]'))`, name))
		}
		require.InEpsilon(t, 2, area("shop/storefront")/area("media/transcoder"), 0.15, "12 cores against 6")
		p.look("map")

		p.click(`input[value=risk]`)
		p.shows(".cell.killed", "transcoder", "OOM")
		p.look("risk")
		p.write("input[type=search]", "-db")
		p.click("th[data-sort=name] button")
		names := "[...document.querySelectorAll('tbody a')].map(a => a.textContent).join(' ')"
		const want = "events-db ledger-db metrics-db search-db sessions-db"
		require.Equal(t, want, evaluate[string](p, names))
		require.Equal(t, 5, p.count(".cell"))

		p.open(evaluate[string](p, "location.href"))
		p.shows(".legend", "OOM kill this week")
		require.Equal(t, want, evaluate[string](p, names))

		p.shows(".stamp", "usage up to")
		p.click("th[data-sort=requested] button")
		p.click(`.treemap .group[title=shop]`)
		p.shows(".pager", "of 1")
		p.shows("th[aria-sort]", "Request")
	})

	t.Run("a workload shows its history", func(t *testing.T) {
		p := browser.in(t)
		p.open(origin + "#/workloads")
		p.shows(".stamp", "usage up to") // the driver cannot aim at a box that is about to be drawn again
		p.click(`.cell[title^="media/transcoder"]`)
		p.shows("h1", "transcoder")
		p.shows(".timeline", "request 1536Mi", "limit 2Gi", "new request 2458Mi", "new limit 3278Mi")
		p.shows(".reason", "OOM floor of 2458Mi", "The new limit of 3278Mi keeps today's ratio of 1.33 times the request.")
		require.Equal(t, 1, p.count(".resource:last-child .level.new-limit line"), "the advised limit is drawn")
		require.NotRegexp(t, `\d\d:\d\d([^ ]| [^U])`, p.text("main"), "every time is in UTC")
		require.Equal(t, 3, p.count(".kill"))
		require.Equal(t, 2, p.count(".distribution"))
		require.Equal(t, 2, p.count(".reason"))
		hours := evaluate[int](p, "document.querySelector('path.usage').getAttribute('d').split('L').length - 1")
		require.InDelta(t, 14*24, hours, 24)
		p.look("workload")
		p.tabTo(".timeline")
		p.press(kb.ArrowLeft)
		p.shows("figcaption", "bursts to")
	})

	t.Run("the node map says which nodes can go", func(t *testing.T) {
		p := browser.in(t)
		p.click(`nav a[data-path="/nodes"]`)
		p.shows(".panel", "It can go", "would leave", "default/debug")
		p.shows(".panel table", "allocatable12 cores32Gi")
		removable := p.count(".node.removable")
		require.Equal(t, nodeCount, p.count(".node"))
		p.holds(`!document.querySelector('.panel table').textContent.includes('no data')`)
		p.look("nodes")
		p.click(`.node[value="general-03"]`)
		p.shows(".panel", "It stays: pod default/debug has no owner")

		p.click("input[value=current]")
		p.do(chromedp.WaitReady(chromedp.CSS("input[value=current][checked]")))
		require.Less(t, p.count(".node.removable"), removable)
	})

	t.Run("the keyboard alone applies advice, and a click undoes it", func(t *testing.T) {
		p := browser.in(t)
		template := func() corev1.PodSpec {
			d, err := c.Client.AppsV1().Deployments("shop").Get(t.Context(), "storefront", metav1.GetOptions{})
			require.NoError(t, err)
			return d.Spec.Template.Spec
		}
		before := template()
		p.open(origin + "#/workloads?namespace=shop")
		p.shows(".stamp", "usage up to")
		p.shows(".treemap", "storefront")
		p.tabTo(".treemap a")
		p.press(kb.ArrowRight)
		require.NotContains(t, evaluate[string](p, "document.activeElement.title"), "storefront")
		p.press(kb.ArrowLeft + kb.Enter)
		p.shows("h1", "storefront")
		p.tabTo("#apply")
		p.press(kb.Enter)
		p.shows(".diff", "cpu request", "memory request")
		p.press(kb.Escape)
		p.do(chromedp.WaitNotPresent(chromedp.CSS("dialog")))
		require.Equal(t, before, template(), "nothing changes without a yes")

		p.press(kb.Enter)
		p.shows(".diff", "cpu request")
		p.tabTo("#pool")
		p.press("pool=none")
		p.shows("dialog", "Refused, unless you accept it", "no node could hold a pod")
		require.Equal(t, 1, p.count("#confirm:disabled"))
		p.press(strings.Repeat(kb.Backspace, 4) + "spot")
		p.do(chromedp.WaitEnabled(chromedp.CSS("#confirm")))
		p.shows(".diff", "node selector pool", "spot")
		shown := evaluate[string](p, "document.querySelector('.diff ins').textContent")
		p.look("apply")
		p.tabTo("#confirm")
		p.press(kb.Enter)
		p.shows(".notice.done", "The advice is applied, and the node selector is set.", "Its pods are replaced.")
		p.look("applied")

		after := template()
		require.Equal(t, shown, after.Containers[0].Resources.Requests.Cpu().String())
		require.Less(t, after.Containers[0].Resources.Requests.Cpu().MilliValue(), int64(1500))
		require.Equal(t, map[string]string{"pool": "spot"}, after.NodeSelector)

		p.click("#undo")
		p.shows(".diff", "node selector pool")
		p.look("undo")
		p.click("#confirm:enabled")
		p.shows(".notice.done", "The change is undone")
		require.Equal(t, before, template())
	})
}
