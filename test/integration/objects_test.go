package integration

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// analytics makes one in a namespace, and removes it when the test ends.
func (s *site) analytics(namespace, name, spec string) {
	s.t.Helper()
	s.apply("apiVersion: analysis.crane.io/v1alpha1\nkind: Analytics\nmetadata: {namespace: %s, name: %s}\nspec: {type: Resource, %s}", namespace, name, spec)
	s.t.Cleanup(func() {
		_ = s.Dynamic.Resource(v1alpha1.AnalyticsResource).Namespace(namespace).Delete(context.Background(), name, metav1.DeleteOptions{})
	})
}

func (s *site) recommendations(t require.TestingT, target string) []v1alpha1.Recommendation {
	list, err := s.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(s.ns).
		List(s.t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.LabelTargetName + "=" + target})
	require.NoError(t, err)
	var typed v1alpha1.RecommendationList
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &typed))
	return typed.Items
}

func (s *site) recommendation(target string, check func(*assert.CollectT, v1alpha1.Recommendation)) (found v1alpha1.Recommendation) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		all := s.recommendations(c, target)
		require.Len(c, all, 1)
		found = all[0]
		check(c, found)
	})
	return found
}

func action(want v1alpha1.Action) func(*assert.CollectT, v1alpha1.Recommendation) {
	return func(c *assert.CollectT, r v1alpha1.Recommendation) { assert.Equal(c, want, r.Status.Action) }
}

func (s *site) noRecommendation(target string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Empty(c, s.recommendations(c, target)) })
}

func TestARecommendationsLife(t *testing.T) {
	s := newSite(t, "--crane-objects")
	pod := s.deployment("web")
	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.awaitMetric("snug_aggregator_oom_kills_total", 1)
	assert.Empty(t, s.get(t, "Deployment", "web").GetAnnotations(), "nothing is selected yet")

	s.analytics(s.ns, "all", "resourceSelectors: [{kind: Deployment, apiVersion: apps/v1}]")
	r := s.recommendation("web", action(v1alpha1.ActionPatch))
	s.memory("Deployment", "web", "356Mi", "712Mi")
	assert.Equal(t, v1alpha1.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.ns, Name: "web"}, r.Spec.TargetRef)
	assert.Equal(t, v1alpha1.AdoptionStatusAndAnnotation, r.Spec.AdoptionType)
	assert.YAMLEq(t, "resourceRequest: {containers: [{containerName: app, target: {cpu: 500m, memory: 356Mi}}]}", r.Status.RecommendedValue)
	s.eventually(func(c *assert.CollectT) {
		listed, err := s.Kubectl(t.Context(), "", "get", "analytics", "all", "-n", s.ns, "-o", "jsonpath={.status.recommendations[*].name}")
		require.NoError(c, err)
		assert.Equal(c, r.Name, listed)
	})

	s.aggregator.Kill()
	s.start()
	s.create("Deployment", "marker")
	s.recommendation("marker", action(v1alpha1.ActionNone))
	assert.Equal(t, r.ResourceVersion, s.recommendations(t, "web")[0].ResourceVersion, "it is written only on change")

	patch := func(info string) {
		_, err := s.Client.AppsV1().Deployments(s.ns).Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(info), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	patch(r.Status.RecommendedInfo)
	s.recommendation("web", action(v1alpha1.ActionNone))
	patch(r.Status.CurrentInfo)
	s.recommendation("web", action(v1alpha1.ActionPatch))

	_, err := s.Kubectl(t.Context(), "", "patch", "recommend", r.Name, "-n", s.ns, "--type=merge", "-p", `{"spec":{"adoptionType":"Status"}}`)
	require.NoError(t, err)
	s.eventually(func(c *assert.CollectT) { assert.Empty(c, s.get(c, "Deployment", "web").GetAnnotations()) })
	s.send(killOf(pod, 512*unit.Mi, time.Now().Add(-2*time.Hour)))
	s.recommendation("web", func(c *assert.CollectT, r v1alpha1.Recommendation) {
		assert.Contains(c, r.Status.RecommendedValue, "615Mi")
		assert.Equal(c, v1alpha1.AdoptionStatus, r.Spec.AdoptionType)
	})
	assert.Empty(t, s.get(t, "Deployment", "web").GetAnnotations())

	s.remove("Deployment", "web")
	s.noRecommendation("web")

	long := strings.Repeat("a", 62) + "." + strings.Repeat("b", 150)
	s.create("Deployment", long)
	s.recommendation(long[:62], func(c *assert.CollectT, r v1alpha1.Recommendation) { assert.Equal(c, long, r.Spec.TargetRef.Name) })
	require.NoError(t, s.Dynamic.Resource(v1alpha1.AnalyticsResource).Namespace(s.ns).Delete(t.Context(), "all", metav1.DeleteOptions{}))
	s.noRecommendation("marker")
}

