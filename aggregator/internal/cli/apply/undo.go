package apply

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// previousKey is the annotation that records the last change. It is written in the same patch, so neither comes alone.
const previousKey = "snug.dev/previous"

const recordVersion = 1

type record struct {
	Version    int                                              `json:"version"`
	Containers map[string]recorded[corev1.ResourceRequirements] `json:"containers,omitempty"`
	// NodeSelector has a nil Before for a key that the change added.
	NodeSelector map[string]recorded[*string] `json:"nodeSelector,omitempty"`
}

type recorded[T any] struct {
	Before T `json:"before"`
	After  T `json:"after"`
}

func (c *Change) record() (string, error) {
	r := record{Version: recordVersion, Containers: map[string]recorded[corev1.ResourceRequirements]{}, NodeSelector: map[string]recorded[*string]{}}
	for _, container := range c.Plan.Containers {
		if container.Changed() {
			was, will := container.Written()
			r.Containers[container.Name] = recorded[corev1.ResourceRequirements]{was, will}
		}
	}
	for key, value := range c.Plan.NodeSelector {
		entry := recorded[*string]{After: &value}
		if before, found := c.Selector[key]; found {
			entry.Before = &before
		}
		r.NodeSelector[key] = entry
	}
	text, err := json.Marshal(r)
	return string(text), err
}

// planUndo refuses, unless forced, to overwrite what someone has set since the change.
func planUndo(w *workload.Workload, constraints workload.Constraints, options plan.Options) (plan.Plan, error) {
	var r record
	if err := json.Unmarshal([]byte(w.Annotations[previousKey]), &r); err != nil {
		return plan.Plan{}, fmt.Errorf("read %s: %w", previousKey, err)
	}
	if r.Version > recordVersion {
		return plan.Plan{}, fmt.Errorf("a later release of snug wrote %s, so undo it with that", previousKey)
	}
	var edited []string
	earlier := map[string]corev1.ResourceRequirements{}
	for _, c := range w.Containers {
		if entry, found := r.Containers[c.Name]; found {
			earlier[c.Name] = entry.Before
			if c != c.With(entry.After) && c != c.With(entry.Before) {
				edited = append(edited, "the resources of "+c.Name)
			}
		}
	}
	site := options.Cluster
	site.NodeSelector = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(r.NodeSelector)) {
		entry := r.NodeSelector[key]
		current, found := site.Spec.NodeSelector[key]
		is := func(value *string) bool { return value != nil && *value == current }
		if found && !is(entry.After) && !is(entry.Before) {
			edited = append(edited, "the node selector "+key)
		}
		if entry.Before != nil {
			site.NodeSelector[key] = *entry.Before
		} else if found {
			site.DropSelector = append(site.DropSelector, key)
		}
	}

	p, err := plan.Restore(w, earlier, constraints, options)
	if err != nil || len(edited) == 0 {
		return p, err
	}
	reason := "someone has edited " + strings.Join(edited, " and ") + " since the change, and undoing it would overwrite that"
	if !options.Force {
		return p, &plan.Refusal{Reason: reason, Forceable: true}
	}
	p.Warnings = append(p.Warnings, "forced: "+reason)
	return p, nil
}
