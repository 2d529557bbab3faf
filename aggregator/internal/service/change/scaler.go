package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

var scaledObjectKind = schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}

// Scaler is the object that holds a workload's targets: its HPA, or the ScaledObject from which KEDA makes that.
type Scaler struct {
	Ref    workload.Ref
	Object *unstructured.Unstructured
}

func (s *Scaler) String() string {
	if s.isKEDA() {
		return "ScaledObject " + s.Ref.Name
	}
	return "HPA " + s.Ref.Name
}

func (s *Scaler) isKEDA() bool { return s.Ref.GroupKind() == scaledObjectKind }

func (s *Scaler) listPath() []string {
	if s.isKEDA() {
		return []string{"spec", "triggers"}
	}
	return []string{"spec", "metrics"}
}

// scalerOf reads the object behind an HPA.
func (c *Client) scalerOf(ctx context.Context, namespace, hpa string) (s *Scaler, err error) {
	s = &Scaler{Ref: workload.Ref{Group: workloads.HPAKind.Group, Kind: workloads.HPAKind.Kind, Namespace: namespace, Name: hpa}}
	if s.Object, err = c.Object(ctx, s.Ref); err != nil {
		return s, err
	}
	if parent := owner.Of(s.Object); parent.GroupKind() == scaledObjectKind {
		s.Ref = parent
		s.Object, err = c.Object(ctx, parent)
	}
	return s, err
}

// A goal is one target as an object states it: a utilisation, or else a value.
type goal struct {
	percent int32
	value   int64
}

func (g goal) text(t workload.Target) string {
	if g.percent > 0 {
		return fmt.Sprintf("%d%%", g.percent)
	}
	return t.Quantity(g.value).String() + " a pod"
}

func goalOf(t workload.Target) goal { return goal{t.Percent, t.Value} }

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

// goal reads what the object says of a target. It is zero unless exactly one item is for that.
func (s *Scaler) goal(t workload.Target) (g goal) {
	list, _, _ := unstructured.NestedSlice(s.Object.Object, s.listPath()...)
	list = slices.DeleteFunc(list, func(item any) bool { return s.entry(item, t) == nil })
	if len(list) != 1 {
		return g
	}
	entry := s.entry(list[0], t)
	target := copyOf(entry["target"])
	amount, isValue := cmp.Or(target["averageValue"], target["averageUtilization"]), target["averageValue"] != nil
	if metadata := copyOf(entry["metadata"]); s.isKEDA() {
		amount, isValue = metadata["value"], cmp.Or(metadata["type"], entry["metricType"]) == "AverageValue"
	}
	quantity, _ := resource.ParseQuantity(fmt.Sprint(amount)) // one that cannot be read matches nothing
	if isValue {
		return goal{value: t.Of(workload.ResourcesOf(corev1.ResourceList{t.Resource: quantity}))}
	}
	return goal{percent: int32(quantity.Value())}
}

// list is the object's metrics or triggers, with a goal for each retarget and all else as it is.
func (s *Scaler) list(retargets []plan.Retarget, goalFor func(plan.Retarget) goal) []any {
	list, _, _ := unstructured.NestedSlice(s.Object.Object, s.listPath()...)
	for _, r := range retargets {
		g := goalFor(r)
		kind, field, amount := "Utilization", "averageUtilization", any(int64(g.percent))
		if g.percent == 0 {
			kind, field, amount = "AverageValue", "averageValue", r.Target.Quantity(g.value).String()
		}
		for _, item := range list {
			switch entry := s.entry(item, r.Target); {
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

// valueGoal does not depend on requests, so it is safe while pods of two sizes run together. finalGoal follows it.
func valueGoal(r plan.Retarget) goal { return goal{value: r.ScalePoint} }

func finalGoal(r plan.Retarget) goal {
	if r.Utilization == 0 {
		return valueGoal(r)
	}
	return goal{percent: r.Utilization}
}

// operations set the list and the annotation of suspended targets, if the object is still as it was read.
func (s *Scaler) operations(list []any, suspended string) []plan.Operation {
	e := editor{object: s.Object, guarded: true}
	e.expect("metadata", "uid")
	e.swap(e.field(s.listPath()...), list, s.listPath()...)
	if suspended != s.Object.GetAnnotations()[workload.SuspendedKey] {
		e.annotate(map[string]string{workload.SuspendedKey: suspended}, "metadata")
	}
	return e.operations
}
