package target

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// SizedKey is the annotation that the webhook puts on a pod that it has changed. It holds a Sized for each container, by name.
const SizedKey = "snug.dev/original-resources"

// Sized is what the webhook did to one container.
type Sized struct {
	// ResourceRequirements are its CPU and memory as they came.
	corev1.ResourceRequirements `json:",inline"`
	// Set is what it got, and Boosted says that this has more CPU than it needs once it is ready.
	Set     workload.Requirements `json:"set"`
	Boosted bool                  `json:"boosted,omitempty"`
}

// SizedIn reads a pod's annotation. One that cannot be read counts as none.
func SizedIn(pod *corev1.Pod) (sized map[string]Sized) {
	if json.Unmarshal([]byte(pod.Annotations[SizedKey]), &sized) != nil {
		return nil
	}
	return sized
}

// Restarts says that a change of the resource in a running pod would restart the container.
func Restarts(c *corev1.Container, resource corev1.ResourceName) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: resource, RestartPolicy: corev1.RestartContainer})
}
