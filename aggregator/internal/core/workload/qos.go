package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// Fixed says that both requests equal their limits, as a Guaranteed pod needs of all its containers.
func (r Requirements) Fixed() bool {
	return r.Requests == r.Limits && r.Limits.CPU > 0 && r.Limits.Memory > 0
}

// QoS is the class of a pod, from what is admitted. Pod-level resources, where there are any, decide it alone.
func QoS(podLevel Requirements, containers []Requirements) corev1.PodQOSClass {
	if podLevel != (Requirements{}) {
		containers = []Requirements{podLevel}
	}
	switch {
	case !slices.ContainsFunc(containers, func(r Requirements) bool { return r != Requirements{} }):
		return corev1.PodQOSBestEffort
	case !slices.ContainsFunc(containers, func(r Requirements) bool { return !r.Fixed() }):
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

// WholeCPUs rounds a Guaranteed container's CPU up to whole cores if it had whole cores: the static CPU manager gives
// cores of their own only to those.
func WholeCPUs(amount, had unit.Millicores) unit.Millicores {
	if had%unit.Core != 0 {
		return amount
	}
	return RoundUp(amount, unit.Core)
}
