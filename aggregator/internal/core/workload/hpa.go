package workload

import (
	"math"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Target is an HPA's goal for CPU or memory.
type Target struct {
	HPA string
	// ScaledObject names the object from which KEDA makes the HPA. Paused says that there is no HPA now, but will be again.
	ScaledObject string
	Paused       bool
	Resource     corev1.ResourceName
	// Container is empty where the target covers the whole pod.
	Container string
	// Percent is usage ÷ request. It is zero for an AverageValue target, whose Value is in millicores or bytes a pod.
	Percent int32
	Value   int64
	// Suspended is the Percent that snug has replaced with Value while pods of two sizes run together, or zero.
	// SuspendedOf is the request that it is a share of, where that is known.
	Suspended   int32
	SuspendedOf int64
	// Tolerance is how far above the target usage must be for the HPA to add pods, where the HPA says.
	Tolerance                float64
	MinReplicas, MaxReplicas int32
}

const (
	defaultTolerance = 0.1
	// scaleMargin keeps a throttled pod's usage clear of the tolerance.
	scaleMargin = 1.05
	// mostRounding is the share of a scale point that may be lost to a whole percentage.
	mostRounding = 0.05
)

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
// It is zero where no whole percentage comes near, so that the target has to be an AverageValue.
func Utilization(scalePoint, requested int64) int32 {
	percent := min(100*scalePoint/max(requested, 1), math.MaxInt32)
	if float64(Scale(requested, percent, 100)) < (1-mostRounding)*float64(scalePoint) {
		return 0
	}
	return int32(percent)
}

// UtilizationOf is the percentage that stands for the target once its request has gone from one amount to another.
func (t Target) UtilizationOf(was, will int64) int32 {
	switch {
	case t.Percent > 0 && was == will:
		return t.Percent
	case t.Suspended > 0 && t.SuspendedOf == will:
		return t.Suspended
	}
	return Utilization(t.ScalePoint(was), will)
}

// TopLoad is the most that all the pods can use while the HPA keeps each at a scale point.
func (t Target) TopLoad(scalePoint int64) int64 { return Scale(scalePoint, int64(t.MaxReplicas), 1) }

// Scaler names the object that holds the target, for people.
func (t Target) Scaler() string {
	if t.ScaledObject != "" {
		return "ScaledObject " + t.ScaledObject
	}
	return "HPA " + t.HPA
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
