package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// VPAs are the names of the VerticalPodAutoscalers that change pods, by the object that each targets.
type VPAs map[Ref][]string

// Of names those on a workload, or on an object that owns it.
func (v VPAs) Of(w *Workload) []string {
	names := v[w.Ref]
	for _, owner := range w.Owners {
		names = slices.Concat(names, v[owner])
	}
	return names
}

// TargetOfVPA returns the object whose pods a VerticalPodAutoscaler sizes. It is not active if it only recommends.
func TargetOfVPA(vpa *unstructured.Unstructured) (target Ref, active bool) {
	text := func(object map[string]any, path ...string) string {
		found, _, _ := unstructured.NestedString(object, path...)
		return found
	}
	ref := func(field string) string { return text(vpa.Object, "spec", "targetRef", field) }
	policies, _, _ := unstructured.NestedSlice(vpa.Object, "spec", "resourcePolicy", "containerPolicies")
	var anyOn, restOff bool
	for _, policy := range policies {
		fields, _ := policy.(map[string]any)
		off := text(fields, "mode") == "Off"
		anyOn, restOff = anyOn || !off, restOff || off && text(fields, "containerName") == "*"
	}
	active = text(vpa.Object, "spec", "updatePolicy", "updateMode") != "Off" && (anyOn || !restOff)
	return RefTo(ref("apiVersion"), ref("kind"), vpa.GetNamespace(), ref("name")), active
}
