package change

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// A change of requests and targets is two objects and a rollout. So that the HPA never wants fewer pods than before,
// wherever the change is cut short, it goes in three steps:
//
//  1. Each target becomes the AverageValue that it comes to, which no request moves. An annotation says what it was.
//  2. The template changes.
//  3. Once no pod has the old requests, each target becomes a utilisation again.

// ErrRolloutUnfinished says that the third step is still to come.
var ErrRolloutUnfinished = errors.New("its pods do not all have the new requests yet")

// planScaler finds the object to edit for the plan's retargets, or refuses.
func (b *Batch) planScaler(ctx context.Context, c *Change, live workloads.Live) {
	if b.options.WithHPA != NoHPA && slices.Contains(live.Unread, workloads.UnreadHPAs) {
		name := "its HPA"
		if joint := c.Item.Advice.WithHPA; joint != nil {
			name = "HPA " + joint.Targets[0].HPA
		}
		c.refuse("", "%s cannot be read: you may not list HorizontalPodAutoscalers", name)
	}
	names := live.HPAs
	if len(names) > 1 && (b.options.WithHPA != NoHPA || len(c.Plan.Retargets) > 0) {
		c.refuse("", "the HPAs %s all scale it, and work against each other: keep one", strings.Join(names, ", "))
		return
	}
	if len(c.Plan.Retargets) == 0 {
		return
	}
	s, err := b.client.scalerOf(ctx, c.Item.Namespace, c.Plan.Retargets[0].Target.HPA)
	if err != nil {
		c.refuse("", "%s cannot be read: %v", s, err)
		return
	}
	c.Scaler = s
	for _, r := range c.Plan.Retargets {
		if s.goal(r.Target) != goalOf(r.Target) {
			c.refuse("", "%s does not have one %s target of %s, as HPA %s does: it may have just been edited", s, r.Target.Metric(), goalOf(r.Target).text(r.Target), r.Target.HPA)
		}
	}
	if by := workloads.ManagedBy(s.Object); by != "" && by != c.Item.ManagedBy && !b.options.ForSource {
		c.refuse(plan.Managed, "%s manages %s and would revert the change", by, s)
	}
}

// suspended is the annotation for the time of the rollout. It is empty where the targets stay values.
func (c *Change) suspended() string {
	percents := map[string]int32{}
	for _, r := range c.Plan.Retargets {
		if c.options.Undo {
			percents[r.Target.Metric()] = r.Utilization
		} else if r.Utilization > 0 {
			percents[r.Target.Metric()] = cmp.Or(r.Target.Percent, r.Target.Suspended)
		}
	}
	if len(percents) == 0 {
		return ""
	}
	text, _ := json.Marshal(percents) // strings and numbers always encode
	return string(text)
}

// writeBoth takes the first two steps, and takes the first back if the second fails.
func (c *Client) writeBoth(ctx context.Context, change *Change, dryRun []string) error {
	s := change.Scaler
	bridge := s.operations(s.list(change.Plan.Retargets, valueGoal), change.suspended())
	if err := c.patch(ctx, s.Ref, bridge, []string{metav1.DryRunAll}); err != nil {
		return fmt.Errorf("%s cannot be patched: %w", s, err)
	}
	if err := c.writeWorkload(ctx, change, []string{metav1.DryRunAll}); err != nil || dryRun != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*writeTimeout)
	defer cancel()
	if err := c.patch(ctx, s.Ref, bridge, nil); err != nil {
		return fmt.Errorf("%s cannot be patched: %w", s, err)
	}
	err := c.awaitKEDA(ctx, change)
	if err == nil {
		err = c.writeWorkload(ctx, change, nil)
	}
	if err == nil || errors.Is(err, ErrUnknownOutcome) {
		return err
	}
	restoreErr := c.editScaler(ctx, change, func(now *Scaler) ([]any, string) {
		return now.list(change.Plan.Retargets, func(r plan.Retarget) goal { return goalOf(r.Target) }), s.Object.GetAnnotations()[workload.SuspendedKey]
	})
	if restoreErr != nil {
		return fmt.Errorf("%v; %s keeps an AverageValue target that scales alike, since it could not be put back: %v", err, s, restoreErr)
	}
	return err
}