func TestEachLayerOfPolicyTakesEffectAtOnce(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.analytics(s.home, "cluster", "resourceSelectors: [{kind: '*', name: layered}]")
	s.send(killOf(s.deployment("layered"), 1000*unit.Mi, time.Now()))
	request := func(want unit.Bytes) {
		t.Helper()
		s.advice("Deployment", "layered", func(c *assert.CollectT, a annotation.Container) { assert.Equal(c, want*unit.Mi, a.Requests.Memory) })
	}
	configMap := func(data string) {
		s.apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: HOME, name: recommendation-config}\ndata: {%s}", data)
	}
	request(1200)
	configMap("oom-bump-ratio: '1.25'")
	request(1250)
	s.analytics(s.home, "cluster", "resourceSelectors: [{kind: '*', name: layered}], config: {oom-bump-ratio: '1.375'}")
	request(1375)
	s.analytics(s.ns, "a-by-kind", "resourceSelectors: [{kind: Deployment}], config: {oom-bump-ratio: '1.5'}")
	request(1500)
	s.analytics(s.ns, "b-by-label", "resourceSelectors: [{kind: Deployment, labelSelector: {matchLabels: {name: layered}}}], config: {oom-bump-ratio: '1.625'}")
	request(1625)
	s.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: NS, annotations: {policy.snug.dev/oom-bump-ratio: '1.75'}}")
	request(1750)
	s.annotate("Deployment", "layered", "policy.snug.dev/oom-bump-ratio", "1.875")
	request(1875)
	s.annotate("Deployment", "layered", "policy.snug.dev/app.oom-bump-ratio", "2")
	request(2000)

	s.annotate("Deployment", "layered", "policy.snug.dev/app.oom-bump-ratio", "plenty")
	s.event(s.ns, "layered", "InvalidPolicy", "plenty")
	configMap("mem-max: 1900Mi")
	request(1900) // above the workload's 1875, so the container's last good value holds
	configMap("mem-max: 1800Mi, cpu-min: some")
	s.event(s.home, "recommendation-config", "InvalidPolicy", "cpu-min")
	request(1900)
	require.NoError(t, s.aggregator.Stop())
	s.start()
	require.Equal(t, 1900*unit.Mi, s.history(t, "Deployment", "layered").Computed.Container("app").Requests.Memory, "no part of a refused policy holds")

	s.annotate("Deployment", "layered", "policy.snug.dev/app.oom-bump-ratio", nil)
	s.annotate("Deployment", "layered", "policy.snug.dev/ignore", "true")
	s.noRecommendation("layered")
	s.eventually(func(c *assert.CollectT) {
		assert.NotContains(c, s.get(c, "Deployment", "layered").GetAnnotations(), annotation.Key)
		assert.NotContains(c, s.get(c, "Deployment", "layered").GetAnnotations(), annotation.CraneKey)
	})
}

