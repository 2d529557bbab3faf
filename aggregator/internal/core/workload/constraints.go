package workload

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// Constraints are the other objects that bear on a workload's resources.
type Constraints struct {
	// LimitRanges are those of the workload's namespace, in the order of their names.
	LimitRanges []*corev1.LimitRange
	// Targets are the utilisation targets of the HPAs that scale the workload.
	Targets []Target
	// VPAs names the VerticalPodAutoscalers that size the workload's pods.
	VPAs []string
	// LargestNode is the most of each resource that any node can allocate. Zero means unknown.
	LargestNode unit.Resources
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
	d.Requests = Or(d.Requests, d.Limits)
	for _, limitRange := range c.LimitRanges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer {
				continue
			}
			filled := Requirements{
				Requests: Or(d.Requests, ResourcesOf(item.DefaultRequest)),
				Limits:   Or(d.Limits, ResourcesOf(item.Default)),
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
