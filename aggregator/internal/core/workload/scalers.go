package workload

import (
	"encoding/json"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// These annotations are on an HPA or a ScaledObject only while its targets are suspended.
const (
	// SuspendedKey has a Suspension's Percents, as JSON.
	SuspendedKey = "snug.dev/utilization"
	// ChangeKey has the rest of it. On a workload, it has the ID of the change that is about to write the template.
	ChangeKey = "snug.dev/change"
)

// Suspension says which percentages snug has replaced with an AverageValue. Its maps are by each Target's Metric.
type Suspension struct {
	// ID tells the change that did so from any other.
	ID       string           `json:"id"`
	Percents map[string]int32 `json:"-"`
	// Requests are what the percentages are shares of, in millicores or bytes.
	Requests map[string]int64 `json:"requests"`
}

// SuspensionIn reads an HPA's or a ScaledObject's annotations. Most have none.
func SuspensionIn(annotations map[string]string) (s Suspension) {
	_ = json.Unmarshal([]byte(annotations[ChangeKey]), &s)
	_ = json.Unmarshal([]byte(annotations[SuspendedKey]), &s.Percents)
	return s
}

// SuspensionAnnotations say which of the targets are suspended. Their values are empty if none is.
func SuspensionAnnotations(id string, targets []Target) map[string]string {
	s := Suspension{ID: id, Percents: map[string]int32{}, Requests: map[string]int64{}}
	for _, t := range targets {
		if t.Suspended > 0 {
			s.Percents[t.Metric()], s.Requests[t.Metric()] = t.Suspended, t.SuspendedOf
		}
	}
	if len(s.Percents) == 0 {
		return map[string]string{SuspendedKey: "", ChangeKey: ""}
	}
	percents, _ := json.Marshal(s.Percents) // strings and numbers always encode
	rest, _ := json.Marshal(s)
	return map[string]string{SuspendedKey: string(percents), ChangeKey: string(rest)}
}

// TargetsOf returns the object that an HPA scales, and its targets for CPU and memory.
func TargetsOf(hpa *autoscalingv2.HorizontalPodAutoscaler) (scaled Ref, targets []Target) {
	ref := hpa.Spec.ScaleTargetRef
	common := Target{HPA: hpa.Name, MinReplicas: ptr.Deref(hpa.Spec.MinReplicas, 1), MaxReplicas: hpa.Spec.MaxReplicas}
	for _, owner := range hpa.OwnerReferences {
		if RefTo(owner.APIVersion, owner.Kind, "", "").GroupKind() == ScaledObjectKind {
			common.ScaledObject = owner.Name
		}
	}
	if b := hpa.Spec.Behavior; b != nil && b.ScaleUp != nil && b.ScaleUp.Tolerance != nil {
		common.Tolerance = b.ScaleUp.Tolerance.AsApproximateFloat64()
	}
	suspension := SuspensionIn(hpa.Annotations)
	add := func(resource corev1.ResourceName, container string, goal autoscalingv2.MetricTarget) {
		t := common
		t.Resource, t.Container = resource, container
		switch { // as in the controller, a value wins over a utilisation, whatever the type says
		case resource != corev1.ResourceCPU && resource != corev1.ResourceMemory:
			return
		case goal.AverageValue == nil:
			t.Percent = ptr.Deref(goal.AverageUtilization, 0)
		case resource == corev1.ResourceCPU:
			t.Value = goal.AverageValue.MilliValue()
		default:
			t.Value = goal.AverageValue.Value()
		}
		if t.Value > 0 {
			t.Suspended, t.SuspendedOf = suspension.Percents[t.Metric()], suspension.Requests[t.Metric()]
		}
		targets = append(targets, t)
	}
	if len(hpa.Spec.Metrics) == 0 {
		add(corev1.ResourceCPU, "", autoscalingv2.MetricTarget{AverageUtilization: new(int32(80))})
	}
	for _, metric := range hpa.Spec.Metrics {
		if m := metric.Resource; m != nil {
			add(m.Name, "", m.Target)
		}
		if m := metric.ContainerResource; m != nil {
			add(m.Name, m.Container, m.Target)
		}
	}
	return RefTo(ref.APIVersion, ref.Kind, hpa.Namespace, ref.Name), targets
}

// Scalers are the targets of one namespace's HPAs and ScaledObjects, by the object that each names.
type Scalers map[Ref][]Target

// Of returns the targets that scale a workload's pods: those of an HPA on it, or on an object above it that hands its
// replicas down. ownersOf is asked only where some HPA scales a custom object.
func (s Scalers) Of(w *Workload, ownersOf func(Ref) []Ref) []Target {
	const mostLevels = 3
	targets, custom := s[w.Ref], false
	if len(w.Owners) > 0 {
		for scaled := range s {
			custom = custom || !scaled.IsBuiltIn()
		}
	}
	for level, owners := 0, w.Owners; custom && level < mostLevels && len(targets) == 0; level++ {
		var above []Ref
		for _, owner := range owners {
			if targets = slices.Concat(targets, s[owner]); len(targets) == 0 && !owner.IsBuiltIn() && owner.Group != "" {
				above = append(above, ownersOf(owner)...)
			}
		}
		owners = above
	}
	return withoutRepeats(targets)
}

// withoutRepeats gives one target where a ScaledObject and its HPA both have it. KEDA may be behind, so a request is
// held if either says so.
func withoutRepeats(all []Target) (targets []Target) {
	if !slices.ContainsFunc(all, func(t Target) bool { return t.Paused }) {
		return all
	}
	madeFrom := func(hpa, source Target) bool {
		return !hpa.Paused && source.Paused && (hpa.ScaledObject == source.ScaledObject || hpa.HPA == source.HPA) && hpa.Metric() == source.Metric()
	}
	for _, t := range all {
		at := slices.IndexFunc(all, func(source Target) bool { return madeFrom(t, source) })
		if at >= 0 && (all[at].OfRequest() || t.Percent == 0) {
			source := all[at]
			t.ScaledObject, t.Percent, t.Value, t.Suspended, t.SuspendedOf = source.ScaledObject, source.Percent, source.Value, source.Suspended, source.SuspendedOf
		}
		if at >= 0 {
			t.MinReplicas = all[at].MinReplicas
		}
		if !slices.ContainsFunc(all, func(hpa Target) bool { return madeFrom(hpa, t) }) {
			targets = append(targets, t)
		}
	}
	return targets
}
