package change

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// Scaler is the object that holds a workload's targets: its HPA, or the ScaledObject from which KEDA makes that.
type Scaler struct {
	Ref    workload.Ref
	Object *unstructured.Unstructured

	targets []workload.Target
}

func (s *Scaler) String() string {
	if s.isKEDA() {
		return "ScaledObject " + s.Ref.Name
	}
	return "HPA " + s.Ref.Name
}

func (s *Scaler) isKEDA() bool { return s.Ref.GroupKind() == workload.ScaledObjectKind }

// listField is the field of the spec that has the targets.
func (s *Scaler) listField() string {
	if s.isKEDA() {
		return "triggers"
	}
	return "metrics"
}

func scalerRef(namespace string, t workload.Target) workload.Ref {
	kind, name := workloads.HPAKind, t.HPA
	if t.ScaledObject != "" {
		kind, name = workload.ScaledObjectKind, t.ScaledObject
	}
	return workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

func (c *Client) scaler(ctx context.Context, ref workload.Ref) (s *Scaler, err error) {
	s = &Scaler{Ref: ref}
	if s.Object, err = c.Object(ctx, ref); err != nil {
		return s, err
	}
	if s.isKEDA() {
		_, s.targets = workload.TargetsOfScaledObject(s.Object)
		return s, nil
	}
	var hpa autoscalingv2.HorizontalPodAutoscaler
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(s.Object.Object, &hpa)
	_, s.targets = workload.TargetsOf(&hpa)
	return s, err
}

// planScaler finds the object to edit for the plan's retargets, or refuses.
func (b *Batch) planScaler(ctx context.Context, c *Change, live workloads.Live) {
	if b.options.WithHPA != NoHPA && slices.Contains(live.Unread, workloads.UnreadHPAs) {
		name := "its HPA"
		if joint := c.Item.Advice.WithHPA; joint != nil {
			name = "HPA " + joint.Targets[0].HPA
		}
		c.refuse("", "%s cannot be read: you may not list HorizontalPodAutoscalers", name)
	}
	if len(live.HPAs) > 1 && (b.options.WithHPA != NoHPA || len(c.Plan.Retargets) > 0) {
		c.refuse("", "the HPAs %s all scale it, and work against each other: keep one", strings.Join(live.HPAs, ", "))
		return
	}
	if len(c.Plan.Retargets) == 0 {
		return
	}
	s, err := b.client.scaler(ctx, scalerRef(c.Item.Namespace, c.Plan.Retargets[0].Target))
	if err != nil {
		c.refuse("", "%s cannot be read: %v", s, err)
		return
	}
	c.Scaler = s
	for _, r := range c.Plan.Retargets {
		if !s.has(r.Target) {
			c.refuse("", "%s does not have one %s target of %s: it may have just been edited", s, r.Target.Metric(), goalText(r.Target))
		}
	}
	if by := workloads.ManagedBy(s.Object); by != "" && by != c.Item.ManagedBy && !b.options.ForSource {
		c.refuse(plan.Managed, "%s manages %s and would revert the change", by, s)
	}
}

func goalText(t workload.Target) string {
	if t.Percent > 0 {
		return fmt.Sprintf("%d%%", t.Percent)
	}
	return t.Quantity(t.Value).String() + " a pod"
}

// target is what the object says of a metric. It is zero unless exactly one item is for that.
func (s *Scaler) target(metric string) workload.Target {
	found := slices.DeleteFunc(slices.Clone(s.targets), func(t workload.Target) bool { return t.Metric() != metric })
	if len(found) != 1 {
		return workload.Target{}
	}
	return found[0]
}

// has says that the object has the percentage or the value of each target.
func (s *Scaler) has(targets ...workload.Target) bool {
	return !slices.ContainsFunc(targets, func(want workload.Target) bool {
		t := s.target(want.Metric())
		return t.Percent != want.Percent || t.Value != want.Value
	})
}

// changeID is that of the change which last suspended a target, if any still is.
func (s *Scaler) changeID() string { return workload.SuspensionIn(s.Object.GetAnnotations()).ID }

// entry is the part of a list's item that holds a target's goal, or nil if the item is another's.
func (s *Scaler) entry(item any, t workload.Target) map[string]any {
	fields, _ := item.(map[string]any)
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(fields, path...)
		return value
	}
	if s.isKEDA() {
		if text("type") != string(t.Resource) || text("metadata", "containerName") != t.Container {
			return nil
		}
		return fields
	}
	for _, source := range []string{"resource", "containerResource"} {
		if text(source, "name") == string(t.Resource) && text(source, "container") == t.Container {
			return fields[source].(map[string]any)
		}
	}
	return nil
}

// list is the object's metrics or triggers, with these targets and all else as it is.
func (s *Scaler) list(targets []workload.Target) []any {
	list, _, _ := unstructured.NestedSlice(s.Object.Object, "spec", s.listField())
	for _, t := range targets {
		kind, field, amount := "Utilization", "averageUtilization", any(int64(t.Percent))
		if t.Percent == 0 {
			kind, field, amount = "AverageValue", "averageValue", t.Quantity(t.Value).String()
		}
		for _, item := range list {
			switch entry := s.entry(item, t); {
			case entry == nil:
			case s.isKEDA():
				metadata := copyOf(entry["metadata"])
				delete(metadata, "type") // the older place for metricType
				metadata["value"] = fmt.Sprint(amount)
				entry["metadata"], entry["metricType"] = metadata, kind
			default:
				entry["target"] = map[string]any{"type": kind, field: amount}
			}
		}
	}
	return list
}

// operations set targets in the name of a change.
func (s *Scaler) operations(id string, targets []workload.Target) []plan.Operation {
	all := slices.DeleteFunc(slices.Clone(s.targets), func(t workload.Target) bool {
		return slices.ContainsFunc(targets, func(set workload.Target) bool { return set.Metric() == t.Metric() })
	})
	annotations := map[string]string{}
	maps.Copy(annotations, s.Object.GetAnnotations())
	for key, value := range workload.SuspensionAnnotations(id, append(all, targets...)) {
		if annotations[key] = value; value == "" {
			delete(annotations, key)
		}
	}
	return []plan.Operation{
		{Op: "add", Path: plan.Pointer("spec", s.listField()), Value: s.list(targets)},
		{Op: "add", Path: plan.Pointer("metadata", "annotations"), Value: annotations},
	}
}

// setTargets fails with a conflict if anything has written the object since it was read.
func (c *Client) setTargets(ctx context.Context, s *Scaler, id string, targets []workload.Target) error {
	return c.patch(ctx, s.Ref, ifUnchanged(s.Object, s.operations(id, targets)...))
}
