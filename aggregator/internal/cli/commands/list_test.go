package commands

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/test/cluster"
)

// A long list is read in another way than a short one, and a named workload in a third.
func TestALongListSaysWhatNamingEachWorkloadSays(t *testing.T) {
	s := newSite(t)
	const newer = `{"version": 1, "asOf": "2026-01-02T00:00:00Z", "containers": [{"name": "app", "requests": {"memory": "1229Mi"}}]}`
	recommend := func(name, metadata string, target *unstructured.Unstructured, status string) {
		s.create(fmt.Sprintf(`{apiVersion: analysis.crane.io/v1alpha1, kind: Recommendation, metadata: {%s name: %s},
  spec: {type: Resource, targetRef: {apiVersion: %s, kind: %s, name: %s}}, status: {%s}}`,
			metadata, name, target.GetAPIVersion(), target.GetKind(), target.GetName(), status))
	}
	own := func(target *unstructured.Unstructured) string {
		return fmt.Sprintf("annotations: {%s: '%s'}, labels: {app.kubernetes.io/managed-by: snug, %s: Resource, %s: %s, %s: %s},",
			annotation.Key, newer, v1alpha1.LabelRuleRecommender, v1alpha1.LabelTargetKind, target.GetKind(), v1alpha1.LabelTargetName, target.GetName())
	}
	s.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: jvm}, data: {JAVA_TOOL_OPTIONS: -Xmx1500m}}")
	var names []string
	for name, f := range map[string]fixture{
		"outdated": {}, "unowned": {kind: "Rollout", advice: "none"}, "custom": {kind: "Rollout", advice: "none"}, "foreign": {advice: "none"},
		"managed": {kind: "StatefulSet", metadata: "labels: {argocd.argoproj.io/instance: shop},"}, "daemon": {kind: "DaemonSet"},
		"current": {advice: "none"}, "behind": {advice: "none"}, "full": {advice: "none"},
		"suspended": {kind: "CronJob"},
		"heap":      {pod: "containers: [{name: app, image: app, envFrom: [{configMapRef: {name: jvm}}], " + roomy + "}]"},
	} {
		f.name = name
		object := s.workload(f)
		names = append(names, object.GetKind()+"/"+name)
		switch name {
		case "outdated", "custom":
			recommend(name, own(object)+ownedBy(object), object, "")
		case "current", "full":
			recommend(name, own(object)+ownedBy(object), object, "")
			written := map[string]string{"current": newer, "full": `{"version": 1, "noAdvice": "there is no room"}`}[name]
			s.kubectl("annotate", "--field-manager=snug", "deploy", name, annotation.Key+"="+written)
		case "behind":
			recommend(name, own(object)+ownedBy(object), object, "")
			s.kubectl("label", "recommendation", name, kube.OutdatedLabel+"=true")
			s.kubectl("annotate", "--field-manager=snug", "deploy", name, annotation.Key+"="+strings.NewReplacer("01-02", "01-01", "1229", "300").Replace(newer))
		case "unowned":
			recommend(name, own(object), object, "")
		case "foreign":
			recommend(name, "", object, `recommendedValue: "resourceRequest: {containers: [{containerName: app, target: {cpu: 77m}}]}"`)
		case "suspended":
			s.kubectl("patch", "cronjob", name, "-p", `{"spec": {"suspend": true}}`)
		}
	}
	want := s.ok(append([]string{"get", "-o=json"}, names...)...)
	assert.Equal(t, 6, strings.Count(want, `"memory": "1229Mi"`))
	assert.Equal(t, want, s.ok("get", "-o=json", "-l", "!filler"))

	const moreThanAPage = 510
	for i := range moreThanAPage {
		filler := s.workload(fixture{name: fmt.Sprint("filler-", i), metadata: "labels: {filler: 'yes'},"})
		recommend(filler.GetName(), own(filler)+ownedBy(filler), filler, "")
	}
	t.Cleanup(func() { // other tests list every namespace
		for _, resource := range []schema.GroupVersionResource{appsv1.SchemeGroupVersion.WithResource("deployments"), v1alpha1.RecommendationResource} {
			assert.NoError(t, s.Dynamic.Resource(resource).Namespace(s.namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	})
	require.EventuallyWithT(t, func(c *assert.CollectT) { // the cache may be a moment behind
		assert.Equal(c, want, s.snug("get", "-o=json", "-l", "!filler").out)
		assert.Equal(c, moreThanAPage+6, strings.Count(s.snug("get").out, "→ 1229Mi"))
	}, cluster.Patience, 100*time.Millisecond)
}
