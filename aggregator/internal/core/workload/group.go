package workload

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupKind is that of a pool of pods with no lasting owner. No API server has such objects.
var GroupKind = schema.GroupVersionKind{Group: "snug.dev", Version: "v1", Kind: "Group"}

// GroupRef returns the zero Ref for what can name no group.
func GroupRef(namespace, name string) Ref {
	if !IsName(name) {
		return Ref{}
	}
	return Ref{Group: GroupKind.Group, Kind: GroupKind.Kind, Namespace: namespace, Name: name}
}

// IsGroup says whether r is of the GroupKind.
func (r Ref) IsGroup() bool { return r.Kind == GroupKind.Kind && r.Group == GroupKind.Group }

// IsCustom says that r is a custom resource.
func (r Ref) IsCustom() bool {
	return r.Group != "" && !r.IsBuiltIn() && !r.IsIntermediate() && !r.IsGroup()
}

// InRuns says that a workload's pods each do one job, and end.
func (w *Workload) InRuns() bool { return w.Schedule != "" || w.IsGroup() }
