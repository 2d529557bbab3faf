package publish

import (
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/ledger"
	"github.com/snug-dev/snug/aggregator/internal/workload"
)

// rounds is a work queue's order: whatever waits is taken as one round, in the order of the checkpoints. Each write
// stores its workload first, and NATS takes that far more cheaply in this order.
type rounds struct{ current, next []workload.Ref }

func (r *rounds) Push(ref workload.Ref) { r.next = append(r.next, ref) }
func (r *rounds) Touch(workload.Ref)    {}
func (r *rounds) Len() int              { return len(r.current) + len(r.next) }

func (r *rounds) Pop() (first workload.Ref) {
	if len(r.current) == 0 {
		r.current, r.next = r.next, nil
		slices.SortFunc(r.current, ledger.Compare)
	}
	first, r.current = r.current[0], r.current[1:]
	return first
}
