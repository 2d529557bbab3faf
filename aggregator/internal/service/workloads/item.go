package workloads

import (
	"slices"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// PreviousKey is the annotation that records the last change. It is written in the same patch, so neither comes alone.
const PreviousKey = "snug.dev/previous"

// Item is a workload with its advice.
type Item struct {
	*workload.Workload
	// Advice is empty where NoAdvice is set.
	Advice annotation.Recommendation
	// RequestsOnly says that the advice came in Crane's format, which has no limits and no reasons.
	RequestsOnly bool
	// NoAdvice says why there is none, and when there will be.
	NoAdvice string
	// Plan is what the advice comes to under the namespace's LimitRanges and HPAs. Quotas and nodes are checked for a change only.
	Plan plan.Plan
	// WithHPA is the Plan with the joint advice, where that differs and passes.
	WithHPA *plan.Plan
	// WithReplicas is set where the HPA's minimum could be lower.
	WithReplicas *plan.MinReplicas
	// Holder is the object that its template is taken from, if that is another.
	Holder *workload.Workload
	// Blocked is the planner's refusal, if it has one that force cannot pass.
	Blocked string
	// Constraints are the LimitRanges and HPAs.
	Constraints workload.Constraints
	// Notes say which settings are refused or have no effect, and what else limits the advice.
	Notes []string
	// ManagedBy names what would revert a change, such as "Argo CD application shop".
	ManagedBy string
	// Undoable says that the workload has a record of an applied change.
	Undoable bool

	suspended bool
	// gap is the kind of NoAdvice.
	gap Gap
}

func newItem(object reduced, rel *related, now time.Time) Item {
	w := object.Workload
	item := Item{Workload: w, Constraints: rel.of(w), ManagedBy: object.managedBy, Undoable: w.Annotations[PreviousKey] != ""}
	item.Undoable = item.Undoable || slices.ContainsFunc(item.Constraints.Targets, func(t workload.Target) bool { return t.Suspended > 0 })
	item.suspended, item.Holder = object.suspended, object.holder
	err := item.readAdvice(rel.recommendations[w.Ref])
	switch item.Advice = recommend.ForTemplate(item.Advice, w, item.Constraints); {
	case err != nil:
		item.gap, item.NoAdvice = OtherGap, err.Error()
	case len(item.Advice.Containers) == 0:
		item.gap, item.NoAdvice = item.whyNoAdvice(object, rel, now)
	}
	item.Notes = item.notes()
	item.makePlans()
	item.planReplicas(object, rel)
	return item
}

func (i *Item) makePlans() {
	// Provisional advice is shown in full, though applying it takes force.
	settled := i.Advice
	settled.Provisional, settled.Containers = false, slices.Clone(settled.Containers)
	for j := range settled.Containers {
		settled.Containers[j].Provisional = false
	}
	var err error
	if i.Plan, err = plan.Make(i.Workload, settled, i.Constraints, plan.Options{}); err != nil {
		i.Blocked = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	if settled.WithHPA != nil && i.Holder == nil {
		if joint, err := plan.Make(i.Workload, settled, i.Constraints, plan.Options{WithHPA: true}); err == nil && len(joint.Retargets) > 0 {
			i.WithHPA = &joint
		}
	}
}
