package change

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// This file changes a scaler's least number of replicas. The workload's record is written before the minimum falls, and
// removed after it has risen again, so that a change which is cut short can always be undone.

// MinField is the field of the spec that has the least number of replicas.
func (s *Scaler) MinField() string {
	if s.isKEDA() {
		return "minReplicaCount"
	}
	return "minReplicas"
}

func (s *Scaler) minimum(object *unstructured.Unstructured) int32 {
	n, _, _ := unstructured.NestedInt64(object.Object, "spec", s.MinField())
	return int32(n)
}

// planMinimum finds the object to edit for the plan's MinReplicas, or refuses.
func (b *Batch) planMinimum(ctx context.Context, c *Change) {
	m := c.Plan.MinReplicas
	if m == nil {
		return
	}
	s, err := b.client.scaler(ctx, scalerRef(c.Item.Namespace, m.Target))
	if err != nil {
		c.refuse("", "%s cannot be read: %v", s, err)
		return
	}
	if c.MinScaler = s; s.minimum(s.Object) != m.Before {
		c.refuse("", "%s does not have a %s of %d: it may have just been edited", s, s.MinField(), m.Before)
	}
	if by := workloads.ManagedBy(s.Object); by != "" && by != c.Item.ManagedBy && !b.options.ForSource {
		c.refuse(plan.Managed, "%s manages %s and would revert the change", by, s)
	}
	if !c.Plan.TemplateChanged() {
		c.Effect = fmt.Sprintf("%s then keeps at least %d pods.", s, m.After)
	}
}

// restoreMinimum plans the way back, and names a minimum that someone has set since.
func (c *Change) restoreMinimum(r record) (back *plan.MinReplicas, edited []string) {
	targets := c.Item.Constraints.Targets
	switch {
	case r.MinReplicas == nil:
		return nil, nil
	case len(targets) == 0:
		return nil, []string{"its HPA, or taken it away or out of your sight,"}
	case targets[0].MinReplicas == r.MinReplicas.Before:
		return nil, nil
	case targets[0].MinReplicas != r.MinReplicas.After:
		edited = []string{"the least number of replicas of " + targets[0].Scaler()}
	}
	return &plan.MinReplicas{Target: targets[0], Before: targets[0].MinReplicas, After: r.MinReplicas.Before}, edited
}

func (c *Change) minimumOperations() []plan.Operation {
	e := editor{object: c.MinScaler.Object, guarded: true}
	e.swap(c.Plan.MinReplicas.Before, c.Plan.MinReplicas.After, "spec", c.MinScaler.MinField())
	return e.operations
}

func (c *Client) tryMinimum(ctx context.Context, change *Change) error {
	if change.MinScaler == nil {
		return nil
	}
	if _, err := c.dryRun(ctx, change.MinScaler.Ref, change.minimumOperations()); err != nil {
		return fmt.Errorf("%s cannot be patched: %w", change.MinScaler, err)
	}
	return nil
}

func (c *Client) writeMinimum(ctx context.Context, change *Change) error {
	s := change.MinScaler
	if s == nil {
		return nil
	}
	err := c.write(ctx, s.Ref, change.minimumOperations(), func(now *unstructured.Unstructured) (bool, error) {
		return s.minimum(now) == change.Plan.MinReplicas.After, nil
	})
	switch {
	case err == nil && change.options.Undo:
		change.note(c.giveBack(ctx, s.Ref, change.undone.ScalerOwners))
	case err == nil, change.options.Undo && apierrors.IsInvalid(err): // nothing is written yet, so it is planned again
	case change.options.Undo:
		return fmt.Errorf("%s cannot be patched: %w", s, err)
	default:
		return fmt.Errorf("the workload is changed, but not %s, which the same command finishes: %v", s, err)
	}
	return err
}
