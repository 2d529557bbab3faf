package target

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// This file reads from a pod who has sized it, and what it would have without snug.

// SizedKey is the annotation that the webhook puts on a pod that it has changed. It holds a Sized for each container, by name.
const SizedKey = "snug.dev/original-resources"

// fieldManager is the name under which the API server records snug's resizes.
const fieldManager = "snug"

// Sized is what the webhook did to one container.
type Sized struct {
	// ResourceRequirements are its CPU and memory as they came.
	corev1.ResourceRequirements `json:",inline"`
	// Set is what it got, and Boosted says that this has more CPU than it needs once it is ready.
	Set     workload.Requirements `json:"set"`
	Boosted bool                  `json:"boosted,omitempty"`
	// Note says, for people, why that is less than the advice.
	Note string `json:"note,omitempty"`
}

// SizedIn reads a pod's annotation. One that cannot be read counts as none.
func SizedIn(pod *corev1.Pod) (sized map[string]Sized) {
	if json.Unmarshal([]byte(pod.Annotations[SizedKey]), &sized) != nil {
		return nil
	}
	return sized
}

// Changed says that snug has sized the pod, at admission or in place.
func Changed(pod *corev1.Pod) bool {
	return pod.Annotations[SizedKey] != "" || slices.ContainsFunc(pod.ManagedFields, isOwnResize)
}

func isOwnResize(m metav1.ManagedFieldsEntry) bool {
	return m.Subresource == "resize" && m.Manager == fieldManager
}

// resizedBy names whoever else has resized the pod, or is "".
func resizedBy(pod *corev1.Pod) string {
	for _, m := range pod.ManagedFields {
		if m.Subresource == "resize" && m.Manager != fieldManager {
			return m.Manager
		}
	}
	return ""
}

// resizedAmounts are those of a container that snug was the last to resize.
func resizedAmounts(pod *corev1.Pod, container string) (own []amount) {
	i := slices.IndexFunc(pod.ManagedFields, isOwnResize)
	if i < 0 {
		return nil
	}
	var fields struct {
		Lists map[string]map[string]struct {
			Resources map[string]map[string]any `json:"f:resources"`
		} `json:"f:spec"`
	}
	text, _ := json.Marshal(pod.ManagedFields[i].FieldsV1) // the API server wrote it
	_ = json.Unmarshal(text, &fields)
	for _, list := range fields.Lists {
		for _, a := range amounts {
			kind, resource, _ := strings.Cut(string(a), ".")
			if _, found := list[`k:{"name":"`+container+`"}`].Resources["f:"+kind]["f:"+resource]; found {
				own = append(own, a)
			}
		}
	}
	return own
}

// TemplateOf is what a container of a running pod started with, as far as can be told without the webhook's record.
func (f *Facts) TemplateOf(container string, now workload.Requirements) workload.Requirements {
	if written := cmp.Or(f.MadeFrom, f.Workload).Container(container); written != nil {
		return f.Constraints.AdmittedContainer(written).Requirements
	}
	return cmp.Or(f.Remembered.Injected[container], now)
}

// UnknownOrigins names the containers that snug has resized, and whose first size these facts do not have.
func (f *Facts) UnknownOrigins() (names []string) {
	sized := SizedIn(f.Pod)
	for c := range workload.ContainersOf(&f.Pod.Spec) {
		_, recorded := sized[c.Name]
		_, remembered := f.Remembered.Injected[c.Name]
		if !recorded && !remembered && cmp.Or(f.MadeFrom, f.Workload).Container(c.Name) == nil && len(resizedAmounts(f.Pod, c.Name)) > 0 {
			names = append(names, c.Name)
		}
	}
	return names
}

// nearest is as near to a size as a resize can go, which adds no limit and removes nothing.
func nearest(size, now workload.Requirements) workload.Requirements {
	for _, a := range requests {
		if a.of(size) == 0 {
			*a.in(&size) = min(a.step(), a.of(now))
		}
	}
	for _, a := range []amount{cpuLimit, memoryLimit} {
		if a.of(size) == 0 || a.of(now) == 0 {
			*a.in(&size) = a.of(now)
		}
	}
	return size
}

// asItCame takes back what an earlier call of the webhook did, unless another webhook has changed the container since.
func asItCame(pod *corev1.Pod) *corev1.Pod {
	original := pod.DeepCopy()
	sized := SizedIn(pod)
	for c := range workload.ContainersOf(&original.Spec) {
		if was, found := sized[c.Name]; found && was.Set == workload.RequirementsOf(c.Resources) {
			c.Resources.Requests, c.Resources.Limits = withAmounts(c.Resources.Requests, was.Requests), withAmounts(c.Resources.Limits, was.Limits)
		}
	}
	delete(original.Annotations, SizedKey)
	return original
}

// withAmounts is a list with the CPU and memory of another.
func withAmounts(list, from corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, list)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if quantity, set := from[name]; set {
			merged[name] = quantity
		} else {
			delete(merged, name)
		}
	}
	return merged
}

// record notes in a new pod what its changed containers came with.
func record(pod *corev1.Pod, containers []container, planned plan.Plan) {
	sized := map[string]Sized{}
	for i, c := range containers {
		p := planned.Containers[i]
		if boosted := c.steadyCPU > 0 && p.After.Requests.CPU > c.steadyCPU; p.Changed() || boosted {
			came := corev1.ResourceRequirements{Requests: withAmounts(nil, c.spec.Resources.Requests), Limits: withAmounts(nil, c.spec.Resources.Limits)}
			sized[c.Name] = Sized{ResourceRequirements: came, Set: p.After, Boosted: boosted, Note: c.goal.Capped}
		}
	}
	if len(sized) > 0 {
		text, _ := json.Marshal(sized) // quantities always encode
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, SizedKey, string(text))
	}
}

// Raise is how much a pod would give back. A container that snug has lowered stays so, and makes up for no other's raise.
func Raise(f Facts) workload.Requirements {
	p := newSizing(&f)
	now, unraised := p.total(sizeNow), p.total(func(c *container) workload.Requirements {
		return workload.Requirements{Requests: workload.Lesser(c.Now.Requests, c.Origin.Requests), Limits: workload.Lesser(c.Now.Limits, c.Origin.Limits)}
	})
	return workload.Requirements{Requests: workload.Minus(now.Requests, unraised.Requests), Limits: workload.Minus(now.Limits, unraised.Limits)}
}

// IsRaised says that any of a pod's amounts, named as in annotation.GivesWay, is higher than it would be without snug.
func IsRaised(f Facts, names []string) bool {
	raise := Raise(f)
	return slices.ContainsFunc(names, func(name string) bool { return amount(name).of(raise) > 0 })
}
