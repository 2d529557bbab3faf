package workloads

import (
	"context"
	"maps"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// This file is the workloads whose template another object holds: an Argo Rollout with a workloadRef, and the primary that
// Flagger copies. Advice and history are those of the workload that has the pods, and a change goes to the holder.

// heldBy is r with its holder's template.
func (r reduced) heldBy(holder reduced) reduced {
	w := *r.Workload
	w.Containers, w.Pod, w.MeshAnnotations, w.TemplatePath = holder.Containers, holder.Pod, holder.MeshAnnotations, holder.TemplatePath
	w.Owners, w.Annotations = holder.Owners, map[string]string{}
	maps.Copy(w.Annotations, r.Annotations)
	w.Annotations[PreviousKey] = holder.Annotations[PreviousKey]
	r.Workload, r.holder, r.managedBy, r.unmeasurable = &w, holder.Workload, holder.managedBy, holder.unmeasurable
	return r
}

// withHolders joins each such workload with its holder, which is then no item of its own. One whose holder cannot be read stays as it is.
func (c *Client) withHolders(ctx context.Context, objects []reduced) []reduced {
	holders := map[workload.Ref]*reduced{}
	for _, object := range objects {
		if ref, found := object.TemplateHolder(); found {
			holders[ref] = nil
		}
	}
	objects = slices.DeleteFunc(objects, func(object reduced) bool {
		_, holds := holders[object.Ref]
		if holds {
			holders[object.Ref] = &object
		}
		return holds
	})
	for i, object := range objects {
		if ref, found := object.TemplateHolder(); found && holders[ref] != nil {
			objects[i] = object.heldBy(*holders[ref])
		} else if found {
			if _, holder, err := c.read(ctx, ref); err == nil {
				objects[i] = object.heldBy(holder)
			}
		}
	}
	return objects
}

// runnerOf finds the workload that runs the template of one with no pods.
func (c *Client) runnerOf(ctx context.Context, holder reduced, rel *related) (runner reduced, found bool) {
	if holder.Replicas > 0 || !holder.IsBuiltIn() {
		return runner, false
	}
	primary := holder.Ref
	primary.Name += workload.PrimarySuffix
	candidates := []workload.Ref{primary}
	for ref := range rel.recommendations {
		if ref.GroupKind() == workload.RolloutKind {
			candidates = append(candidates, ref)
		}
	}
	for _, ref := range candidates {
		if _, runner, err := c.read(ctx, ref); err == nil {
			if held, _ := runner.TemplateHolder(); held == holder.Ref {
				return runner, true
			}
		}
	}
	return runner, false
}

// AsHolder is the item as the object that a change goes to.
func (i Item) AsHolder() Item {
	if i.Holder != nil {
		w := *i.Holder
		w.Replicas = i.Replicas
		i.Workload = &w
	}
	return i
}
