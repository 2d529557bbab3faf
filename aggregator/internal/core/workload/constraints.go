package workload

import (
	"cmp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Constraints are the other objects that bear on a workload's resources.
type Constraints struct {
	// LimitRanges are those of the workload's namespace, in the order of their names.
	LimitRanges []*corev1.LimitRange
	// Targets are the utilisation targets of the HPAs that scale the workload.
	Targets []Target
	// LargestNode is the most of each resource that any node can allocate. Zero means unknown.
	LargestNode unit.Resources
}

// Target is an HPA's goal for usage ÷ request.
type Target struct {
	HPA      string
	Resource corev1.ResourceName
	// Container is empty where the target covers the whole pod.
	Container string
	Percent   int32
}

// Covers says whether a container's request counts towards the target.
func (t Target) Covers(container string, role annotation.Role) bool {
	return role != annotation.RoleInit && (t.Container == "" || t.Container == container)
}

// Defaults are the requirements that the API server fills in, and the LimitRange that gives them, if any does.
type Defaults struct {
	Requirements
	LimitRange string
}

// Admitted returns what a container with these written requirements gets in a real pod: a limit stands in for a
// missing request, and then the LimitRanges' defaults fill the gaps.
func (c Constraints) Admitted(written Requirements) Defaults {
	d := Defaults{Requirements: written}
	d.Requests = or(d.Requests, d.Limits)
	for _, limitRange := range c.LimitRanges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer {
				continue
			}
			filled := Requirements{
				Requests: or(d.Requests, ResourcesOf(item.DefaultRequest)),
				Limits:   or(d.Limits, ResourcesOf(item.Default)),
			}
			if filled != d.Requirements {
				d = Defaults{Requirements: filled, LimitRange: limitRange.Name}
			}
		}
	}
	return d
}

// AdmittedContainer is Admitted for a container of a template, where an amount written as 0 stays 0.
func (c Constraints) AdmittedContainer(container *Container) Defaults {
	// A negative amount holds the place of each zero against the defaults.
	written, zero := container.Requirements, container.Zero
	hold(&written.Requests.CPU, zero.CPURequest)
	hold(&written.Limits.CPU, zero.CPULimit)
	hold(&written.Requests.Memory, zero.MemoryRequest)
	hold(&written.Limits.Memory, zero.MemoryLimit)
	d := c.Admitted(written)
	for _, r := range []*unit.Resources{&d.Requests, &d.Limits} {
		r.CPU, r.Memory = max(r.CPU, 0), max(r.Memory, 0)
	}
	return d
}

func hold[T ~int64](amount *T, zero bool) {
	if zero {
		*amount = -1
	}
}

func or(set, fallback unit.Resources) unit.Resources {
	return unit.Resources{CPU: cmp.Or(set.CPU, fallback.CPU), Memory: cmp.Or(set.Memory, fallback.Memory)}
}

// TargetOn returns an HPA's target whose replica count would move with a container's request, or nil.
func (c Constraints) TargetOn(resource corev1.ResourceName, container string, role annotation.Role) *Target {
	for i, t := range c.Targets {
		if t.Resource == resource && t.Covers(container, role) {
			return &c.Targets[i]
		}
	}
	return nil
}

// TargetsOf returns the workload that an HPA scales, and its utilisation targets.
func TargetsOf(hpa *autoscalingv2.HorizontalPodAutoscaler) (Ref, []Target) {
	scaled := hpa.Spec.ScaleTargetRef
	ref := RefTo(scaled.APIVersion, scaled.Kind, hpa.Namespace, scaled.Name)
	if len(hpa.Spec.Metrics) == 0 {
		return ref, []Target{{HPA: hpa.Name, Resource: corev1.ResourceCPU, Percent: 80}}
	}
	var targets []Target
	for _, metric := range hpa.Spec.Metrics {
		if m := metric.Resource; m != nil && m.Target.AverageUtilization != nil {
			targets = append(targets, Target{HPA: hpa.Name, Resource: m.Name, Percent: *m.Target.AverageUtilization})
		}
		if m := metric.ContainerResource; m != nil && m.Target.AverageUtilization != nil {
			targets = append(targets, Target{HPA: hpa.Name, Resource: m.Name, Container: m.Container, Percent: *m.Target.AverageUtilization})
		}
	}
	return ref, targets
}
