package handsoff

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// templateKey is an annotation of each template, so that a pod carries the sizes that it was made from.
const templateKey = "example.com/template"

// A size is a container's, or a sum of them. Zero means none.
type size struct{ Requests, Limits unit.Resources }

func (s size) String() string {
	return fmt.Sprintf("%s/%s %s/%s", s.Requests.CPU, s.Limits.CPU, s.Requests.Memory, s.Limits.Memory)
}

// with combines two sizes, amount by amount.
func (s size) with(t size, combine func(a, b int64) int64) size {
	both := func(a, b unit.Resources) unit.Resources {
		return unit.Resources{CPU: unit.Millicores(combine(int64(a.CPU), int64(b.CPU))), Memory: unit.Bytes(combine(int64(a.Memory), int64(b.Memory)))}
	}
	return size{both(s.Requests, t.Requests), both(s.Limits, t.Limits)}
}

func (s size) plus(t size) size   { return s.with(t, func(a, b int64) int64 { return a + b }) }
func (s size) minus(t size) size  { return s.with(t, func(a, b int64) int64 { return a - b }) }
func (s size) larger(t size) size { return s.with(t, func(a, b int64) int64 { return max(a, b) }) }

// atMost is not bounded by a zero.
func (s size) atMost(bound size) size {
	return s.with(bound, func(a, b int64) int64 {
		if b == 0 {
			return a
		}
		return min(a, b)
	})
}

func (s size) fits(bound size) bool { return s.atMost(bound) == s }

func (s size) requirements() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: cluster.ResourceList(s.Requests), Limits: cluster.ResourceList(s.Limits)}
}

func scale(r unit.Resources, by float64) unit.Resources {
	return unit.Resources{CPU: unit.Millicores(float64(r.CPU) * by), Memory: unit.Bytes(float64(r.Memory)*by) / unit.Mi * unit.Mi}
}

func sum(sizes []size) (total size) {
	for _, s := range sizes {
		total = total.plus(s)
	}
	return total
}

// sizesOf returns those in a pod's spec.
func sizesOf(pod *corev1.Pod) (sizes []size) {
	amounts := func(list corev1.ResourceList) unit.Resources {
		return unit.Resources{CPU: unit.Millicores(list.Cpu().MilliValue()), Memory: unit.Bytes(list.Memory().Value())}
	}
	for _, c := range pod.Spec.Containers {
		sizes = append(sizes, size{amounts(c.Resources.Requests), amounts(c.Resources.Limits)})
	}
	return sizes
}

func templateOf(pod *corev1.Pod) (sizes []size) {
	if err := json.Unmarshal([]byte(pod.Annotations[templateKey]), &sizes); err != nil {
		panic(err)
	}
	return sizes
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
