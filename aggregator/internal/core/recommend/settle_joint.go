package recommend

import (
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// settleWithHPA keeps the joint advice that was published, unless the fresh one differs as plain advice must to pass.
func settleWithHPA(old, fresh *annotation.WithHPA, mayFall bool) *annotation.WithHPA {
	if old == nil || fresh == nil || len(old.Targets) != len(fresh.Targets) {
		return fresh
	}
	differs := func(from, to annotation.Size) bool {
		_, cpu := step(numbers[unit.Millicores]{from.Requests.CPU, from.Limits.CPU, 0}, numbers[unit.Millicores]{to.Requests.CPU, to.Limits.CPU, 0}, leastCPUStep, mayFall, false)
		_, memory := step(numbers[unit.Bytes]{from.Requests.Memory, from.Limits.Memory, 0}, numbers[unit.Bytes]{to.Requests.Memory, to.Limits.Memory, 0}, leastMemoryStep, mayFall, false)
		return cpu || memory
	}
	for name, size := range fresh.Containers {
		if differs(old.Containers[name], size) {
			return fresh
		}
	}
	for i, t := range fresh.Targets {
		was, is := old.Targets[i].ScalePoint, t.ScalePoint
		sameHPA := old.Targets[i].CurrentScalePoint == t.CurrentScalePoint && old.Targets[i].CurrentTopLoad == t.CurrentTopLoad
		if !sameHPA || differs(annotation.Size{Requests: was}, annotation.Size{Requests: is}) {
			return fresh
		}
	}
	if differs(old.Pod, fresh.Pod) {
		return fresh
	}
	return old
}
