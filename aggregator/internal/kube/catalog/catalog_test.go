package catalog

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m, (*cluster.Cluster).InstallCRDs) }

// site is a catalog on a real API server, with a namespace for snug and one for the workloads.
type site struct {
	*Catalog
	t        *testing.T
	cluster  *cluster.Cluster
	home, ns string
	changed  sync.Map
	invalid  atomic.Int64
	lastGood LastGood
}

func newSite(t *testing.T) *site {
	c := cluster.Shared(t)
	return &site{t: t, cluster: c, home: c.Namespace(t), ns: c.Namespace(t)}
}

// start runs a new catalog, as a restart of the aggregator does.
func (s *site) start(config Config) *site {
	clients, err := kube.New(s.cluster.Config)
	require.NoError(s.t, err)
	config.Namespace, config.ConfigMap, config.Invalid = s.home, "policy", func(error) { s.invalid.Add(1) }
	config.LastGood = cmp.Or(config.LastGood, &s.lastGood)
	s.Catalog = New(config, clients, event.NewRecorder(s.t.Context(), clients), slog.New(slog.DiscardHandler))
	go s.Run(s.t.Context(), func(ref workload.Ref) { s.changed.Store(ref, true) })
	require.NoError(s.t, s.AwaitSync(s.t.Context()))
	return s
}

func (s *site) apply(manifest string, args ...any) {
	s.t.Helper()
	require.NoError(s.t, s.cluster.Apply(s.t.Context(), "---\n"+strings.NewReplacer("NS", s.ns, "HOME", s.home).Replace(fmt.Sprintf(manifest, args...))))
}

func (s *site) deployment(name, metadata string) workload.Ref {
	s.t.Helper()
	s.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: NS, name: %s, %s}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]}}}}`, name, metadata)
	return workload.Ref{Group: "apps", Kind: "Deployment", Namespace: s.ns, Name: name}
}

// await waits until a workload has been told of, and its Entry passes a check.
func (s *site) await(ref workload.Ref, check func(*assert.CollectT, Entry)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		_, told := s.changed.Load(ref)
		assert.True(c, told)
		check(c, s.Lookup(ref))
	}, cluster.Patience, 20*time.Millisecond)
	s.changed.Delete(ref)
}

func TestAnEntryFollowsItsWorkloadAndWhatConstrainsIt(t *testing.T) {
	s := newSite(t).start(Config{})
	web := s.deployment("web", "")
	s.await(web, func(c *assert.CollectT, e Entry) {
		require.True(c, e.Selected)
		assert.Equal(c, unit.Core, e.Workload.Container("app").Requests.CPU)
	})

	s.apply(`{apiVersion: v1, kind: LimitRange, metadata: {namespace: NS, name: caps}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}`)
	s.await(web, func(c *assert.CollectT, e Entry) {
		assert.Equal(c, unit.Gi, e.Constraints.AdmittedContainer(e.Workload.Container("app")).Limits.Memory)
	})

	s.apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: NS, name: scaler},
  spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	s.await(web, func(c *assert.CollectT, e Entry) {
		target := e.Constraints.TargetOn(corev1.ResourceCPU, "app", annotation.RoleApp)
		require.NotNil(c, target)
		assert.EqualValues(c, 80, target.Percent)
	})

	require.NoError(t, s.cluster.Client.AppsV1().Deployments(s.ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.await(web, func(c *assert.CollectT, e Entry) {
		assert.True(c, e.Known)
		assert.False(c, e.Selected)
	})
}

func TestLayersOfPolicyAndTheLastGoodOne(t *testing.T) {
	s := newSite(t).start(Config{})
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: HOME, name: policy}, data: {mem-max: 4Gi, cpu-risk: "0.2", period: 1h}}`)
	s.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS, annotations: {policy.snug.dev/cpu-risk: "0.3", policy.snug.dev/limits: keep}}}`)
	web := s.deployment("web", `annotations: {policy.snug.dev/app.cpu-risk: "0.4", policy.snug.dev/mem-max: 8Gi}`)
	check := func(c *assert.CollectT, e Entry) {
		assert.Equal(c, []any{0.4, 0.3}, []any{e.Policy("app").CPU.Risk, e.Policy("other").CPU.Risk})
		assert.Equal(c, []any{4 * unit.Gi, time.Hour, policy.Keep}, []any{e.Policy("").MemMax, e.Policy("").Period, e.Policy("").Limits})
	}
	s.await(web, check)

	s.deployment("web", `annotations: {policy.snug.dev/app.cpu-risk: "0.1", policy.snug.dev/mem-max: lots}`)
	s.await(web, check)
	assert.Contains(t, s.Lookup(web).Notes[0], "None of it is in force")
	assert.Positive(t, s.invalid.Load())

	recalled := &LastGood{}
	for _, good := range s.lastGood.All() {
		recalled.Recall(good)
	}
	s.start(Config{LastGood: recalled}).await(web, check)
}

func TestAFirstPolicyThatIsRefusedIsRefusedWhole(t *testing.T) {
	s := newSite(t).start(Config{})
	web := s.deployment("web", `annotations: {policy.snug.dev/mode: auto, policy.snug.dev/mem-max: 1GB}`)
	s.await(web, func(c *assert.CollectT, e Entry) {
		assert.Len(c, e.Notes, 1)
		assert.Equal(c, policy.Default(), e.Policy("app"))
	})
}

func TestAnHPAOnAnOwnerScalesTheWorkloadToo(t *testing.T) {
	s := newSite(t).start(Config{})
	web := s.deployment("web", `ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: main, uid: u}]`)
	s.await(web, func(c *assert.CollectT, e Entry) { assert.True(c, e.Exists) })
	s.apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: NS, name: scaler},
  spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: example.com/v1, kind: Shop, name: main}}}`)
	s.await(web, func(c *assert.CollectT, e Entry) { assert.Len(c, e.Constraints.Targets, 1) })
}

