package publish

import (
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// rounds is a work queue's order: whatever waits is sorted and taken as one round. Each write stores its workload
// first, which is far cheaper in the ledger's order.
type rounds struct {
	sort          func([]workload.Ref)
	current, next []workload.Ref
}

func (r *rounds) Push(ref workload.Ref) { r.next = append(r.next, ref) }
func (r *rounds) Touch(workload.Ref)    {}
func (r *rounds) Len() int              { return len(r.current) + len(r.next) }

func (r *rounds) Pop() (first workload.Ref) {
	if len(r.current) == 0 {
		r.current, r.next = r.next, nil
		r.sort(r.current)
	}
	first, r.current = r.current[0], r.current[1:]
	return first
}
