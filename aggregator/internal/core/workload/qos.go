package workload

import (
	"iter"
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

// Unpinned yields the ways to part a request from its limit, where a change has brought them together and so would make
// a Burstable pod Guaranteed. The request gives way by the least step, and falls only with its limit.
func Unpinned(from, to Requirements) iter.Seq[Requirements] {
	return func(yield func(Requirements) bool) {
		cpu, memory := to, to
		cpu.Requests.CPU--
		memory.Requests.Memory -= unit.Mi
		if mayPart(from.Requests.CPU, from.Limits.CPU, cpu.Requests.CPU, to.Limits.CPU) && !yield(cpu) {
			return
		}
		if mayPart(from.Requests.Memory, from.Limits.Memory, memory.Requests.Memory, to.Limits.Memory) {
			yield(memory)
		}
	}
}

func mayPart[T ~int64](oldRequest, oldLimit, request, limit T) bool {
	return oldRequest != oldLimit && request > 0 && (request >= oldRequest || limit < oldLimit)
}
