package integration

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// snug runs the command line as the administrator, in the test's namespace.
func (s *site) snug(args ...string) (output string, err error) {
	out, err := cluster.Command(s.t, "snug", append(args, "--kubeconfig", s.Kubeconfig, "-n", s.ns, "--aggregator-url", "http://"+s.read)...).CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " "), err
}

// says waits until a command's output matches.
func (s *site) says(pattern string, args ...string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		out, _ := s.snug(args...)
		assert.Regexp(c, pattern, out)
	})
}

func (s *site) annotations(t require.TestingT, name string) map[string]string {
	return s.get(t, "Deployment", name).GetAnnotations()
}

func TestAdviceThatNoLongerFitsTheAnnotationsIsNotLeftStale(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.analytics(s.ns, "all", "resourceSelectors: [{kind: Deployment}]")
	pod := s.deployment("web")
	s.feed(modest, pod)
	s.advice("Deployment", "web", settled)
	used := 0
	for key, value := range s.annotations(t, "web") {
		used += len(key) + len(value)
	}
	s.annotate("Deployment", "web", "filler", strings.Repeat("x", 256<<10-used-len("filler")-20))

	s.send(killOf(pod, unit.Gi, time.Now()))
	s.event(s.ns, "web", "PublishFailed", "256 KiB")
	s.says(`memory request 128Mi → 1229Mi`, "apply", "deploy/web", "--dry-run")
	s.eventually(func(c *assert.CollectT) {
		assert.NotContains(c, s.annotations(c, "web"), annotation.CraneKey)
		assert.NotContains(c, s.annotations(c, "web")[annotation.Key], "requests")
	})
	s.annotate("Deployment", "web", "filler", nil)
	s.memory("Deployment", "web", "1229Mi", "2458Mi")
}

