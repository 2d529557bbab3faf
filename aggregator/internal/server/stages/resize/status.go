package resize

import (
	"cmp"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Status sums up what the advice last said of each workload. It is nil where nothing is resized.
func (r *Resizer) Status() *api.Resizing {
	if !r.enabled() {
		return nil
	}
	members := map[api.ResizingGroup][]workload.Ref{}
	r.mu.Lock()
	for ref, a := range r.advice {
		if told := a.Advice.Resizing; told.State != "" {
			group := api.ResizingGroup{Mode: told.Mode, State: told.State, Reason: told.Reason}
			members[group] = append(members[group], ref)
		}
	}
	r.mu.Unlock()
	status := &api.Resizing{Groups: []api.ResizingGroup{}}
	if r.pause.Synced() {
		status.Pause = r.pause.State()
	}
	for group, refs := range members {
		group.Workloads = len(refs)
		group.Example = slices.MinFunc(refs, func(a, b workload.Ref) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		status.Groups = append(status.Groups, group)
	}
	order := []annotation.State{annotation.StandingBack, annotation.Waiting, annotation.Acting}
	slices.SortFunc(status.Groups, func(a, b api.ResizingGroup) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), b.Workloads-a.Workloads, cmp.Compare(a.Mode, b.Mode), cmp.Compare(a.Reason, b.Reason))
	})
	return status
}
