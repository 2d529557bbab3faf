package workload

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// PrimarySuffix ends the name of the copy that Flagger runs in place of a workload.
const PrimarySuffix = "-primary"

// RolloutKind is Argo's.
var RolloutKind = schema.GroupKind{Group: "argoproj.io", Kind: "Rollout"}

var canaryKind = schema.GroupKind{Group: "flagger.app", Kind: "Canary"}

// TemplateHolder is the object that the workload's template is taken from, if that is another.
func (w *Workload) TemplateHolder() (holder Ref, found bool) {
	if w.templateFrom != "" {
		return Ref{Group: "apps", Kind: "Deployment", Namespace: w.Namespace, Name: w.templateFrom}, true
	}
	holder = w.Ref
	holder.Name, found = strings.CutSuffix(w.Name, PrimarySuffix)
	if !found || !slices.ContainsFunc(w.Owners, func(owner Ref) bool { return owner.GroupKind() == canaryKind }) {
		return Ref{}, false
	}
	return holder, true
}

func referredDeployment(object *unstructured.Unstructured) string {
	ref, _, _ := unstructured.NestedStringMap(object.Object, "spec", "workloadRef")
	if object.GroupVersionKind().GroupKind() != RolloutKind || ref["kind"] != "Deployment" {
		return ""
	}
	return ref["name"]
}
