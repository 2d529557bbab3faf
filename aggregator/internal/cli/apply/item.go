package apply

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Item is a workload with its advice.
type Item struct {
	*workload.Workload
	// Advice is empty where NoAdvice is set.
	Advice annotation.Recommendation
	// RequestsOnly says that the advice came in Crane's format, which has no limits and no reasons.
	RequestsOnly bool
	// NoAdvice says why there is none, and when there will be.
	NoAdvice string
	// Plan is what the advice comes to under the namespace's LimitRanges and HPAs. Quotas and nodes wait for Prepare.
	Plan plan.Plan
	// Blocked is the planner's refusal, if it has one that force cannot pass.
	Blocked string
	// Targets are the HPA targets that hold its requests.
	Targets []workload.Target
	// ManagedBy names what would revert a change, such as "Argo CD application shop".
	ManagedBy string
	// Undoable says that the workload has a record of an applied change.
	Undoable bool
}

// Requested is what all the workload's pods request today.
func (i Item) Requested() unit.Resources { return i.times(i.Plan.Before.Requests) }

// Recommended is what they would request. It equals Requested where there is no advice.
func (i Item) Recommended() unit.Resources { return i.times(i.Plan.After.Requests) }

// Freed is Requested less Recommended. It is negative for a workload that needs more.
func (i Item) Freed() unit.Resources {
	requested, recommended := i.Requested(), i.Recommended()
	return unit.Resources{CPU: requested.CPU - recommended.CPU, Memory: requested.Memory - recommended.Memory}
}

// Waste is Freed as one number, in cores. 4Gi count as a core, as on a general-purpose node.
func (i Item) Waste() float64 {
	freed := i.Freed()
	return float64(freed.CPU)/float64(unit.Core) + float64(freed.Memory)/float64(4*unit.Gi)
}

func (i Item) times(r unit.Resources) unit.Resources {
	return unit.Resources{CPU: r.CPU * unit.Millicores(i.Replicas), Memory: r.Memory * unit.Bytes(i.Replicas)}
}

// stored is what a Recommendation object holds of a workload's advice.
type stored struct {
	annotation, value string
}

func newItem(object *unstructured.Unstructured, recommendation stored, rules rules, now time.Time) (Item, error) {
	w, err := workload.FromObject(object)
	if err != nil {
		return Item{}, err
	}
	item := Item{Workload: w, Targets: rules.targets[w.Ref], ManagedBy: managedBy(object), Undoable: w.Annotations[previousKey] != ""}
	switch err := item.readAdvice(recommendation); {
	case err != nil:
		item.NoAdvice = err.Error()
	case len(item.Advice.Containers) == 0:
		item.NoAdvice = whyNoAdvice(object, w, now)
	}
	// Provisional advice is shown in full, though applying it takes force.
	settled := item.Advice
	settled.Provisional, settled.Containers = false, slices.Clone(settled.Containers)
	for i := range settled.Containers {
		settled.Containers[i].Provisional = false
	}
	if item.Plan, err = plan.Make(w, settled, rules.of(w.Ref), plan.Options{}); err != nil {
		item.Blocked = err.Error()
	}
	return item, nil
}

// readAdvice prefers snug's format to Crane's, and the workload's annotation to its Recommendation.
func (i *Item) readAdvice(recommendation stored) (err error) {
	if value := cmp.Or(i.Annotations[annotation.Key], recommendation.annotation); value != "" {
		i.Advice, err = annotation.Parse(value)
		return err
	}
	value := i.Annotations[annotation.CraneKey]
	if value == "" && recommendation.value != "" {
		var wrapped struct {
			ResourceRequest json.RawMessage `json:"resourceRequest"`
		}
		if err := yaml.Unmarshal([]byte(recommendation.value), &wrapped); err != nil {
			return fmt.Errorf("read its Recommendation's recommendedValue: %w", err)
		}
		value = string(wrapped.ResourceRequest)
	}
	if value == "" {
		return nil
	}
	crane, err := annotation.ParseCrane(value)
	i.RequestsOnly = err == nil
	for _, c := range crane.Containers {
		i.Advice.Containers = append(i.Advice.Containers, annotation.Container{Name: c.Name, Role: annotation.RoleApp, Requests: c.Target})
	}
	return err
}

// whyNoAdvice goes by the object alone, since its reader may have no other right.
func whyNoAdvice(object *unstructured.Unstructured, w *workload.Workload, now time.Time) string {
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	lastRun, _, _ := unstructured.NestedString(object.Object, "status", "lastScheduleTime")
	wait := object.GetCreationTimestamp().Add(policy.FirstAdvice).Sub(now)
	ignored, _ := strconv.ParseBool(w.Annotations[ignoreKey])
	switch {
	case ignored:
		return "it opts out with " + ignoreKey
	case suspended:
		return "it is suspended; advice comes 5 minutes after its first run"
	case w.Schedule != "" && lastRun == "":
		return fmt.Sprintf("it has not run yet (schedule %q); advice comes 5 minutes after its first run", w.Schedule)
	case w.Replicas == 0:
		return "it has no pods; advice comes 5 minutes after the first one starts"
	case wait > 0:
		return "it is new; the first advice comes in about " + duration.ShortHumanDuration(wait+time.Minute)
	}
	return "advice comes 5 minutes after snug first samples a pod; if that has passed, see `snug status`, and that an Analytics selects it"
}

const ignoreKey = policy.AnnotationPrefix + "ignore"
