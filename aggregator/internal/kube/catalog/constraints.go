package catalog

import (
	"cmp"
	"maps"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

// scaler is an HPA or a ScaledObject.
type scaler struct {
	scales  workload.Ref
	targets []workload.Target
}

func (c *Catalog) followConstraints() {
	core := c.clients.Typed.CoreV1()
	c.nodes = informer.New("nodes", informer.From(core.Nodes()), reduceNode, c.nodeChanged)
	scaledObjects := informer.Optional(informer.From(c.clients.Dynamic.Resource(workload.ScaledObjectResource)), func(error) {})
	c.sources = append(c.sources, c.nodes,
		informer.New("limitranges", informer.From(core.LimitRanges("")), func(r *corev1.LimitRange) *corev1.LimitRange {
			return &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}, Spec: r.Spec}
		}, c.limitRangeChanged),
		informer.New("horizontalpodautoscalers", informer.From(c.clients.Typed.AutoscalingV2().HorizontalPodAutoscalers("")),
			func(hpa *autoscalingv2.HorizontalPodAutoscaler) *scaler {
				scales, targets := workload.TargetsOf(hpa)
				return &scaler{scales, targets}
			}, func(name informer.Name, before, after *scaler) { c.scalerChanged(name, name.Name, before, after) }),
		informer.New(workload.ScaledObjectResource.Resource, scaledObjects, func(object *unstructured.Unstructured) *scaler {
			scales, targets := workload.TargetsOfScaledObject(object)
			return &scaler{scales, targets}
		}, func(name informer.Name, before, after *scaler) {
			c.scalerChanged(name, pausedPrefix+name.Name, before, after)
		}))
}

func (c *Catalog) constraintsOf(w *workload.Workload) workload.Constraints {
	c.mu.RLock()
	constraints, scalers := workload.Constraints{LimitRanges: c.limitRanges[w.Namespace], LargestNode: c.largestNode}, c.scalers[w.Namespace]
	constraints.VPAs = c.vpas.Of(w)
	c.mu.RUnlock()
	constraints.Targets = scalers.Of(w, func(owner workload.Ref) []workload.Ref {
		found, _, _ := c.find(owner)
		return found.workload.Owners
	})
	return constraints
}

func (c *Catalog) limitRangeChanged(name informer.Name, before, after *corev1.LimitRange) {
	if equality.Semantic.DeepEqual(before, after) {
		return
	}
	var now []*corev1.LimitRange
	if after != nil {
		now = append(now, after)
	}
	c.mu.Lock()
	replace(c.limitRanges, name.Namespace, name.Name, now, func(r *corev1.LimitRange) string { return r.Name })
	c.mu.Unlock()
	c.changedIn(name.Namespace)
}

// pausedPrefix keeps a ScaledObject apart from an HPA of the same name.
const pausedPrefix = "ScaledObject/"

// scalerKey names the object that a target was read from.
func scalerKey(t workload.Target) string {
	if t.Paused {
		return pausedPrefix + t.ScaledObject
	}
	return t.HPA
}

func (c *Catalog) scalerChanged(name informer.Name, key string, before, after *scaler) {
	if before != nil && after != nil && before.scales == after.scales && slices.Equal(before.targets, after.targets) {
		return
	}
	c.mu.Lock()
	scalers := workload.Scalers{} // a new one, since readers keep the old
	maps.Copy(scalers, c.scalers[name.Namespace])
	if before != nil {
		replace(scalers, before.scales, key, nil, scalerKey)
	}
	if after != nil {
		replace(scalers, after.scales, key, after.targets, scalerKey)
	}
	if c.scalers[name.Namespace] = scalers; len(scalers) == 0 {
		delete(c.scalers, name.Namespace)
	}
	c.mu.Unlock()
	for _, s := range []*scaler{before, after} {
		if s != nil && s.scales.IsBuiltIn() {
			c.changed(s.scales)
		} else if s != nil { // it may own workloads
			c.changedIn(name.Namespace)
		}
	}
}

// replace swaps the values of one name in a list of an index. It makes a new list, since readers keep the old one.
func replace[K comparable, V any](index map[K][]V, key K, name string, values []V, nameOf func(V) string) {
	list := slices.DeleteFunc(slices.Clone(index[key]), func(v V) bool { return nameOf(v) == name })
	list = append(list, values...)
	slices.SortStableFunc(list, func(a, b V) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	if index[key] = list; len(list) == 0 {
		delete(index, key)
	}
}
