package workload

import (
	"cmp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// KEDA makes an HPA from each ScaledObject, and deletes that HPA while the ScaledObject is paused.
var (
	ScaledObjectKind     = schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}
	ScaledObjectResource = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}
)

// scaledObject is the part of its spec that bears on requests.
type scaledObject struct {
	ScaleTargetRef  autoscalingv2.CrossVersionObjectReference `json:"scaleTargetRef"`
	MinReplicaCount int32                                     `json:"minReplicaCount"`
	MaxReplicaCount *int32                                    `json:"maxReplicaCount"`
	Advanced        struct {
		HPA struct {
			Name     string                                         `json:"name"`
			Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior"`
		} `json:"horizontalPodAutoscalerConfig"`
	} `json:"advanced"`
	Triggers []struct {
		Type       corev1.ResourceName `json:"type"`
		MetricType string              `json:"metricType"`
		Metadata   map[string]string   `json:"metadata"`
	} `json:"triggers"`
}

// TargetsOfScaledObject is TargetsOf for the HPA that KEDA would make. Each is Paused: Scalers.Of joins it with the HPA, if there is one.
func TargetsOfScaledObject(object *unstructured.Unstructured) (scaled Ref, targets []Target) {
	var spec scaledObject
	fields, _ := object.Object["spec"].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return Ref{}, nil // KEDA cannot read it either
	}
	ref := spec.ScaleTargetRef
	ref.APIVersion, ref.Kind = cmp.Or(ref.APIVersion, "apps/v1"), cmp.Or(ref.Kind, "Deployment")
	hpa := &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: object.GetNamespace(), Name: cmp.Or(spec.Advanced.HPA.Name, "keda-hpa-"+object.GetName()), Annotations: object.GetAnnotations(),
		},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: ref, MinReplicas: new(max(spec.MinReplicaCount, 1)), MaxReplicas: ptr.Deref(spec.MaxReplicaCount, 100), Behavior: spec.Advanced.HPA.Behavior,
			Metrics: []autoscalingv2.MetricSpec{{}}, // with none at all, an HPA would target CPU
		},
	}
	for _, trigger := range spec.Triggers {
		amount, err := resource.ParseQuantity(trigger.Metadata["value"])
		if err != nil {
			continue
		}
		metric := &autoscalingv2.ContainerResourceMetricSource{Name: trigger.Type, Container: trigger.Metadata["containerName"]}
		if cmp.Or(trigger.Metadata["type"], trigger.MetricType) == string(autoscalingv2.AverageValueMetricType) {
			metric.Target.AverageValue = &amount
		} else {
			metric.Target.AverageUtilization = new(int32(amount.Value()))
		}
		hpa.Spec.Metrics = append(hpa.Spec.Metrics, autoscalingv2.MetricSpec{ContainerResource: metric})
	}
	scaled, targets = TargetsOf(hpa)
	for i := range targets {
		targets[i].ScaledObject, targets[i].Paused = object.GetName(), true
	}
	return scaled, targets
}
