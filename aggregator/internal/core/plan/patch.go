package plan

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Patch is a strategic-merge patch, as JSON, that applies the plan. It has the CPU and memory of every advised container,
// changed or not, so it can take the place of an earlier one.
func (p Plan) Patch() []byte {
	selector := map[string]any{}
	for key, value := range p.NodeSelector {
		selector[key] = value
	}
	for _, key := range p.DropSelector {
		selector[key] = nil
	}
	return p.patch(selector, p.Annotations, func(c Container) (_, _ workload.Container) { return c.will, c.was })
}

// CurrentPatch is the same with today's resources: it takes back those of Patch.
func (p Plan) CurrentPatch() []byte {
	annotations := map[string]string{}
	for key := range p.Annotations {
		annotations[key] = p.workload.MeshAnnotations[key]
	}
	return p.patch(nil, annotations, func(c Container) (_, _ workload.Container) { return c.was, c.will })
}

// Written returns the CPU and memory that the template has for the container, before and after the change.
func (c Container) Written() (was, will corev1.ResourceRequirements) {
	return written(c.was), written(c.will)
}

// List is the field of the pod spec that the container stands in.
func (c Container) List() string {
	if c.Role == annotation.RoleApp {
		return "containers"
	}
	return "initContainers"
}

func written(c workload.Container) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, d := range dimensions {
		s := d.span(c.Requirements)
		zeroRequest, zeroLimit := d.zeros(&c)
		if s.request > 0 || *zeroRequest {
			r.Requests[d.name] = d.quantity(s.request)
		}
		if s.limit > 0 || *zeroLimit {
			r.Limits[d.name] = d.quantity(s.limit)
		}
	}
	return r
}

func (p Plan) patch(nodeSelector map[string]any, annotations map[string]string, pick func(Container) (to, from workload.Container)) []byte {
	spec := map[string]any{}
	lists := map[string][]any{}
	for _, c := range p.Containers[:len(p.workload.Containers)] {
		// Kustomize moves the containers that a patch names ahead of the others, and init containers run in order.
		// So a list with any advice names them all.
		entry := map[string]any{"name": c.Name}
		lists[c.List()] = append(lists[c.List()], entry)
		to, from := pick(c)
		if resources := resourcesPatch(written(to), written(from)); c.Advised && len(resources) > 0 {
			entry["resources"] = resources
			spec[c.List()] = nil
		}
	}
	for list := range spec {
		spec[list] = lists[list]
	}
	if p.PodChanged() {
		to, from := pick(Container{was: workload.Container{Requirements: p.workload.Pod}, will: workload.Container{Requirements: p.pod}})
		spec["resources"] = resourcesPatch(written(to), written(from))
	}
	if len(nodeSelector) > 0 {
		spec["nodeSelector"] = nodeSelector
	}
	patch := map[string]any{"spec": spec}
	if len(annotations) > 0 {
		set := map[string]any{}
		for key, value := range annotations {
			if set[key] = value; value == "" {
				set[key] = nil
			}
		}
		patch["metadata"] = map[string]any{"annotations": set}
	}
	for _, field := range slices.Backward(p.workload.TemplatePath) {
		patch = map[string]any{field: patch}
	}
	text, _ := json.Marshal(patch) // maps, strings and quantities always encode
	return text
}

// resourcesPatch sets what to has, and removes what only from has.
func resourcesPatch(to, from corev1.ResourceRequirements) map[string]any {
	patch := map[string]any{}
	for field, lists := range map[string][2]corev1.ResourceList{"requests": {to.Requests, from.Requests}, "limits": {to.Limits, from.Limits}} {
		amounts := map[corev1.ResourceName]any{}
		for name := range lists[1] {
			amounts[name] = nil
		}
		for name, amount := range lists[0] {
			amounts[name] = amount.String()
		}
		if len(amounts) > 0 {
			patch[field] = amounts
		}
	}
	return patch
}
