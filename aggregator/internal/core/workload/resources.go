package workload

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Plus adds two amounts of each resource.
func Plus(a, b unit.Resources) unit.Resources {
	return unit.Resources{CPU: a.CPU + b.CPU, Memory: a.Memory + b.Memory}
}

// Minus takes b from a.
func Minus(a, b unit.Resources) unit.Resources {
	return unit.Resources{CPU: a.CPU - b.CPU, Memory: a.Memory - b.Memory}
}

// Lesser takes the lesser of each.
func Lesser(a, b unit.Resources) unit.Resources {
	return unit.Resources{CPU: min(a.CPU, b.CPU), Memory: min(a.Memory, b.Memory)}
}

// Or fills in what is not set.
func Or(set, fallback unit.Resources) unit.Resources {
	return unit.Resources{CPU: cmp.Or(set.CPU, fallback.CPU), Memory: cmp.Or(set.Memory, fallback.Memory)}
}

// ListOf leaves out the amounts that are not set.
func ListOf(r unit.Resources) corev1.ResourceList {
	list := corev1.ResourceList{}
	if r.CPU > 0 {
		list[corev1.ResourceCPU] = *r.CPU.Quantity()
	}
	if r.Memory > 0 {
		list[corev1.ResourceMemory] = *r.Memory.Quantity()
	}
	return list
}

// ResourcesOf picks CPU and memory from a list.
func ResourcesOf(list corev1.ResourceList) unit.Resources {
	return unit.Resources{CPU: unit.Millicores(list.Cpu().MilliValue()), Memory: unit.Bytes(list.Memory().Value())}
}

// Enforced is what an agent reports that a running container has.
func Enforced(c *report.Container) Requirements {
	return Requirements{
		Requests: unit.Resources{CPU: unit.Millicores(c.GetCpuRequestMillicores()), Memory: unit.Bytes(c.GetMemoryRequestBytes())},
		Limits:   unit.Resources{CPU: unit.Millicores(c.GetCpuLimitMillicores()), Memory: unit.Bytes(c.GetMemoryLimitBytes())},
	}
}

// Lowers says whether going from one size to another takes anything away. To lose a limit is no loss.
func Lowers(from, to Requirements) bool {
	limits := Or(to.Limits, from.Limits)
	return Lesser(from.Requests, to.Requests) != from.Requests || Lesser(from.Limits, limits) != from.Limits
}

// Moves names each amount that differs, as in "CPU request 1 to 250m".
func Moves(from, to Requirements) string {
	var all []string
	move := func(what string, from, to fmt.Stringer) {
		if from != to {
			all = append(all, fmt.Sprintf("%s %s to %s", what, from, to))
		}
	}
	move("CPU request", from.Requests.CPU, to.Requests.CPU)
	move("CPU limit", from.Limits.CPU, to.Limits.CPU)
	move("memory request", from.Requests.Memory, to.Requests.Memory)
	move("memory limit", from.Limits.Memory, to.Limits.Memory)
	return strings.Join(all, ", ")
}

// Raises says whether a change gives more CPU, and more memory, as a request or as a limit.
func Raises(from, to Requirements) (cpu, memory bool) {
	return to.Requests.CPU > from.Requests.CPU || to.Limits.CPU > from.Limits.CPU,
		to.Requests.Memory > from.Requests.Memory || to.Limits.Memory > from.Limits.Memory
}