func TestAnHPAHoldsTheRequestThatItScalesOn(t *testing.T) {
	s := newSite(t)
	s.feed(modest, s.deployment("web"))
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) { assert.Less(c, a.Requests.CPU, unit.Millicores(400)) })
	s.apply(`
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {namespace: NS, name: scaler}
spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}`)
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) {
		assert.Equal(c, unit.Millicores(500), a.Requests.CPU)
		assert.Contains(c, a.Reason.CPU, "scaler")
	})
}

func TestBesideARealCrane(t *testing.T) {
	s := newSite(t, "--crane-annotation=false")
	pod := s.deployment("web")
	s.annotate("Deployment", "web", annotation.CraneKey, "Crane's own")
	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.memory("Deployment", "web", "356Mi", "712Mi")
	assert.Equal(t, "Crane's own", s.get(t, "Deployment", "web").GetAnnotations()[annotation.CraneKey])
	assert.Empty(t, s.recommendations(t, "web"))
}

func TestAStrippedAnnotationComesBackEverMoreSlowly(t *testing.T) {
	s := newSite(t)
	s.send(killOf(s.deployment("web"), 256*unit.Mi, time.Now()))
	var back []time.Time
	for range 3 {
		s.memory("Deployment", "web", "356Mi", "712Mi")
		back = append(back, time.Now())
		s.annotate("Deployment", "web", annotation.Key, nil)
	}
	assert.Greater(t, back[2].Sub(back[0]), 3*time.Second)
}

func TestCustomControllers(t *testing.T) {
	c := cluster.Shared(t)
	for _, kind := range []string{"Rollout", "Database"} {
		require.NoError(t, c.Apply(t.Context(), strings.NewReplacer("KIND", kind, "PLURAL", resourceOf(kind).Resource).Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: KIND, plural: PLURAL}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)))
		_, err := c.Kubectl(t.Context(), "", "wait", "--for=condition=Established", "--timeout=3m", "crd/"+resourceOf(kind).Resource+".example.com")
		require.NoError(t, err)
	}
	grant := []string{"customControllers[0].apiGroup=example.com", "customControllers[0].resource=rollouts"}
	for name, test := range map[string]struct {
		values            []string
		patch, annotation bool
	}{
		"with no right to read them": {},
		"with the right to read":     {values: grant, patch: true},
		"with the right to patch":    {values: append(grant, "customControllers[0].annotate=true"), patch: true, annotation: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := prepareSite(t, c, test.values, "--crane-objects")
			s.start()
			s.analytics(s.ns, "all", "resourceSelectors: [{kind: '*'}]")
			s.create("Rollout", "canary")
			s.send(killOf(s.create("ReplicaSet", "canary-1", "Rollout", "canary"), 256*unit.Mi, time.Now()))
			r := s.recommendation("canary", func(c *assert.CollectT, r v1alpha1.Recommendation) {
				assert.Contains(c, r.Status.RecommendedValue, "356Mi")
				assert.Equal(c, test.patch, r.Status.RecommendedInfo != "")
			})
			assert.Equal(t, v1alpha1.ObjectRef{APIVersion: "example.com/v1", Kind: "Rollout", Namespace: s.ns, Name: "canary"}, r.Spec.TargetRef)
			if test.patch {
				defer func() { // its API server takes the patch, and the one that goes back
					for _, step := range [][2]string{{r.Status.RecommendedInfo, "356Mi"}, {r.Status.CurrentInfo, "128Mi"}} {
						out, err := s.Kubectl(t.Context(), "", "patch", "-n", s.ns, "rollout/canary", "--type=json", "-p", step[0], "-o=jsonpath={..image} {..requests.memory}")
						require.NoError(t, err)
						assert.Equal(t, "app "+step[1], out)
					}
				}()
			}
			_, annotated := s.get(t, "Rollout", "canary").GetAnnotations()[annotation.Key]
			assert.Equal(t, test.annotation, annotated)

			// The history of a custom object that is gone, or cannot be read, ends after a silent day.
			s.send(s.reportOf(time.Now().Add(-26*time.Hour), modest, s.create("Rollout", "one-off")))
			s.awaitMetric("snug_aggregator_container_windows_total", 1)
			s.remove("Rollout", "one-off")
			s.eventually(func(c *assert.CollectT) {
				status, _ := fetch(t.Context(), c, s.read+"/v1/history?group=example.com&kind=Rollout&name=one-off&namespace="+s.ns)
				assert.Equal(c, http.StatusNotFound, status)
			})
			s.noRecommendation("one-off")

			s.create("Database", "db")
			s.send(killOf(s.create("StatefulSet", "db-data", "Database", "db"), 256*unit.Mi, time.Now()))
			s.send(killOf(s.create("StatefulSet", "db-proxy", "Database", "db"), 512*unit.Mi, time.Now()))
			s.memory("StatefulSet", "db-data", "356Mi", "712Mi")
			s.memory("StatefulSet", "db-proxy", "615Mi", "1230Mi")
			assert.Empty(t, s.recommendations(t, "db"))
		})
	}

	t.Run("a new right to read a kind counts no pod twice", func(t *testing.T) {
		s := prepareSite(t, c, nil, "--crane-objects")
		s.start()
		s.analytics(s.ns, "all", "resourceSelectors: [{kind: '*'}]")
		s.create("Database", "whole")
		pod := s.create("Rollout", "part", "Database", "whole")
		s.feed(modest, pod)
		s.recommendation("part", action(v1alpha1.ActionNone))

		s.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: HOME}, rules: [{apiGroups: [example.com], resources: [rollouts], verbs: [get, list, watch]}]}")
		s.kubectl("create", "clusterrolebinding", s.home, "--clusterrole", s.home, "--serviceaccount", s.home+":snug-aggregator")
		s.crashAndStart()
		s.feed(modest, pod)
		s.recommendation("whole", action(v1alpha1.ActionNone))
		s.noRecommendation("part")
		s.says(`database/whole .* Total of 1 workload,`, "get")
	})
}

