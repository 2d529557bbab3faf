package resizing

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/capacity"
	"github.com/snug-dev/snug/aggregator/internal/kube/install"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
)

// reader gathers what the aggregator's watches would tell target.Size. It is safe for concurrent use.
type reader struct {
	*workloads.Client
	policies policies
	// nodes are by name. There are none where the user may not list them.
	nodes    map[string]*target.Node
	allNodes []*target.Node
	daemons  []plan.Daemon
	vpas     workload.VPAs
	quotas   map[string][]corev1.ResourceQuota

	namespaces memo[string, policy.Layer]
	neighbors  memo[string, []corev1.Pod]
	templates  memo[workload.Ref, *workload.Workload]
	unread     sync.Map
}

// newReader is for the pods of one namespace, or of all if that is "".
func newReader(ctx context.Context, client *workloads.Client, installed install.Install, namespace string) (*reader, error) {
	r := &reader{Client: client, nodes: map[string]*target.Node{}, quotas: map[string][]corev1.ResourceQuota{}}
	core := client.Typed.CoreV1()
	// The answer is Forbidden for most users even where there is no such kind, and the advice names a VPA that is in the way.
	r.vpas, _ = client.ActiveVPAs(ctx, namespace)
	return r, cmp.Or(
		r.readPolicies(ctx, installed, namespace),
		r.optional(kube.Each(ctx, core.Nodes().List, "", func(node *corev1.Node) error {
			r.nodes[node.Name] = target.NodeOf(node)
			r.allNodes = append(r.allNodes, r.nodes[node.Name])
			return nil
		}), "nodes"),
		r.optional(kube.Each(ctx, client.Typed.AppsV1().DaemonSets("").List, "", func(d *appsv1.DaemonSet) error {
			r.daemons = append(r.daemons, plan.DaemonOf(d))
			return nil
		}), "all DaemonSets"),
		r.optional(kube.Each(ctx, core.ResourceQuotas(namespace).List, "", func(q *corev1.ResourceQuota) error {
			r.quotas[q.Namespace] = append(r.quotas[q.Namespace], *q)
			return nil
		}), "ResourceQuotas"),
	)
}

// optional notes what the user may not read, and takes what does not exist for empty.
func (r *reader) optional(err error, what string) error {
	switch {
	case apierrors.IsForbidden(err):
		r.unread.Store(what, true)
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("read %s: %w", what, err)
	}
	return nil
}

func (r *reader) warnings() []string {
	var unread []string
	for what := range r.unread.Range {
		unread = append(unread, what.(string))
	}
	if slices.Sort(unread); len(unread) == 0 {
		return nil
	}
	return []string{"you may not read " + strings.Join(unread, ", ") + ", so these bound no size here"}
}

// factsOf are those of a workload as a whole.
func (r *reader) factsOf(ctx context.Context, item *workloads.Item) (target.Facts, error) {
	layer, err := r.namespaces.get(item.Namespace, func() (layer policy.Layer, err error) {
		namespace, err := r.Typed.CoreV1().Namespaces().Get(ctx, item.Namespace, metav1.GetOptions{})
		if err == nil {
			layer, _, _ = policy.ParseAnnotations(namespace.Annotations)
		}
		return layer, r.optional(err, "the namespace's policy")
	})
	f := target.Facts{
		Workload: item.Workload, Advice: item.Advice, Policy: r.policies.of(item.Workload, layer), Constraints: item.Constraints,
		Nodes: r.allNodes, Daemons: r.daemons, Quotas: r.quotas[item.Namespace],
		Install: target.Install{InPlace: true, Webhook: true}, Now: time.Now(), Remembered: target.RememberedIn(item.Advice.Resizing),
	}
	if item.RequestsOnly { // the aggregator acts only on its own advice
		f.Advice = annotation.Recommendation{}
	}
	if published := item.Advice.Resizing; published != nil && (published.InPlace || published.Webhook) {
		f.Install = target.Install{InPlace: published.InPlace, Webhook: published.Webhook}
	}
	f.Constraints.VPAs = r.vpas.Of(item.Workload)
	return f, err
}

// addPod adds a running pod's own facts to its workload's.
func (r *reader) addPod(ctx context.Context, f *target.Facts, pod *corev1.Pod) (err error) {
	if f.Pod = pod; pod.Spec.NodeName != "" {
		f.Node = cmp.Or(r.nodes[pod.Spec.NodeName], target.AnyNode())
	}
	if revision := owner.RevisionOf(pod); revision.Name != "" { // it may be of an earlier template
		f.MadeFrom, err = r.templates.get(revision, func() (*workload.Workload, error) {
			template, err := owner.TemplateIn(ctx, r.Typed, revision)
			return template, r.optional(err, revision.Kind+"s")
		})
	}
	return err
}

// size reads the node's other pods only for a raise, as the aggregator does.
func (r *reader) size(ctx context.Context, f *target.Facts) (result target.Result, err error) {
	if result = target.Size(*f); !result.RaisesRequests() || f.Node == nil || f.Node.Name == "" {
		return result, nil
	}
	f.Neighbors, err = r.neighbors.get(f.Node.Name, func() ([]corev1.Pod, error) {
		pods, err := capacity.PodsOn(ctx, r.Typed, f.Node.Name)
		return pods, r.optional(err, "the pods of all namespaces")
	})
	return target.Size(*f), err
}

// eachPod visits those that hold room and are not leaving.
func (r *reader) eachPod(ctx context.Context, namespace string, visit func(*corev1.Pod) error) error {
	return kube.Each(ctx, r.Typed.CoreV1().Pods(namespace).List, "", func(pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil || target.HasEnded(pod) {
			return nil
		}
		return visit(pod)
	})
}

// memo reads the value of each key once.
type memo[K comparable, V any] struct{ reads sync.Map }

func (m *memo[K, V]) get(key K, read func() (V, error)) (V, error) {
	once, _ := m.reads.LoadOrStore(key, sync.OnceValues(read))
	return once.(func() (V, error))()
}
