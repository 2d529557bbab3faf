package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

func (s *site) applyRule(name, spec string) {
	s.t.Helper()
	s.apply("apiVersion: analysis.crane.io/v1alpha1\nkind: RecommendationRule\nmetadata: {name: %s}\nspec: {%s}", name, spec)
}

func (s *site) rule(t require.TestingT, name string) (rule v1alpha1.RecommendationRule) {
	object, err := s.Dynamic.Resource(v1alpha1.RecommendationRuleResource).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &rule))
	return rule
}

// awaitReady waits for a rule's condition, written as "REASON: MESSAGE", to contain a text.
func (s *site) awaitReady(name, text string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		conditions := s.rule(c, name).Status.Conditions
		require.Len(c, conditions, 1)
		assert.Contains(c, conditions[0].Reason+": "+conditions[0].Message, text)
	})
}

// awaitMade waits for just these Recommendations of a type, each written as "TARGET RULE PERIOD".
func (s *site) awaitMade(recommender string, want ...string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		out, err := s.Kubectl(s.t.Context(), "", "get", "recommendations", "-A", "-l", v1alpha1.LabelRuleRecommender+"="+recommender, "-o",
			`jsonpath={range .items[*]}{.spec.targetRef.name} {.metadata.labels.analysis\.crane\.io/recommendation-rule-name} `+
				`{.spec.completionStrategy.periodSeconds},{end}`)
		require.NoError(c, err)
		assert.ElementsMatch(c, want, strings.FieldsFunc(out, func(r rune) bool { return r == ',' }))
	})
}

// Rules are cluster-wide, so the test has a cluster of its own.
func TestRecommendationRules(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.New(t), t.Context()
	require.NoError(t, c.InstallCRDs(ctx))
	const crd = "crd/recommendationrules.analysis.crane.io"
	kubectl := func(args ...string) {
		_, err := c.Kubectl(ctx, "", args...)
		require.NoError(t, err)
	}
	kubectl("delete", crd)
	s := prepareSite(t, c, nil, "--crane-objects=true")
	s.start()
	s.feed(modest, s.deployment("api"), s.deployment("web"), s.create("StatefulSet", "db"))
	s.apply("apiVersion: analysis.crane.io/v1alpha1\nkind: Analytics\nmetadata: {namespace: HOME, name: default}\n" +
		"spec: {type: Resource, resourceSelectors: [{kind: Deployment}], completionStrategy: {periodSeconds: 60}}")
	s.awaitMade("Resource", "api default 60", "web default 60")
	assert.NotContains(t, s.aggregator.Log(), "level=ERROR", "it does without the CRD")

	// The CRD comes later, with no restart. This rule is as in Crane's tutorial.
	require.NoError(t, c.InstallCRDs(ctx))
	const workloads = "resourceSelectors: [{kind: Deployment, apiVersion: apps/v1}, {kind: StatefulSet, apiVersion: apps/v1}], "
	const recommenders = "recommenders: [{name: Replicas}, {name: Resource, config: {cpu-min: 700m, cpu-sample-interval: 1m}}]"
	s.applyRule("all", workloads+"namespaceSelector: {any: true}, runInterval: 24h, "+recommenders)
	s.awaitMade("Resource", "api all 86400", "web all 86400", "db all 86400")
	s.advice("StatefulSet", "db", func(c *assert.CollectT, a annotation.Container) { assert.Contains(c, a.Reason.CPU, "cpu-min") })
	s.awaitReady("all", `Selecting: The label analysis.crane.io/recommendation-rule-uid finds its Recommendations. snug does not run the recommender "Replicas"`)
	s.eventually(func(c *assert.CollectT) { assert.Len(c, s.rule(c, "all").Status.Recommendations, 4) })
	made, err := c.Dynamic.Resource(v1alpha1.RecommendationResource).List(ctx,
		metav1.ListOptions{LabelSelector: v1alpha1.LabelRuleUID + "=" + string(s.rule(t, "all").UID)})
	require.NoError(t, err)
	assert.Len(t, made.Items, 3)

	s.applyRule("other", workloads+"namespaceSelector: {matchNames: [other]}, runInterval: 1h, recommenders: [{name: Resource}]")
	s.applyRule("volumes", workloads+"namespaceSelector: {matchNames: [NS]}, runInterval: 1h, recommenders: [{name: Volume}]")
	s.applyRule("web", "resourceSelectors: [{kind: Deployment, labelSelector: {matchLabels: {name: web}}}], "+
		"namespaceSelector: {matchNames: [NS]}, recommenders: [{name: Resource}]")
	s.awaitMade("Resource", "api all 86400", "web web ", "db all 86400")
	s.awaitReady("volumes", `Unsupported: It has no recommender that snug runs. snug does not run the recommender "Volume"`)

	s.applyRule("all", "resourceSelectors: [], namespaceSelector: {any: true}, runInterval: daily, "+recommenders)
	s.awaitReady("all", `InvalidPolicy: runInterval is "daily"`)
	s.awaitMade("Resource", "api all 86400", "web web ", "db all 86400")
	kubectl("delete", "rr", "all", "web")
	s.awaitMade("Resource", "api default 60", "web default 60")

	idleNodeRules(s)

	// Crane's own CRD has no conditions. The message still shows, and is written once.
	kubectl("patch", crd, "--type=json", "-p", `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions"}]`)
	s.eventually(func(c *assert.CollectT) { assert.Empty(c, s.rule(c, "volumes").Status.Conditions) })
	written := func(name string) string {
		s.applyRule(name, workloads+"recommenders: [{name: HPA}]")
		s.eventually(func(c *assert.CollectT) {
			results := s.rule(c, name).Status.Recommendations
			require.Len(c, results, 1)
			assert.Contains(c, results[0].Message, `does not run the recommender "HPA"`)
		})
		return s.rule(t, "first").ResourceVersion
	}
	version := written("first")
	written("second")
	assert.Equal(t, version, written("third"))
}

