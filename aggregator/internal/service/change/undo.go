package change

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

const recordVersion = 2

type record struct {
	Version int `json:"version"`
	// Time is when snug wrote it. The first release left it out.
	Time       time.Time                                        `json:"time,omitzero"`
	Containers map[string]recorded[corev1.ResourceRequirements] `json:"containers,omitempty"`
	// NodeSelector has a nil Before for a key that the change added.
	NodeSelector map[string]recorded[*string] `json:"nodeSelector,omitempty"`
	// Annotations are those of the pod template, with an empty Before for one that the change added.
	Annotations map[string]recorded[string]      `json:"annotations,omitempty"`
	Pod         *recorded[workload.Requirements] `json:"pod,omitempty"`
	// Targets are the HPA's, by their Metric: a percentage, or zero for an AverageValue.
	Targets map[string]recorded[int32] `json:"targets,omitempty"`
}

type recorded[T any] struct {
	Before T `json:"before"`
	After  T `json:"after"`
}

// record is empty for an undo, which leaves none.
func (c *Change) record(now time.Time) (string, error) {
	if c.options.Undo && !c.keepsRecord {
		return "", nil
	} else if c.options.Undo {
		return c.Item.Annotations[workloads.PreviousKey], nil
	}
	r := record{
		Version: 1, Time: now.UTC().Truncate(time.Millisecond), Containers: map[string]recorded[corev1.ResourceRequirements]{},
		NodeSelector: map[string]recorded[*string]{}, Annotations: map[string]recorded[string]{},
	}
	for _, container := range c.Plan.Containers {
		if container.Changed() && !container.Injected {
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
	for key, value := range c.Plan.Annotations {
		r.Annotations[key] = recorded[string]{c.Item.MeshAnnotations[key], value}
	}
	if was, will := c.Plan.Pod(); c.Plan.PodChanged() {
		r.Pod = &recorded[workload.Requirements]{was, will}
	}
	r.Targets = map[string]recorded[int32]{}
	for _, t := range c.Plan.Retargets {
		r.Targets[t.Target.Metric()] = recorded[int32]{cmp.Or(t.Target.Percent, t.Target.Suspended), t.Utilization}
	}
	if c.finishesOnly() {
		return c.Item.Annotations[workloads.PreviousKey], nil
	}
	if len(r.Targets) > 0 || r.Pod != nil { // the first release would undo only a part of it
		r.Version = recordVersion
	}
	text, err := json.Marshal(r)
	return string(text), err
}

// finishesOnly says that the template has the advice already, and that only the last step of an earlier change is left.
func (c *Change) finishesOnly() bool {
	return len(c.Diff()) == len(c.Plan.Retargets) && c.Item.Annotations[workloads.PreviousKey] != ""
}

// broughtBack says that someone other than snug last set the record. `kubectl rollout undo` does that: it copies an old
// ReplicaSet's annotations onto the Deployment, and the record is then of a change before the last.
func (r record) broughtBack(object *unstructured.Unstructured) bool {
	setters := slices.DeleteFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return !workloads.OwnsAnnotation(entry, workloads.PreviousKey)
	})
	by := func(manager string) bool {
		return slices.ContainsFunc(setters, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationUpdate
		})
	}
	// A record with no time may also have been restored from a backup, by any tool.
	return len(setters) > 0 && !by(kube.FieldManager) && (!r.Time.IsZero() || by("kubectl"))
}

// planUndo refuses, unless forced, to overwrite what someone has set since the change.
func (c *Change) planUndo(options plan.Options) error {
	var r record
	w := c.Item.Workload
	if err := json.Unmarshal([]byte(cmp.Or(w.Annotations[workloads.PreviousKey], "{}")), &r); err != nil {
		return fmt.Errorf("read %s: %w", workloads.PreviousKey, err)
	}
	if r.Version > recordVersion {
		return fmt.Errorf("a later release of snug wrote %s, so undo it with that", workloads.PreviousKey)
	}
	earlier := plan.Earlier{Containers: map[string]corev1.ResourceRequirements{}, Annotations: map[string]string{}, Utilizations: map[string]int32{}}
	for _, t := range c.Item.Constraints.Targets {
		if t.Suspended > 0 && r.Targets[t.Metric()].Before != t.Suspended { // cut short before the template, so the record is an older change's
			r, c.keepsRecord = record{}, true
		}
	}
	edited := r.restoreTargets(c.Item.Constraints.Targets, earlier.Utilizations)
	if len(r.Targets) > 0 && len(earlier.Utilizations) == 0 {
		edited = append(edited, "its HPA, or taken it away or out of your sight,")
	}
	if r.Pod != nil {
		if earlier.Pod = &r.Pod.Before; w.Pod != r.Pod.After && w.Pod != r.Pod.Before {
			edited = append(edited, "the pod-level resources")
		}
	}
	for _, container := range w.Containers {
		if entry, found := r.Containers[container.Name]; found {
			earlier.Containers[container.Name] = entry.Before
			if container != container.With(entry.After) && container != container.With(entry.Before) {
				edited = append(edited, "the resources of "+container.Name)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.Annotations)) {
		entry := r.Annotations[key]
		if earlier.Annotations[key] = entry.Before; w.MeshAnnotations[key] != entry.After && w.MeshAnnotations[key] != entry.Before {
			edited = append(edited, "the annotation "+key)
		}
	}
	edited = append(edited, r.restoreSelector(options.Cluster)...)
	c.Plan, _ = plan.Restore(w, earlier, c.Item.Constraints, options) // the plan has its refusals
	if len(edited) > 0 {
		c.refuse(plan.Edited, "someone has edited %s since the change, and undoing it would overwrite that", strings.Join(edited, " and "))
	} else if c.Plan.Changed() && r.broughtBack(c.Object) {
		c.refuse(plan.Edited, "%s is of an earlier change than the last: `kubectl rollout undo` or the like has brought it back", workloads.PreviousKey)
	}
	return nil
}

// restoreSelector sets the moves that go back, and names the keys that someone has set since.
func (r record) restoreSelector(cluster *plan.Cluster) (edited []string) {
	cluster.NodeSelector = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(r.NodeSelector)) {
		entry := r.NodeSelector[key]
		current, found := cluster.Spec.NodeSelector[key]
		is := func(value *string) bool { return value != nil && *value == current }
		if found && !is(entry.After) && !is(entry.Before) {
			edited = append(edited, "the node selector "+key)
		}
		if entry.Before != nil {
			cluster.NodeSelector[key] = *entry.Before
		} else if found {
			cluster.DropSelector = append(cluster.DropSelector, key)
		}
	}
	return edited
}

// restoreTargets fills in the utilisations to go back to, and names the targets that someone has set since.
func (r record) restoreTargets(targets []workload.Target, utilizations map[string]int32) (edited []string) {
	for _, t := range targets {
		entry, found := r.Targets[t.Metric()]
		if found && t.Suspended == 0 && t.Percent != entry.After && t.Percent != entry.Before {
			edited = append(edited, "the "+t.Metric()+" target of HPA "+t.HPA)
		}
		if percent := cmp.Or(entry.Before, t.Suspended); percent > 0 {
			utilizations[t.Metric()] = percent
		}
	}
	return edited
}
