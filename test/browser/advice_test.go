//go:build e2e

package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
	"github.com/snug-dev/snug/test/prometheus"
)

func TestPoolsHarmAndImportsAreShown(t *testing.T) {
	browser, c := newBrowser(t), cluster.New(t)
	ctx, now := t.Context(), time.Now()
	app := []fleet.Container{{
		Name: "app", Requests: unit.Resources{CPU: 1000, Memory: unit.Gi}, Limits: unit.Resources{Memory: 2 * unit.Gi},
		Usage: unit.Resources{CPU: 200, Memory: 300 * unit.Mi}, Daily: 0.4, Noise: 0.2,
	}}
	f := fleet.New(1, []string{"small", "large"}, []fleet.Workload{
		{Kind: "DaemonSet", Namespace: "default", Name: "logs", Containers: app},
		{Kind: "Deployment", Namespace: "default", Name: "web", Replicas: 1, Containers: app},
		{Kind: "StatefulSet", Namespace: "default", Name: "db", Replicas: 1, Containers: app},
	})
	require.NoError(t, f.Create(ctx, c.Client))
	for _, node := range f.Nodes {
		require.NoError(t, c.Apply(ctx, "{apiVersion: v1, kind: Node, metadata: {name: "+node.Name+", labels: {eks.amazonaws.com/nodegroup: "+node.Name+"}}}"))
	}
	aggregator := startAggregator(t, c)
	require.NoError(t, f.Feed(ctx, aggregator.js, now.Add(-3*24*time.Hour), now, time.Hour))
	aggregator.awaitAdvice(t, c)
	address, _ := serve(t, c.Kubeconfig, "--aggregator-url", aggregator.url)
	// until waits for words in a command's output.
	until := func(t *testing.T, words string, args ...string) (out string) {
		require.NoError(t, cluster.Await(ctx, func(context.Context) error {
			if out = aggregator.prints(t, c, args...); !strings.Contains(out, words) {
				return fmt.Errorf("snug %v does not say %q: %s", args, words, out)
			}
			return nil
		}))
		return out
	}

	t.Run("a DaemonSet's node pools", func(t *testing.T) {
		p := browser.in(t)
		until(t, "has advice for 2 node pools", "get")
		require.Regexp(t, `Node pools POOL CONTAINER CPU MEMORY .* large app \d+m \d+Mi none 2Gi small app`, aggregator.prints(t, c, "explain", "ds/logs"))
		p.open(address + "#/workload?namespace=default&name=logs&kind=DaemonSet&group=apps")
		p.shows("main", "usage up to", "each pod is sized for its own pool")
		require.Regexp(t, `^largeapp\d+m\d+Minone2Gi\nsmallapp`, p.text(".pools tbody tr"))
		p.look("pools")
	})

	t.Run("a decrease that did harm, and how to undo it", func(t *testing.T) {
		p := browser.in(t)
		aggregator.prints(t, c, "apply", "deploy/web", "--yes")
		d, err := c.Client.AppsV1().Deployments("default").Get(ctx, "web", metav1.GetOptions{})
		require.NoError(t, err)
		lowered, web := d.Spec.Template.Spec.Containers[0].Resources, &f.Workloads[1]
		web.Containers = slices.Clone(app)
		web.Containers[0].Requests = unit.Resources{CPU: unit.Millicores(lowered.Requests.Cpu().MilliValue()), Memory: unit.Bytes(lowered.Requests.Memory().Value())}
		web.Containers[0].Limits.Memory = unit.Bytes(lowered.Limits.Memory().Value())
		// A kill counts once the aggregator has seen the new template, which nothing shows.
		require.NoError(t, cluster.Await(ctx, func(context.Context) error {
			for _, node := range f.Nodes {
				if i := slices.IndexFunc(node.Pods, func(p fleet.Pod) bool { return p.Workload == web }); i >= 0 {
					require.NoError(t, node.Send(ctx, aggregator.js, node.Pods[i].Kill(0, time.Now())))
				}
			}
			if !strings.Contains(aggregator.prints(t, c, "get"), "a decrease did harm") {
				return errors.New("snug get tells of no harm")
			}
			return nil
		}))
		require.Contains(t, aggregator.prints(t, c, "explain", "deploy/web"), "run `snug apply --undo`, or revert the commit")
		p.open(address)
		p.shows(".notice.error", "A decrease did harm to 1 workload")
		p.look("harm-overview")
		p.click(`a[href$="show=harmed"]`)
		p.shows("tbody", "a decrease did harm")
		require.Equal(t, 1, p.count("tbody tr"))
		p.click("tbody a")
		p.shows(".notice.error", "Lowering app", "an OOM kill", "snug apply --undo")
		p.shows("main", "usage up to", "Undo the last change")
		require.Equal(t, 1, strings.Count(p.text("main"), "Lowering app"))
		p.look("harm")
	})

	t.Run("imported history is told from the agents'", func(t *testing.T) {
		p := browser.in(t)
		to := now.Add(-2 * 24 * time.Hour).Truncate(time.Hour)
		r := prometheus.Run{Namespace: "default", Pod: "db-0", Container: "app", From: to.Add(-5 * 24 * time.Hour), To: to}
		r.Use = func(at time.Time) prometheus.Usage {
			return prometheus.Usage{CPU: unit.Millicores(150 + 100*prometheus.Noise(1, at)), Memory: 280 * unit.Mi}
		}
		series := append(r.Scraped("kubelet", 15*time.Second, time.Minute), prometheus.Owner("default", "Pod", r.Pod, "StatefulSet", "db", r.From, r.To))
		aggregator.prints(t, c, "import", "prometheus", "--url", prometheus.Serve(t, prometheus.Fill(t, series)))
		until(t, "imported history", "get")
		require.Regexp(t, `Container app, with imported history: .* imported ─{40,43} `, aggregator.prints(t, c, "explain", "sts/db"))
		p.open(address + "#/workload?namespace=default&name=db&kind=StatefulSet&group=apps")
		p.shows("figcaption", "Imported")
		p.shows(".badge", "imported history")
		require.InDelta(t, 4*24, evaluate[int](p, "document.querySelector('path.imported').getAttribute('d').split('L').length - 1"), 1)
		p.look("imported")
	})
}

func TestTheStartUpBoostIsShown(t *testing.T) {
	d := desk{newBrowser(t), cluster.New(t), "web"}
	d.deploy("", "", `containers: [{name: app, role: app, requests: {cpu: 250m}, startupCPU: 900m}]`)
	address, _ := serve(t, d.cluster.Kubeconfig)
	const words = "a new pod starts with a request of 900m, and is resized down once it is ready"
	d.open(address + pageOf("default", d.name))
	d.shows(".reason", words)
	none := aggregator{url: "http://" + cluster.FreeAddress()}
	require.Contains(t, none.prints(t, d.cluster, "explain", "deploy/web"), words)
	require.Contains(t, none.prints(t, d.cluster, "get"), "start-up boost to 900m")
}
