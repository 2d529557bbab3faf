package workload

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// Heap is how a container sizes its runtime's heap, apart from the kernel.
type Heap struct {
	// Setting names what sizes it, such as -Xmx or GOMEMLIMIT. It is empty if nothing does.
	Setting string
	// FromRequest says that the memory request itself is handed to the runtime, and FromLimit that the heap grows with the limit.
	FromRequest, FromLimit bool
}

// Least is how far the memory request and limit may fall. A heap that runs out is no kernel kill, so snug would not see it.
func (h Heap) Least(now Requirements) (request, limit unit.Bytes) {
	if h.FromRequest {
		request = now.Requests.Memory
	}
	if h.Setting != "" {
		limit = now.Limits.Memory
	}
	return request, limit
}

func heapOf(c *corev1.Container) Heap {
	fromRequest := slices.ContainsFunc(c.Env, func(env corev1.EnvVar) bool { return resourceField(env) == "requests.memory" })
	return Heap{Setting: fixedHeap(c), FromRequest: fromRequest, FromLimit: heapFromLimit(c)}
}

func resourceField(env corev1.EnvVar) string {
	if env.ValueFrom == nil || env.ValueFrom.ResourceFieldRef == nil {
		return ""
	}
	return env.ValueFrom.ResourceFieldRef.Resource
}

var heapFlag = regexp.MustCompile(`-Xm[xs]|-XX:(Max|Initial|Min)(RAM|HeapSize)(Percentage|Fraction)?|--max[-_]old[-_]space[-_]size|GOMEMLIMIT|GCHeapHardLimit`)

func fixedHeap(c *corev1.Container) string {
	words := slices.Concat(c.Command, c.Args)
	for _, env := range c.Env {
		if field := resourceField(env); field == "limits.memory" || field == "requests.memory" {
			return env.Name + " from " + field
		}
		words = append(words, env.Name, env.Value)
	}
	for _, word := range words {
		if flag := heapFlag.FindString(word); flag != "" {
			return flag
		}
	}
	return ""
}

var heapShareFlag = regexp.MustCompile(`-XX:(Max|Initial|Min)RAM(Percentage|Fraction)|GCHeapHardLimitPercent`)

func heapFromLimit(c *corev1.Container) bool {
	return slices.ContainsFunc(slices.Concat(c.Command, c.Args), heapShareFlag.MatchString) ||
		slices.ContainsFunc(c.Env, func(env corev1.EnvVar) bool {
			return resourceField(env) == "limits.memory" || heapShareFlag.MatchString(env.Name+"="+env.Value)
		})
}