// Any two of the three nodes could be emptied.
func idleNodeRules(s *site) {
	for name, pool := range map[string]string{"a": "fixed", "b": "spot", someNode: "spot"} {
		s.apply(`---
{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {pool: %[2]s}}}`, name, pool)
		_, err := s.Kubectl(s.t.Context(), "", "patch", "node", name, "--subresource=status", "-p",
			`{"status": {"allocatable": {"cpu": "1", "memory": "4Gi", "pods": "10"}, "conditions": [{"type": "Ready", "status": "True"}]}}`)
		require.NoError(s.t, err)
		s.apply(`---
{apiVersion: v1, kind: Pod, metadata: {namespace: NS, name: on-%[1]s, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-1, uid: x, controller: true}]},
  spec: {nodeName: %[1]s, containers: [{name: a, image: a, resources: {requests: {cpu: %[2]s}}}]}}`,
			name, map[string]string{"a": "50m", "b": "100m", someNode: "400m"}[name])
	}
	s.send(s.reportOf(time.Now().Add(-time.Minute), unit.Resources{CPU: 300, Memory: unit.Gi}, s.deployment("api")))
	rule := func(config string) {
		s.applyRule("idle", fmt.Sprintf("resourceSelectors: [{kind: Node, apiVersion: v1, labelSelector: {matchLabels: {pool: spot}}}], "+
			"namespaceSelector: {any: true}, runInterval: 6h, recommenders: [{name: IdleNode, config: {%s}}]", config))
	}
	rule("")
	s.awaitMade("IdleNode", "b idle 21600", someNode+" idle 21600")
	rule("cpu-request-utilization: '0.3'")
	s.awaitMade("IdleNode", "b idle 21600")
	rule("cpu-usage-utilization: '0.35', cpu-percentile: '0.99'")
	s.awaitMade("IdleNode", someNode+" idle 21600")
	rule("memory-usage-utilization: '0.2'")
	s.awaitMade("IdleNode")
	rule("cpu-request-utilization: '30'")
	s.awaitReady("idle", "InvalidPolicy: cpu-request-utilization is \"30\", and not a number from 0 to 1")
}
