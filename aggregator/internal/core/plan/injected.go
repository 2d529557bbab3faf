package plan

import (
	"maps"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// addInjected adds the containers that only the pods have, so that totals and the QoS class are those of a real pod.
func (p *planner) addInjected(advice annotation.Recommendation) {
	for _, a := range advice.Containers {
		if p.workload.Container(a.Name) != nil {
			continue
		}
		// Advice from the first release, or in Crane's format, does not say what the pods have.
		has := workload.Requirements(ptr.Deref(a.Running, annotation.Size{Requests: a.Requests, Limits: a.Limits}))
		if mesh := workload.MeshOf(a.Name); mesh != nil {
			if annotated, complete := mesh.Read(p.workload.MeshAnnotations, has); complete {
				has = annotated
			}
		}
		written := workload.Container{Name: a.Name, Role: a.Role, Requirements: has}
		p.Containers = append(p.Containers, Container{
			Name: a.Name, Role: a.Role, Injected: p.workload.TemplatePath != nil, Before: has, After: has, Running: has, was: written, will: written,
		})
	}
}

// canSizeInjected says whether the template can size an injected container, and else says what to set in its place.
func (p *planner) canSizeInjected(c *Container, advice *annotation.Container) bool {
	wanted := workload.Requirements{Requests: advice.Requests, Limits: advice.Limits}
	if workload.MeshOf(c.Name) != nil && advice.Running != nil {
		return true
	}
	if advice.Running == nil || wanted != c.Before {
		p.warn("%s is not in the template, so its advice is left out: in whatever injects it, set %s", c.Name, Describe(wanted))
	}
	return false
}

// annotateMeshes turns the change of each mesh's proxy into annotations of the template.
func (p *planner) annotateMeshes() {
	for _, c := range p.Containers {
		if c.Injected && c.Changed() {
			if p.Annotations == nil {
				p.Annotations = map[string]string{}
			}
			maps.Copy(p.Annotations, workload.MeshOf(c.Name).Annotations(c.After))
		}
	}
}

// Describe writes requests and limits as a manifest would, on one line.
func Describe(r workload.Requirements) string {
	var lists []string
	for i, amounts := range []unit.Resources{r.Requests, r.Limits} {
		var set []string
		for _, d := range dimensions {
			if amount := d.of(amounts); amount > 0 {
				set = append(set, string(d.name)+": "+d.format(amount))
			}
		}
		if len(set) > 0 {
			lists = append(lists, []string{"requests", "limits"}[i]+": {"+strings.Join(set, ", ")+"}")
		}
	}
	return "{" + strings.Join(lists, ", ") + "}"
}
