package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// A scope is how much of its advice a pod gets. Each is tried when the one before is refused.
type scope int

const (
	withBoost scope = iota
	advised
	memoryRaisesOnly
	noRaises
	scopes
)

// recordRoom is what a pod's annotations must have left for the webhook's.
const recordRoom = 32 << 10

// size returns the pod as it should be, or nil to leave it. An error says why it does not get all of its advice.
func (w *Webhook) size(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	if pod.Namespace == metav1.NamespaceSystem || pod.Labels["app.kubernetes.io/name"] == "snug" {
		return nil, nil
	}
	if err := w.Ready(); err != nil {
		return nil, err
	}
	ref, err := owner.Walk(ctx, owner.Of(pod), w.owners.parentOf)
	if errors.Is(err, owner.ErrNoWorkload) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	e := w.catalog.Lookup(ref)
	// A custom kind is listed only once it has been asked for, and that takes a moment.
	if !e.Known && wait.PollUntilContextCancel(ctx, 20*time.Millisecond, false, func(context.Context) (bool, error) {
		e = w.catalog.Lookup(ref)
		return e.Known, nil
	}) != nil {
		return nil, fmt.Errorf("the kind %s is not listed yet", ref.Kind)
	}
	switch {
	case len(e.Notes) > 0: // only the aggregator is sure to know the last good policy
		return nil, errors.New(e.Notes[0])
	case !e.Resizes():
		return nil, nil
	case annotationsSize(pod) > validation.TotalAnnotationSizeLimitB-recordRoom:
		return nil, errors.New("its annotations have no room for its original size")
	}
	original := asItCame(pod)
	var first error
	for within := range scopes {
		sized, err := w.plan(e, original, within)
		if err == nil {
			return sized, first
		}
		if within > withBoost {
			first = cmp.Or(first, err)
		}
	}
	return original, first
}

func annotationsSize(pod *corev1.Pod) (size int) {
	for key, value := range pod.Annotations {
		size += len(key) + len(value)
	}
	return size
}

// asItCame takes back what an earlier call did, unless another webhook has changed the container since.
func asItCame(pod *corev1.Pod) *corev1.Pod {
	original := pod.DeepCopy()
	sized := target.SizedIn(pod)
	for c := range workload.ContainersOf(&original.Spec) {
		if was, found := sized[c.Name]; found && was.Set == workload.RequirementsOf(c.Resources) {
			c.Resources.Requests, c.Resources.Limits = withAmounts(c.Resources.Requests, was.Requests), withAmounts(c.Resources.Limits, was.Limits)
		}
	}
	delete(original.Annotations, target.SizedKey)
	return original
}

// withAmounts is a list with the CPU and memory of another.
func withAmounts(list, amounts corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, list)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if amount, set := amounts[name]; set {
			merged[name] = amount
		} else {
			delete(merged, name)
		}
	}
	return merged
}

func (w *Webhook) plan(e catalog.Entry, pod *corev1.Pod, within scope) (*corev1.Pod, error) {
	came, published, pool := workload.FromPod(pod), w.adviceFor(e), w.catalog.Pool(e.Workload.Ref, nodeOf(pod))
	specs, boosted := slices.Collect(workload.ContainersOf(&pod.Spec)), map[string]bool{}
	var advice annotation.Recommendation
	for i := range came.Containers {
		c := &came.Containers[i]
		s := target.Situation{Policy: e.Policy(c.Name), Now: c.Requirements, Template: c.Requirements, Advice: recommend.InPool(published, pool, c.Name), MayLower: true}
		if s.Advice == nil {
			continue
		}
		s.Leak = s.Advice.SuspectedLeak
		t := target.Of(s)
		if boosted[c.Name] = within == withBoost && w.mayBoost(e, came, specs[i], s); boosted[c.Name] {
			t.Requests.CPU = s.Advice.StartupCPU
			t.Limits.CPU = min(t.Limits.CPU, 1) * max(t.Limits.CPU, t.Requests.CPU, c.Limits.CPU)
		}
		if within >= memoryRaisesOnly {
			t.Requests.CPU, t.Limits.CPU = min(t.Requests.CPU, c.Requests.CPU), min(t.Limits.CPU, c.Limits.CPU)
		}
		if within == noRaises {
			t.Requests, t.Limits = workload.Lesser(t.Requests, c.Requests), workload.Lesser(t.Limits, c.Limits)
		}
		a := t.Advice(c)
		a.HeapSize, a.LastOOM = s.Advice.HeapSize, s.Advice.LastOOM
		advice.Containers = append(advice.Containers, a)
	}
	planned, err := plan.Make(came, advice, e.Constraints, plan.Options{})
	if err == nil && workload.Lowers(planned.After, planned.Before) {
		err = w.checkRoom(e, pod, came, advice)
	}
	if err != nil {
		return nil, err
	}
	return record(pod, planned, boosted), nil
}

// checkRoom is for a pod that grows. Quotas are counted a moment late, so they must have room for all of the workload's
// replicas, which may be arriving together.
func (w *Webhook) checkRoom(e catalog.Entry, pod *corev1.Pod, came *workload.Workload, advice annotation.Recommendation) error {
	quotas, all := w.quotas.get(pod.Namespace), *came
	if len(quotas) > 0 && len(pod.Spec.Overhead) > 0 {
		return errors.New("a pod with overhead is not raised under a ResourceQuota")
	}
	all.Replicas = max(e.Workload.Replicas, 1)
	_, err := plan.Make(&all, advice, e.Constraints, plan.Options{Cluster: &plan.Cluster{Spec: &pod.Spec, Quotas: quotas, Nodes: w.nodes.get(struct{}{})}})
	return err
}

// mayBoost says that the CPU for a start can be taken back in place, and will move no HPA.
func (w *Webhook) mayBoost(e catalog.Entry, pod *workload.Workload, c *corev1.Container, s target.Situation) bool {
	wholeCPUs := s.Now.Requests.CPU > 0 && s.Now.Requests.CPU == s.Now.Limits.CPU && s.Now.Requests.CPU%unit.Core == 0 // the CPU manager may pin those
	return w.config.Boost && s.Advice.StartupCPU > 0 && !s.Advice.Provisional && s.Policy.Mode == policy.Auto && s.Policy.StartupBoost && !s.Policy.Ignore &&
		!wholeCPUs && pod.Pod == workload.Requirements{} && !target.Restarts(c, corev1.ResourceCPU) &&
		e.Constraints.TargetOn(corev1.ResourceCPU, c.Name, s.Advice.Role) == nil
}

// record returns the planned pod, with its original size in an annotation.
func record(pod *corev1.Pod, planned plan.Plan, boosted map[string]bool) *corev1.Pod {
	sized, next := map[string]target.Sized{}, pod.DeepCopy()
	planned.WriteInto(&next.Spec)
	for i, c := range slices.Collect(workload.ContainersOf(&pod.Spec)) {
		if p := planned.Containers[i]; p.Changed() || boosted[c.Name] {
			came := corev1.ResourceRequirements{Requests: withAmounts(nil, c.Resources.Requests), Limits: withAmounts(nil, c.Resources.Limits)}
			sized[c.Name] = target.Sized{ResourceRequirements: came, Set: p.After, Boosted: boosted[c.Name]}
		}
	}
	if len(sized) > 0 {
		text, _ := json.Marshal(sized) // quantities always encode
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, target.SizedKey, string(text))
	}
	return next
}

// nodeOf is the node that the DaemonSet controller has made a pod for, or "".
func nodeOf(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
					return field.Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}