// A long list reads only the Recommendations that have this label.
func TestARecommendationIsLabelledWhileItsWorkloadRefusesTheAdvice(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.analytics(s.ns, "all", "resourceSelectors: [{kind: Deployment}]")
	pod := s.deployment("web")
	s.feed(modest, pod)
	s.advice("Deployment", "web", settled)
	s.apply(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {validations: [{expression: "false"}],
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/status]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s,
  validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}}`, s.ns)
	s.eventually(func(c *assert.CollectT) {
		_, err := s.Kubectl(t.Context(), "", "patch", "-n", s.ns, "deploy/web", "--subresource=status", "--dry-run=server", "-p", `{"status": {"replicas": 9}}`)
		assert.ErrorContains(c, err, "denied")
	})

	const label = "snug.dev/annotation-outdated"
	s.send(killOf(pod, unit.Gi, time.Now()))
	s.recommendation("web", func(c *assert.CollectT, r v1alpha1.Recommendation) {
		assert.Contains(c, r.Labels, label)
		assert.Contains(c, r.Annotations[annotation.Key], "1229Mi")
	})
	_, err := s.Kubectl(t.Context(), "", "delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", s.ns)
	require.NoError(t, err)
	s.memory("Deployment", "web", "1229Mi", "2458Mi")
	s.recommendation("web", func(c *assert.CollectT, r v1alpha1.Recommendation) { assert.NotContains(c, r.Labels, label) })
}

func TestDeletedWorkloadsMakeRoomAndGetSaysWhenThereIsNone(t *testing.T) {
	s := newSite(t, "--max-series=2")
	for _, name := range []string{"a", "b"} {
		s.send(killOf(s.deployment(name), 256*unit.Mi, time.Now()))
		s.memory("Deployment", name, "356Mi", "712Mi")
	}
	late := s.deployment("late")
	s.send(killOf(late, 256*unit.Mi, time.Now()))
	s.says(`no advice: .*--max-series`, "get", "deploy/late")

	s.remove("Deployment", "a")
	s.eventually(func(c *assert.CollectT) {
		s.send(killOf(late, 256*unit.Mi, time.Now()))
		assert.Contains(c, s.annotations(c, "late")[annotation.Key], "356Mi")
	})
}

func TestAKillDoesNotWaitForOtherPodsOwners(t *testing.T) {
	// The aggregator's questions about Jobs hang, so that the order is certain.
	s, release := prepareSite(t, cluster.Shared(t), nil), make(chan struct{})
	s.throughProxy(func(r *http.Request) {
		if strings.Contains(r.URL.Path, "/jobs/") {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	})
	s.start()
	pod := s.deployment("web")
	for i := range 500 {
		gone := &report.Pod{Namespace: s.ns, Name: fmt.Sprint("run-", i), Owner: &report.Owner{ApiVersion: "batch/v1", Kind: "Job", Name: fmt.Sprint("run-", i)}}
		s.send(killOf(gone, 256*unit.Mi, time.Now()))
		s.send(&report.Urgent{UnixNanos: time.Now().UnixNano(), Pod: gone, Container: app(), News: &report.Urgent_Start{Start: &report.Start{}}})
	}
	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.memory("Deployment", "web", "356Mi", "712Mi")

	// Nor does a checkpoint pass over the kills that still wait.
	require.NoError(t, s.aggregator.Stop())
	close(release)
	s.start()
	s.event(s.ns, "run-0", "OOMKilled", "256Mi")
}

// throughProxy has the aggregator reach the API server through a function that may hold a request up.
func (s *site) throughProxy(before func(*http.Request)) {
	config, err := clientcmd.BuildConfigFromFlags("", s.args[1])
	require.NoError(s.t, err)
	target, err := url.Parse(config.Host)
	require.NoError(s.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, slog.NewLogLogger(slog.DiscardHandler, 0)
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(s.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		proxy.ServeHTTP(w, r)
	}))
	s.t.Cleanup(server.Close)
	s.args[1] = filepath.Join(s.t.TempDir(), "kubeconfig")
	require.NoError(s.t, (&cluster.Cluster{Config: &rest.Config{Host: server.URL}}).WriteKubeconfig(s.args[1], ""))
}

func TestIgnoringTheOnlyContainerTakesItsAdviceAway(t *testing.T) {
	s := newSite(t)
	s.feed(modest, s.deployment("web"))
	s.advice("Deployment", "web", settled)
	s.annotate("Deployment", "web", "policy.snug.dev/app.ignore", "true")
	s.eventually(func(c *assert.CollectT) {
		assert.Equal(c, map[string]string{"policy.snug.dev/app.ignore": "true"}, s.annotations(c, "web"))
	})
	s.says(`each of its containers opts out`, "get")
}

func TestTheLastGoodPolicyOutlastsARestart(t *testing.T) {
	s := newSite(t)
	pod := s.deployment("web")
	s.annotate("Deployment", "web", "policy.snug.dev/mem-max", "300Mi")
	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.memory("Deployment", "web", "300Mi", "300Mi")
	require.NoError(t, s.aggregator.Stop())

	s.annotate("Deployment", "web", "policy.snug.dev/mem-max", "1GB")
	s.annotate("Deployment", "web", "policy.snug.dev/oom-bump-ratio", "4")
	s.start()
	s.event(s.ns, "web", "InvalidPolicy", "None of it is in force")
	s.eventually(func(c *assert.CollectT) { assert.Contains(c, s.annotations(c, "web")[annotation.Key], "is refused") })
	s.memory("Deployment", "web", "300Mi", "300Mi")
}

func TestNothingDoesNothingInSilence(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.apply("apiVersion: analysis.crane.io/v1alpha1\nkind: Analytics\nmetadata: {namespace: NS, name: replicas}\nspec: {type: Replicas, resourceSelectors: [{kind: Deployment}]}")
	s.event(s.ns, "replicas", "Unsupported", `type "Replicas"`)
	s.eventually(func(c *assert.CollectT) {
		reason, err := s.Kubectl(t.Context(), "", "get", "-n", s.ns, "analytics/replicas", "-o=jsonpath={.status.conditions[0].reason}")
		require.NoError(c, err)
		assert.Equal(c, "Unsupported", reason)
	})

	s.analytics(s.ns, "all", "resourceSelectors: [{kind: Deployment}], config: {mode: auto}")
	s.feed(modest, s.deployment("web"))
	s.says(`Its mode asks for resizing, which does nothing`, "explain", "deploy/web")
}

func TestStatusGivesTheTrueCause(t *testing.T) {
	s := prepareSite(t, cluster.New(t), nil)
	s.start()
	pod := s.deployment("web")
	crowded := s.reportOf(time.Now().Add(-24*time.Hour), modest, pod)
	for i := range 69 {
		u := proto.CloneOf(crowded.GetPods()[0].GetContainers()[0])
		u.Container.Name = fmt.Sprint("c", i)
		crowded.Pods[0].Containers = append(crowded.Pods[0].Containers, u)
	}
	s.send(crowded)
	s.says(`Fault: The clock is hours behind on `+someNode+` .*Set the node's clock`, "status")
	s.says(`at most 64 containers of a workload No setting raises`, "status")

	s.APIServer().Pause()
	defer s.APIServer().Resume()
	out, err := s.snug("status", "--check")
	assert.Error(t, err)
	assert.Regexp(t, `the API server has not answered.* Check the API server`, out)
}
