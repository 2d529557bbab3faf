package histories

import (
	"math"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// This file makes room for a new series. A group's name may differ in every run after all, so groups have a share of
// their own, and give way to other workloads.

const (
	// groupsShare is the part of --max-series that there may be groups.
	groupsShare = 10
	// A victim is the best of so many, since the lock is held.
	mostCandidates = 200
)

// makeRoom drops history until one more series fits: of workloads that are gone, and then of groups.
func (h *Histories) makeRoom(needs workload.Ref) bool {
	if needs.IsGroup() && h.groups[needs] == nil && len(h.groups) >= max(h.maxSeries/groupsShare, 1) {
		h.evict(h.groups, needs)
	}
	for h.series >= h.maxSeries {
		if !h.evict(h.gone, needs) && !h.evict(h.groups, needs) {
			return false
		}
	}
	return true
}

func (h *Histories) evict(candidates map[workload.Ref]*entry, spared workload.Ref) (found bool) {
	var victim workload.Ref
	least, looked := int64(math.MaxInt64), 0
	for ref, e := range candidates {
		if worth := e.worth(); ref != spared && worth < least {
			victim, least, found = ref, worth, true
		}
		if looked++; looked == mostCandidates {
			break
		}
	}
	if found {
		h.series -= len(h.entries[victim].Series)
		h.evicted = append(h.evicted, victim)
		h.remove(victim)
	}
	return found
}

// worth is when a history was last added to, and later by as long as it reaches back. A name of one run is worth least.
func (e *entry) worth() (unix int64) {
	for _, s := range e.Series {
		var length time.Duration
		if !s.First().IsZero() {
			length = s.Last().Sub(s.First())
		}
		unix = max(unix, s.Last().Add(length).Unix())
	}
	return unix
}

// Evicted returns the workloads whose history has made room since the last call.
func (h *Histories) Evicted() (refs []workload.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	refs, h.evicted = h.evicted, nil
	return refs
}