func TestAScaledObjectHoldsWhileItsHPAIsGone(t *testing.T) {
	s := newSite(t)
	s.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: scaledobjects.keda.sh}, spec: {
  group: keda.sh, scope: Namespaced, names: {kind: ScaledObject, plural: scaledobjects},
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	_, err := s.cluster.Kubectl(t.Context(), "", "wait", "--for=condition=Established", "--timeout=3m", "crd/scaledobjects.keda.sh")
	require.NoError(t, err)
	web := s.start(Config{}).deployment("web", "")
	s.apply(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {namespace: NS, name: web},
  spec: {scaleTargetRef: {name: web}, triggers: [{type: cpu, metricType: Utilization, metadata: {value: "30"}}]}}`)
	want := workload.Target{HPA: "keda-hpa-web", ScaledObject: "web", Paused: true, Resource: corev1.ResourceCPU, Percent: 30, MinReplicas: 1, MaxReplicas: 100}
	has := func(c *assert.CollectT, e Entry) { assert.Equal(c, []workload.Target{want}, e.Constraints.Targets) }
	s.await(web, has)

	s.apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: NS, name: keda-hpa-web},
  spec: {maxReplicas: 100, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 30}}}]}}`)
	want.Paused = false
	s.await(web, has)

	require.NoError(t, s.cluster.Client.AutoscalingV2().HorizontalPodAutoscalers(s.ns).Delete(t.Context(), "keda-hpa-web", metav1.DeleteOptions{}))
	want.Paused = true
	s.await(web, has)
}

func TestAVirtualNodeIsNotTheLargest(t *testing.T) {
	s := newSite(t).start(Config{})
	for name, labels := range map[string]map[string]string{"virtual": {"type": "virtual-kubelet"}, "real": nil} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
		node.Status.Allocatable = workload.ListOf(unit.Resources{CPU: unit.Millicores(4000 + 1e7*len(labels))})
		_, err := s.cluster.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	s.await(s.deployment("web", ""), func(c *assert.CollectT, e Entry) {
		require.NotNil(c, s.Node("virtual"))
		assert.EqualValues(c, 4000, e.Constraints.LargestNode.CPU)
	})
}

func TestTheClosestAnalyticsSelects(t *testing.T) {
	s := newSite(t).start(Config{Analytics: true})
	web, db := s.deployment("web", "labels: {tier: front}"), s.deployment("db", "")
	s.await(web, func(c *assert.CollectT, e Entry) { assert.False(c, e.Selected) })
	analytics := func(namespace, name, selector string) {
		s.apply(`{apiVersion: analysis.crane.io/v1alpha1, kind: Analytics, metadata: {namespace: %s, name: %s},
  spec: {type: Resource, resourceSelectors: [{kind: Deployment, %s}], completionStrategy: {completionStrategyType: Periodical}}}`, namespace, name, selector)
	}
	selectedBy := func(ref workload.Ref, name string) {
		s.await(ref, func(c *assert.CollectT, e Entry) {
			require.True(c, e.Selected)
			assert.Equal(c, name, e.Analytics.Name)
		})
	}
	analytics("HOME", "a-all", "")
	analytics("HOME", "b-front", "labelSelector: {matchLabels: {tier: front}}")
	selectedBy(web, "b-front")
	selectedBy(db, "a-all")
	analytics("NS", "z-own", "")
	selectedBy(web, "z-own")
}
