//go:build e2e

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/cluster"
)

// A desk is a user at the dashboard, with one Deployment to change.
type desk struct {
	*page
	cluster *cluster.Cluster
	name    string
}

const lowerCPU = `containers: [{name: app, role: app, requests: {cpu: 250m}}]`

// deploy makes a Deployment that requests one core. The advice is the annotation's fields, as YAML.
func (d desk) deploy(labels, spec, advice string) {
	value, err := yaml.YAMLToJSON([]byte("{version: 1, " + advice + "}"))
	require.NoError(d.t, err)
	container := regexp.MustCompile(`name: (\w+)`).FindStringSubmatch(advice)[1]
	require.NoError(d.t, d.cluster.Apply(d.t.Context(), fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment,
  metadata: {name: %s, labels: {%s}, annotations: {%s: %q}}, spec: {%s selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
    spec: {containers: [{name: %[6]s, image: app, resources: {requests: {cpu: 1}}}]}}}}`, d.name, labels, annotation.Key, value, spec, container)))
}

func (d desk) kubectl(args ...string) string {
	out, err := d.cluster.Kubectl(d.t.Context(), "", args...)
	require.NoError(d.t, err)
	return out
}

func (d desk) request() string {
	return d.kubectl("get", "deploy", d.name, "-o=jsonpath={.spec.template.spec.containers[0].resources.requests.cpu}")
}

func (d desk) review(address, button string) {
	d.open(address + pageOf("default", d.name))
	evaluate[bool](d.page, "document.querySelectorAll('.dismiss').forEach(b => b.click()), true")
	d.click(button)
	d.shows("dialog .diff", "Now")
}

func TestTheDialogSaysWhatWillHappen(t *testing.T) {
	browser, c := newBrowser(t), cluster.New(t)
	require.NoError(t, c.Apply(t.Context(), `{apiVersion: v1, kind: Node, metadata: {name: only, labels: {pool: spot}}, status: {allocatable: {cpu: 8}}}`))
	address, _ := serve(t, c.Kubeconfig)

	t.Run("each refusal has a tick of its own", func(t *testing.T) {
		d, long := desk{browser.in(t), c, "ticks"}, strings.Repeat("verylongname", 5)+"62"
		d.deploy("argocd.argoproj.io/instance: shop", "", "provisional: true, "+strings.Replace(lowerCPU, "app", long, 1))
		d.open(address + pageOf("default", d.name))
		d.shows(".command", "snug apply deployment/ticks -n default --to .")
		d.look("managed")
		d.click("#apply")
		d.click("[name=provisional]")
		d.replace("#pool", "pool!=spot")
		d.shows("dialog", `"pool!=spot" is not a valid label`)
		d.replace("#pool", "pool=sopt")
		d.shows("dialog", "is provisional", "no node could hold a pod", "Argo CD application shop manages it", "pool=sopt --to .")
		require.NotContains(t, d.text("dialog"), "--to ..")
		d.look("ticks")
		d.holds(`[...document.querySelectorAll('.diff [scope=row]')].every(label => label.offsetHeight < 35)`)
		for _, check := range []string{"nodes", "managed", "provisional"} {
			require.Equal(t, 1, d.count("#confirm:disabled"), "before accepting %s", check)
			d.click("[name=" + check + "]")
		}
		d.click("#confirm:enabled")
		d.shows(".save", "The advice is applied")
		require.Equal(t, "250m", d.request())
	})

	t.Run("a move alone of a paused Deployment", func(t *testing.T) {
		d := desk{browser.in(t), c, "paused"}
		d.deploy("", "paused: true,", strings.Replace(lowerCPU, "250m", `"1"`, 1))
		d.open(address + pageOf("default", d.name))
		d.click("#apply")
		d.shows("dialog", "There is nothing to change")
		d.replace("#pool", "pool=spot")
		d.shows("#effect", "Its pods are replaced once it is resumed.")
		d.click("#confirm:enabled")
		d.shows(".save", "The node selector is set. Its pods are replaced once it is resumed.")
	})

	t.Run("a workload with no pods requests zero", func(t *testing.T) {
		d := desk{browser.in(t), c, "idle"}
		d.deploy("", "replicas: 0,", lowerCPU)
		d.open(address + "#/workloads?search=idle")
		d.shows("tbody tr", "Deployment0.00–0.00no pods")
	})
}

func TestASaveShowsItsTrueOutcome(t *testing.T) {
	browser, c := newBrowser(t), cluster.New(t)
	address, _ := serve(t, c.Kubeconfig)

	t.Run("cancelled in time", func(t *testing.T) {
		d := desk{browser.in(t), c, "cancelled"}
		d.deploy("", "", lowerCPU)
		d.review(address, "#apply")
		c.APIServer().Pause()
		defer c.APIServer().Resume()
		d.click("#confirm:enabled")
		d.shows(".save", "Saving…")
		d.look("saving")
		d.click(".save .cancel")
		d.shows(".save", "Nothing was changed. You cancelled it in time.")
		c.APIServer().Resume()
		require.Equal(t, "1", d.request())
	})

	t.Run("a failure follows the user to another page, and outlasts a reload", func(t *testing.T) {
		d := desk{browser.in(t), c, "stale"}
		d.deploy("", "", lowerCPU)
		d.review(address, "#apply")
		d.deploy("", "", strings.Replace(lowerCPU, "250m", "600m", 1))
		c.APIServer().Pause()
		defer c.APIServer().Resume()
		d.click("#confirm:enabled")
		d.click(`nav a[data-path="/nodes"]`)
		c.APIServer().Resume()
		d.shows(".save", "Nothing was changed", "would now go from 1 to 600m, not from 1 to 250m")
		d.open(address)
		d.shows(".save", "Nothing was changed", "default/stale")
		d.shows("main", "CPU to free")
		d.look("stale")
		require.Equal(t, "1", d.request())
	})

	t.Run("a lost reply, and a lost request", func(t *testing.T) {
		for name, want := range map[string][2]string{"reply": {"The advice is applied", "250m"}, "request": {"Nothing was changed", "1"}} {
			d := desk{browser.in(t), c, name}
			d.deploy("", "", lowerCPU)
			d.review(lossyTunnel(t, address, name == "reply"), "#apply")
			d.click("#confirm:enabled")
			d.shows(".save", want[0])
			require.Equal(t, want[1], d.request())
		}
	})

	t.Run("a lost right to patch", func(t *testing.T) {
		d := desk{browser.in(t), c, "forbidden"}
		d.deploy("", "", lowerCPU)
		for role, verbs := range map[string]string{"read": "get,list", "write": "patch"} {
			d.kubectl("create", "role", role, "--verb", verbs, "--resource=deployments")
			d.kubectl("create", "rolebinding", role, "--role", role, "--serviceaccount=default:user")
			awaitRight(t, c, "user", true, strings.Split(verbs, ",")[0], "deployments")
		}
		kubeconfig, err := c.KubeconfigFor(t.Context(), "default", "user")
		require.NoError(t, err)
		user, _ := serve(t, kubeconfig)
		d.review(user, "#apply")
		d.replace("#pool", "pool=spot")
		d.click("[name=unchecked]")
		d.kubectl("delete", "rolebinding", "write")
		awaitRight(t, c, "user", false, "patch", "deployments")
		d.click("#confirm:enabled")
		d.shows(".save", "The change was not made. You lack the right", "cannot patch")
	})
}

// lossyTunnel leads to `snug ui`, but breaks each connection that confirms a change: after delivering it, or before.
func lossyTunnel(t *testing.T, address string, deliver bool) string {
	ui, err := url.Parse(address)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: ui.Scheme, Host: ui.Host})
	tunnel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/apply" {
			proxy.ServeHTTP(w, r)
			return
		}
		if deliver {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(tunnel.Close)
	return tunnel.URL + ui.RequestURI()
}

func TestApplyingWithTheHPAWaitsForTheRollout(t *testing.T) {
	d := desk{newBrowser(t), cluster.New(t), "web"}
	d.deploy("", "replicas: 2,", `containers: [{name: app, role: app, requests: {cpu: "1"}, held: {hpa: {cpu: 500m}}}],
  withHPA: {reason: As before., containers: {app: {requests: {cpu: 556m}}},
    targets: [{hpa: web, resource: cpu, utilization: 89, scalePoint: {cpu: 500m}, currentScalePoint: {cpu: 500m}}]}`)
	require.NoError(t, d.cluster.Apply(t.Context(), `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {minReplicas: 2, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}`))
	require.NoError(t, d.cluster.Apply(t.Context(), `{apiVersion: v1, kind: Pod, metadata: {name: old, labels: {app: web}},
  spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]}}`))
	state := func() string {
		return d.request() + " " + d.kubectl("get", "hpa/web", "-o=jsonpath={.spec.metrics[0].resource.target['averageValue','averageUtilization']}")
	}

	address, ui := serve(t, d.cluster.Kubeconfig)
	d.review(address, "#apply-with-hpa")
	d.shows("main", "Applying with the HPA frees 888m of CPU")
	d.shows("dialog", "cpu request1556m", "cpu target of HPA web50%89%")
	d.look("apply-with-hpa")
	d.click("#confirm:enabled")
	d.shows(".save", "Waiting for the rollout")
	d.shows("main", "as an AverageValue")
	d.look("rolling")
	require.Equal(t, "556m 500m", state())

	require.NoError(t, ui.Stop())
	require.Contains(t, ui.Log(), "HPA web keeps an AverageValue target")
	d.shows(".save", "Applying with the HPA again finishes it")

	address, _ = serve(t, d.cluster.Kubeconfig)
	d.review(address, "#apply-with-hpa")
	d.shows("#effect", "Its pods stay as they are.")
	d.click("#confirm:enabled")
	d.shows(".save", "Waiting for the rollout")
	d.kubectl("delete", "pod/old")
	d.shows(".save .done", "HPA web has its new target")
	require.Equal(t, "556m 89", state())

	d.review(address, "#undo")
	d.click("#confirm:enabled")
	d.shows(".save .done", "The change is undone")
	require.Equal(t, "1 50", state())
}
