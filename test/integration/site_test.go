package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

func TestMain(m *testing.M) { cluster.Main(m, (*cluster.Cluster).InstallCRDs) }

// site is one aggregator, with a namespace for itself and one for the test's workloads.
type site struct {
	*cluster.Cluster
	t        *testing.T
	home, ns string
	// nodeName is that of the agent that it speaks for.
	nodeName string

	args               []string
	nats, health, read string
	aggregator         *cluster.Process
	js                 jetstream.JetStream
	sequence           *atomic.Uint64
}

// newSite starts an aggregator that selects every workload, unless the flags say otherwise.
func newSite(t *testing.T, flags ...string) *site {
	t.Helper()
	s := prepareSite(t, cluster.Shared(t), nil, flags...)
	s.start()
	return s
}

func prepareSite(t *testing.T, c *cluster.Cluster, chartValues []string, flags ...string) *site {
	t.Helper()
	s := &site{Cluster: c, t: t, home: c.Namespace(t), ns: c.Namespace(t), nats: cluster.FreeAddress(), health: cluster.FreeAddress(), read: cluster.FreeAddress()}
	s.sequence, s.nodeName = &atomic.Uint64{}, someNode
	rbac, err := exec.CommandContext(t.Context(), tools.Need(t, "helm"), "template", "snug", tools.Repo("deploy", "helm", "snug"),
		"--namespace", s.home, "--show-only", "templates/aggregator-rbac.yaml", "--kube-version", "1.34.0",
		"--set", strings.Join(append(chartValues, "resize.enabled=true"), ",")).Output()
	require.NoError(t, err)
	require.NoError(t, c.Apply(t.Context(), string(rbac)))
	kubeconfig, err := c.KubeconfigFor(t.Context(), s.home, "snug-aggregator")
	require.NoError(t, err)
	s.args = slices.Concat([]string{
		"--kubeconfig", kubeconfig, "--namespace", s.home, "--data-dir", t.TempDir(), "--nats-listen", s.nats,
		"--listen", s.health, "--api-listen", s.read, "--crane-objects=false",
	}, flags)
	return s
}

func (s *site) start() {
	s.t.Helper()
	s.aggregator = cluster.Run(s.t, cluster.Command(s.t, "snug-aggregator", s.args...))
	require.NoError(s.t, s.aggregator.AwaitHTTP(s.t.Context(), "http://"+s.health+"/readyz"))
	conn, err := nats.Connect(s.nats, nats.NoReconnect())
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn)
	require.NoError(s.t, err)
}

func (s *site) eventually(check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, cluster.Patience, 50*time.Millisecond)
}

// apply takes YAML in which NS and HOME stand for the two namespaces.
func (s *site) apply(manifest string, args ...any) {
	s.t.Helper()
	require.NoError(s.t, s.Apply(s.t.Context(), strings.NewReplacer("NS", s.ns, "HOME", s.home).Replace(fmt.Sprintf(manifest, args...))))
}

func resourceOf(kind string) schema.GroupVersionResource {
	group, found := map[string]string{"CronJob": "batch", "Job": "batch", "Rollout": "example.com", "Database": "example.com"}[kind]
	if !found {
		group = "apps"
	}
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s"}
}

func (s *site) get(t require.TestingT, kind, name string) *unstructured.Unstructured {
	object, err := s.Dynamic.Resource(resourceOf(kind)).Namespace(s.ns).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return object
}

func (s *site) remove(kind, name string) {
	s.t.Helper()
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	require.NoError(s.t, s.Dynamic.Resource(resourceOf(kind)).Namespace(s.ns).Delete(s.t.Context(), name, options))
}

// annotate sets an annotation, or removes it if the value is nil.
func (s *site) annotate(kind, name, key string, value any) {
	s.t.Helper()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}})
	require.NoError(s.t, err)
	_, err = s.Dynamic.Resource(resourceOf(kind)).Namespace(s.ns).Patch(s.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(s.t, err)
}

// advice waits until the advice for a workload's container "app" passes a check.
func (s *site) advice(kind, name string, check func(*assert.CollectT, annotation.Container)) (found annotation.Container) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		advice, err := annotation.Parse(s.get(c, kind, name).GetAnnotations()[annotation.Key])
		require.NoError(c, err)
		require.NotNil(c, advice.Container("app"))
		found = *advice.Container("app")
		check(c, found)
	})
	return found
}

// memory waits for a memory request and limit.
func (s *site) memory(kind, name, request, limit string) annotation.Container {
	s.t.Helper()
	return s.advice(kind, name, func(c *assert.CollectT, a annotation.Container) {
		assert.Equal(c, request+" "+limit, a.Requests.Memory.String()+" "+a.Limits.Memory.String())
	})
}

func (s *site) events(t require.TestingT, namespace, object, reason string) []corev1.Event {
	list, err := s.Client.CoreV1().Events(namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object + ",reason=" + reason})
	require.NoError(t, err)
	return list.Items
}

// event waits for an Event whose message has the given text, and returns all of that reason.
func (s *site) event(namespace, object, reason, text string) (all []corev1.Event) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		all = s.events(c, namespace, object, reason)
		assert.True(c, slices.ContainsFunc(all, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }),
			"no %s Event with %q among %v", reason, text, all)
	})
	return all
}

func fetch(ctx context.Context, t require.TestingT, address string) (status int, body string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// metric is zero until it has been counted.
func (s *site) metric(t require.TestingT, name string) float64 {
	_, page := fetch(s.t.Context(), t, s.health+"/metrics")
	for line := range strings.Lines(page) {
		if text, found := strings.CutPrefix(line, name+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			require.NoError(t, err)
			return value
		}
	}
	return 0
}

func (s *site) awaitMetric(name string, want float64) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.InDelta(c, want, s.metric(c, name), 0, name) })
}

type containerHistory struct {
	SampledMillis, CPUMicros uint64
	Kills                    []struct{ Time time.Time }
	Computed                 annotation.Recommendation
}

// history is that of a workload's first container.
func (s *site) history(t require.TestingT, kind, name string) containerHistory {
	query := url.Values{"group": {resourceOf(kind).Group}, "kind": {kind}, "namespace": {s.ns}, "name": {name}}
	status, body := fetch(s.t.Context(), t, s.read+"/v1/history?"+query.Encode())
	require.Equal(t, http.StatusOK, status, body)
	var history struct {
		Containers []containerHistory
		Computed   annotation.Recommendation
	}
	require.NoError(t, json.Unmarshal([]byte(body), &history))
	history.Containers[0].Computed = history.Computed
	return history.Containers[0]
}
