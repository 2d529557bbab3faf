package histories

import (
	"slices"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// MarkLost is for a start that found stored state lost. It is given the advice that stands in the API server, and marks
// each workload whose history is gone or is from an older checkpoint. It returns those.
func (h *Histories) MarkLost(published map[workload.Ref]annotation.Recommendation, now time.Time) (lost []workload.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ref := range published {
		if h.entries[ref] == nil {
			h.put(ref, &entry{Record: Record{Series: map[string]*history.Series{}}, outdated: true})
		}
	}
	for ref, e := range h.entries {
		if !e.outdated {
			continue
		}
		advice, found := published[ref]
		if !found {
			advice = e.Published.Advice
		}
		e.Loss, e.outdated = &recommend.Loss{Time: now, Advice: advice}, false
		lost = append(lost, ref)
	}
	slices.SortFunc(lost, func(a, b workload.Ref) int { return strings.Compare(a.String(), b.String()) })
	return lost
}
