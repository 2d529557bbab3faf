package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/annotation"
)

// This file is the third step of a change with an HPA: see hpa.go.

var (
	// ErrRolloutUnfinished says that the third step is still to come.
	ErrRolloutUnfinished = errors.New("its pods do not all have the new requests yet")

	errNoSelector = errors.New("its pods cannot be found, since it has no label selector")
)

// NeedsFinish says that Commit leaves a step for Finish.
func (c *Change) NeedsFinish() bool {
	return c.Scaler != nil && slices.ContainsFunc(c.Plan.Retargets, func(r plan.Retarget) bool { return r.Utilization > 0 })
}

// Finish waits for the rollout of a committed change, for as long as ctx allows, and takes the third step. It outlasts
// failures of the API server, and later changes that leave these requests and targets alone.
func (c *Client) Finish(ctx context.Context, change *Change) error {
	if !change.NeedsFinish() {
		return nil
	}
	return c.finish(ctx, change)
}

func (c *Client) finish(ctx context.Context, change *Change) error {
	var last error
	err := wait.PollUntilContextCancel(ctx, c.poll, true, func(ctx context.Context) (bool, error) {
		err := c.tryFinish(ctx, change)
		if err == nil || !isTransient(err) {
			return true, err
		}
		if ctx.Err() == nil {
			last = err
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		err = cmp.Or(last, ErrRolloutUnfinished)
	}
	switch {
	case errors.Is(err, ErrOvertaken):
		return err
	case err != nil:
		return fmt.Errorf("%w. Meanwhile %s has an AverageValue target, which scales alike, and the same command finishes the change", err, change.Scaler)
	case change.options.Undo:
		change.note(c.giveBack(ctx, change.Scaler.Ref, change.undone.ScalerOwners))
	}
	return nil
}

// tryFinish returns nil once the scaler has its final targets, whoever has written them.
func (c *Client) tryFinish(ctx context.Context, change *Change) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	s, err := c.scaler(ctx, change.Scaler.Ref)
	if err != nil {
		return err
	}
	object, err := c.Object(ctx, change.Item.Ref)
	if err != nil {
		return err
	}
	if !change.sameRequests(object, change.written) {
		return fmt.Errorf("%w: the requests are no longer those that it wrote, so it leaves %s as it is", ErrOvertaken, s)
	}
	pending := false
	for _, r := range change.Plan.Retargets {
		if t := s.target(r.Target.Metric()); t.Suspended > 0 && t.Value == r.ScalePoint {
			pending = true
		} else if !s.has(r.Final()) {
			return fmt.Errorf("%w: someone has edited the %s target of %s, and that is left as it is", ErrOvertaken, r.Target.Metric(), s)
		}
	}
	if !pending {
		return nil
	}
	if change.NeedsFinish() {
		if err := c.checkPods(ctx, change); err != nil {
			return err
		}
	}
	if claimOf(object) != "" {
		if err := c.dropClaim(ctx, change.Item.Ref, object); err != nil {
			return err
		}
	}
	return c.setTargets(ctx, s, s.changeID(), change.targets(plan.Retarget.Final))
}

// sameRequests says that two versions of the workload give their pods the same of what the retargets are shares of.
func (c *Change) sameRequests(a, b *unstructured.Unstructured) bool {
	requests := func(object *unstructured.Unstructured) (amounts []int64) {
		w, err := workload.FromObject(object)
		if err != nil {
			return nil
		}
		unchanged, _ := plan.Restore(w, annotation.Recommendation{}, plan.Earlier{}, c.Item.Constraints, plan.Options{})
		for _, t := range c.targets(original) {
			amounts = append(amounts, unchanged.Requested(t))
			for _, container := range c.Plan.Containers {
				if mesh := workload.MeshOf(container.Name); mesh != nil && container.Injected {
					size, _ := mesh.Read(w.MeshAnnotations, workload.Requirements{})
					amounts = append(amounts, t.Of(size.Requests))
				}
			}
		}
		return amounts
	}
	return a.GetUID() == b.GetUID() && slices.Equal(requests(a), requests(b))
}

// checkPods goes by what the HPA does: the requests in the specs of the pods that the workload selects.
func (c *Client) checkPods(ctx context.Context, change *Change) error {
	fields, _, _ := unstructured.NestedMap(change.Object.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector); err != nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return errNoSelector
	}
	return kube.Each(ctx, c.Typed.CoreV1().Pods(change.Item.Namespace).List, metav1.FormatLabelSelector(&selector), func(pod *corev1.Pod) error {
		ended := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		if !ended && !change.hasReached(workload.FromPod(pod)) {
			return ErrRolloutUnfinished
		}
		return nil
	})
}

// hasReached says that a pod has the requests that the change gives it, as far as the retargets count them.
func (c *Change) hasReached(pod *workload.Workload) bool {
	_, podLevel := c.Plan.Pod()
	for _, t := range c.targets(original) {
		if want := t.Of(podLevel.Requests); want > 0 && want != t.Of(pod.Pod.Requests) {
			return false
		}
		for _, planned := range c.Plan.Containers {
			has := pod.Container(planned.Name)
			if has != nil && t.Covers(planned.Name, planned.Role) && (!planned.Injected || planned.Changed()) && t.Of(has.Requests) != t.Of(planned.After.Requests) {
				return false
			}
		}
	}
	return true
}
