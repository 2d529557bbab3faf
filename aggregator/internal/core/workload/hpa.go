package workload

import (
	"encoding/json"
	"math"
	"path"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Target is an HPA's goal for CPU or memory.
type Target struct {
	HPA      string
	Resource corev1.ResourceName
	// Container is empty where the target covers the whole pod.
	Container string
	// Percent is usage ÷ request. It is zero for an AverageValue target, whose Value is in millicores or bytes a pod.
	Percent int32
	Value   int64
	// Suspended is the Percent that snug has replaced with Value while pods of two sizes run together, or zero.
	Suspended int32
	// Tolerance is how far above the target usage must be for the HPA to add pods, where the HPA says.
	Tolerance                float64
	MinReplicas, MaxReplicas int32
}

const (
	defaultTolerance = 0.1
	// scaleMargin keeps a throttled pod's usage clear of the tolerance.
	scaleMargin = 1.05
)

// SuspendedKey is the annotation on an HPA that has each Target's Suspended, as JSON, by its Metric.
const SuspendedKey = "snug.dev/utilization"

// Metric names the target within its HPA, as "cpu" or "app/cpu".
func (t Target) Metric() string { return path.Join(t.Container, string(t.Resource)) }

// OfRequest says that the target is a share of the request, or is to be one again.
func (t Target) OfRequest() bool { return t.Percent > 0 || t.Suspended > 0 }

// Of picks the target's resource, in millicores or bytes.
func (t Target) Of(r unit.Resources) int64 {
	if t.Resource == corev1.ResourceCPU {
		return int64(r.CPU)
	}
	return int64(r.Memory)
}

// Amount undoes Of.
func (t Target) Amount(amount int64) unit.Resources {
	if t.Resource == corev1.ResourceCPU {
		return unit.Resources{CPU: unit.Millicores(amount)}
	}
	return unit.Resources{Memory: unit.Bytes(amount)}
}

// Quantity is an amount of the target's resource as a manifest has it.
func (t Target) Quantity(amount int64) *resource.Quantity {
	if t.Resource == corev1.ResourceCPU {
		return unit.Millicores(amount).Quantity()
	}
	return unit.Bytes(amount).Quantity()
}

// Utilization is the target that gives a scale point. It is rounded down, so that the HPA never wants fewer pods.
func Utilization(scalePoint, requested int64) int32 {
	return int32(min(max(100*scalePoint/max(requested, 1), 1), math.MaxInt32))
}

// Covers says whether a container counts towards the target.
func (t Target) Covers(container string, role annotation.Role) bool {
	return role != annotation.RoleInit && (t.Container == "" || t.Container == container)
}

// ScalePoint is the usage of one pod at which the HPA is content, given the requests that it counts.
func (t Target) ScalePoint(requested int64) int64 {
	if t.Percent == 0 {
		return t.Value
	}
	return Scale(requested, int64(t.Percent), 100)
}

// Firing returns the usage above which the HPA adds pods, and the least limit that safely lets a pod get there.
func (t Target) Firing(requested int64) (usage, leastLimit int64) {
	fires := float64(t.ScalePoint(requested)) * (1 + max(t.Tolerance, defaultTolerance))
	return int64(math.Round(fires)), int64(math.Round(fires * scaleMargin))
}

// TargetOn returns an HPA's target whose replica count would move with a container's request, or nil.
func (c Constraints) TargetOn(resource corev1.ResourceName, container string, role annotation.Role) *Target {
	for i, t := range c.Targets {
		if t.OfRequest() && t.Resource == resource && t.Covers(container, role) {
			return &c.Targets[i]
		}
	}
	return nil
}

// Holds says that an HPA's target keeps a request where it is, since moving it would move the number of replicas
// instead. An OOM floor above the request overrides that. The target may be nil.
func Holds[T ~int64](target *Target, request, floor T) bool {
	return target != nil && request > 0 && floor <= request
}

// TargetsOf returns the object that an HPA scales, and its targets for CPU and memory.
func TargetsOf(hpa *autoscalingv2.HorizontalPodAutoscaler) (scaled Ref, targets []Target) {
	ref := hpa.Spec.ScaleTargetRef
	common := Target{HPA: hpa.Name, MinReplicas: ptr.Deref(hpa.Spec.MinReplicas, 1), MaxReplicas: hpa.Spec.MaxReplicas}
	if b := hpa.Spec.Behavior; b != nil && b.ScaleUp != nil && b.ScaleUp.Tolerance != nil {
		common.Tolerance = b.ScaleUp.Tolerance.AsApproximateFloat64()
	}
	var suspended map[string]int32
	_ = json.Unmarshal([]byte(hpa.Annotations[SuspendedKey]), &suspended) // most have none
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
			t.Suspended = suspended[t.Metric()]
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

// Scalers are the HPAs' targets of one namespace, by the object that each HPA names.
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
	return targets
}
