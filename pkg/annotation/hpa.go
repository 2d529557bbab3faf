package annotation

import (
	"github.com/snug-dev/snug/pkg/unit"
)

// WithHPA is requests and HPA targets that go together. Either alone would change the number of replicas.
type WithHPA struct {
	// Containers are by name. A resource that is left out stays as the plain advice has it.
	Containers map[string]Size `json:"containers"`
	// Pod is the pod-level spec.resources, where the HPA divides by that.
	Pod     Size        `json:"pod,omitzero"`
	Targets []HPATarget `json:"targets"`
	// Reason is for people. Its wording may change.
	Reason string `json:"reason"`
}

// HPATarget is the advice for one metric of an HPA.
type HPATarget struct {
	HPA string `json:"hpa"`
	// Resource is cpu or memory. Container is empty where the metric covers the whole pod.
	Resource  string `json:"resource"`
	Container string `json:"container,omitempty"`
	// Utilization is the advised averageUtilization. Zero means that none comes near, and ScalePoint is the AverageValue.
	Utilization int32 `json:"utilization"`
	// ScalePoint is request × target: the usage of one pod at which the HPA is content. It is below CurrentScalePoint
	// only for a workload that has stayed at its minimum.
	ScalePoint        unit.Resources `json:"scalePoint"`
	CurrentScalePoint unit.Resources `json:"currentScalePoint"`
	// TopLoad is ScalePoint × maxReplicas: the most that all pods can use before the HPA runs out of replicas. It is below
	// CurrentTopLoad only where it is still 10 times the busiest load on record.
	TopLoad        unit.Resources `json:"topLoad,omitzero"`
	CurrentTopLoad unit.Resources `json:"currentTopLoad,omitzero"`
}
