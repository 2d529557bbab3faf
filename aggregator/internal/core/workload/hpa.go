package workload

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/annotation"
)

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

// Holds says that an HPA's target keeps a request where it is, since moving it would move the number of replicas
// instead. An OOM floor above the request overrides that. The target may be nil.
func Holds[T ~int64](target *Target, request, floor T) bool {
	return target != nil && request > 0 && floor <= request
}