// awaitKEDA gives KEDA time to pass the first step on to its HPA. Without that, only a smaller request is safe.
func (c *Client) awaitKEDA(ctx context.Context, change *Change) error {
	if !change.Scaler.isKEDA() {
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		hpa, err := c.Typed.AutoscalingV2().HorizontalPodAutoscalers(change.Item.Namespace).Get(ctx, change.Plan.Retargets[0].Target.HPA, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		_, targets := workload.TargetsOf(hpa)
		return !slices.ContainsFunc(change.Plan.Retargets, func(r plan.Retarget) bool { return slices.Contains(targets, r.Target) && r.Target.Percent > 0 }), nil
	})
	before, after := change.Plan.Before.Requests, change.Plan.After.Requests
	if err != nil && slices.ContainsFunc(change.Plan.Retargets, func(r plan.Retarget) bool { return r.Target.Of(after) > r.Target.Of(before) }) {
		return fmt.Errorf("KEDA has not passed the change of %s on to its HPA: %v", change.Scaler, err)
	}
	return nil
}

// editScaler goes on from the first step, unless someone has edited those targets since.
func (c *Client) editScaler(ctx context.Context, change *Change, edit func(*Scaler) (list []any, suspended string)) (err error) {
	now := &Scaler{Ref: change.Scaler.Ref}
	if now.Object, err = c.Object(ctx, now.Ref); err != nil {
		return err
	}
	for _, r := range change.Plan.Retargets {
		if now.goal(r.Target) != valueGoal(r) {
			return fmt.Errorf("someone has edited its %s target meanwhile, and that is left as it is", r.Target.Metric())
		}
	}
	return c.patch(ctx, now.Ref, now.operations(edit(now)), nil)
}

// NeedsFinish says that Commit leaves a step for Finish.
func (c *Change) NeedsFinish() bool { return c.Scaler != nil && c.suspended() != "" }

// Finish waits for the rollout of a committed change, for as long as ctx allows, and takes the third step.
func (c *Client) Finish(ctx context.Context, change *Change) error {
	if !change.NeedsFinish() {
		return nil
	}
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) { return c.rolledOut(ctx, change) })
	if ctx.Err() != nil {
		err = ErrRolloutUnfinished
	}
	if err != nil {
		return fmt.Errorf("%w. Meanwhile %s has an AverageValue target, which scales alike, and the same command finishes the change", err, change.Scaler)
	}
	if err := c.editScaler(ctx, change, func(now *Scaler) ([]any, string) { return now.list(change.Plan.Retargets, finalGoal), "" }); err != nil {
		return fmt.Errorf("%s: %w", change.Scaler, err)
	}
	return nil
}

// rolledOut goes by what the HPA does: the requests in the specs of the pods that the workload selects.
func (c *Client) rolledOut(ctx context.Context, change *Change) (bool, error) {
	fields, _, _ := unstructured.NestedMap(change.Object.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector); err != nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return false, errors.New("its pods cannot be found, since it has no label selector")
	}
	done := true
	_, podLevel := change.Plan.Pod()
	err := kube.Each(ctx, c.Typed.CoreV1().Pods(change.Item.Namespace).List, metav1.FormatLabelSelector(&selector), func(pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			return nil
		}
		running := workload.FromPod(pod)
		for _, r := range change.Plan.Retargets {
			t := r.Target
			done = done && (t.Of(podLevel.Requests) == 0 || t.Of(podLevel.Requests) == t.Of(running.Pod.Requests))
			for _, planned := range change.Plan.Containers {
				if has := running.Container(planned.Name); has != nil && t.Covers(planned.Name, planned.Role) && (!planned.Injected || planned.Changed()) {
					done = done && t.Of(has.Requests) == t.Of(planned.After.Requests)
				}
			}
		}
		return nil
	})
	return done, err
}

// ScalerPatch is the Scaler's part of the change as YAML, or nil. A list of metrics or triggers is only ever replaced whole.
func (c *Change) ScalerPatch(withNamespace bool) ([]byte, error) {
	if c.Scaler == nil {
		return nil, nil
	}
	patch := header(c.Scaler.Object, withNamespace)
	patch["spec"] = map[string]any{c.Scaler.listPath()[1]: c.Scaler.list(c.Plan.Retargets, finalGoal)}
	return yaml.Marshal(patch)
}