func TestOnceKeepsTheFirstSettledAdviceUnlessPodsAreResized(t *testing.T) {
	s := newSite(t, "--crane-objects")
	s.analytics(s.ns, "once", "resourceSelectors: [{kind: Deployment}], completionStrategy: {completionStrategyType: Once}")
	pod := s.deployment("web")
	s.feed(modest, pod)
	first := s.advice("Deployment", "web", settled)
	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.event(s.ns, "web", "OOMKilled", "256Mi")
	assert.Equal(t, first, s.advice("Deployment", "web", settled))
	s.annotate("Deployment", "web", "policy.snug.dev/mode", "rescue")
	s.memory("Deployment", "web", "356Mi", "712Mi")
}

func TestOwnersAreFollowedByReferenceOnly(t *testing.T) {
	s := newSite(t)
	s.create("Deployment", "web")
	s.create("CronJob", "hourly")
	lookalike, oneOff := s.create("ReplicaSet", "web-5d9c7"), s.create("Job", "hourly-123")
	run := s.create("Job", "anything", "CronJob", "hourly")
	s.send(s.reportOf(time.Now(), modest, lookalike, oneOff, run))
	s.send(killOf(oneOff, 256*unit.Mi, time.Now()))
	s.event(s.ns, oneOff.GetName(), "OOMKilled", "256Mi")
	s.awaitMetric("snug_aggregator_container_windows_total", 1)

	// The link must outlast both the Job and the aggregator.
	s.remove("Job", "anything")
	require.NoError(t, s.aggregator.Stop())
	s.start()
	s.send(killOf(run, 256*unit.Mi, time.Now()))
	s.memory("CronJob", "hourly", "356Mi", "712Mi")
	assert.Equal(t, uint64(60_000), s.history(t, "CronJob", "hourly").SampledMillis)
	assert.Empty(t, s.get(t, "Deployment", "web").GetAnnotations())
}
