// Package histories holds every workload's history and last published advice in memory, and checkpoints them.
package histories

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// maxContainers keeps one workload's checkpoint well under NATS's 1 MiB.
const maxContainers = 64

// matureAfter is when a history is so long that one ordinary minute hardly moves its advice.
const matureAfter = 48 * time.Hour

// Record is what is known of one workload.
type Record struct {
	Series    map[string]*history.Series
	Published recommend.Published
}

type entry struct {
	Record
	// position is that of the last report counted here.
	position store.Position
	// The entry needs a checkpoint while these differ.
	version, savedVersion uint64
	saving                sync.Mutex
}

// Histories has a Record for each workload with history.
//
// One lock guards it all. That makes a report count whole or not at all in any checkpoint, and costs little:
// the largest cluster keeps it held for a small part of the time, in turns of well under a millisecond.
type Histories struct {
	store     *store.Store
	maxSeries int

	mu      sync.Mutex
	entries map[workload.Ref]*entry
	series  int
}

// New returns an empty Histories.
func New(st *store.Store, maxSeries int) *Histories {
	return &Histories{store: st, maxSeries: maxSeries, entries: map[workload.Ref]*entry{}}
}

// Sample is one pod's usage, with its workload.
type Sample struct {
	Workload workload.Ref
	Pod      *report.PodUsage
	// Quiet is set by Count, for usage that gives no cause to raise the advice.
	Quiet bool
}

// Count adds one report's samples, but to no workload whose checkpoint already held that report.
// The error says which series there was no room for; the others are counted.
func (h *Histories) Count(at store.Position, start, end time.Time, samples []Sample) (refused error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	counted := make([]*entry, 0, 256)
	for i := range samples {
		sample := &samples[i]
		e := h.entries[sample.Workload]
		if e != nil && e.position.Covers(at) {
			continue
		}
		sample.Quiet = true
		for _, usage := range sample.Pod.GetContainers() {
			opened, series, err := h.open(e, sample.Workload, usage.GetContainer().GetName())
			if err != nil {
				refused = err
				continue
			}
			e, counted = opened, append(counted, opened)
			peaked := series.Add(start, end, usage)
			sample.Quiet = sample.Quiet && !peaked && e.Published.Covers(usage) && start.Sub(series.First()) > matureAfter
		}
	}
	// Only now, since a report may have several pods of one workload.
	for _, e := range counted {
		e.position = at
		e.version++
	}
	return refused
}

// CountKill adds a kill, and says whether it was news.
func (h *Histories) CountKill(ref workload.Ref, container *report.Container, kill *report.Kill) (isNew bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, series, err := h.open(h.entries[ref], ref, container.GetName())
	if err != nil {
		return false, err
	}
	e.version++
	return series.AddKill(kill), nil
}

// CountPeak adds the memory that an early warning saw.
func (h *Histories) CountPeak(ref workload.Ref, container *report.Container, at time.Time, unreclaimable unit.Bytes) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, series, err := h.open(h.entries[ref], ref, container.GetName())
	if err != nil {
		return err
	}
	e.version++
	series.AddPeak(at, unreclaimable)
	return nil
}

// open finds or makes a series, and the workload's entry too if e is nil.
func (h *Histories) open(e *entry, ref workload.Ref, container string) (*entry, *history.Series, error) {
	if e != nil && e.Series[container] != nil {
		return e, e.Series[container], nil
	}
	if h.series >= h.maxSeries {
		return nil, nil, fmt.Errorf("no room for container %s of %s: there are %d series", container, ref, h.series)
	}
	if e == nil {
		e = &entry{Record: Record{Series: map[string]*history.Series{}}}
		h.entries[ref] = e
	}
	if len(e.Series) >= maxContainers {
		return nil, nil, fmt.Errorf("no room for container %s of %s: a workload has at most %d", container, ref, maxContainers)
	}
	e.Series[container] = &history.Series{}
	h.series++
	return e, e.Series[container], nil
}

// View calls read with a workload's Record, and says whether there is one. Read must be quick and keep no Series.
func (h *Histories) View(ref workload.Ref, read func(Record)) bool {
	return h.Edit(ref, func(r *Record) bool { read(*r); return false })
}

// Edit is View for a function that may change the Record, and says whether it did. It may remove series but add none.
func (h *Histories) Edit(ref workload.Ref, edit func(*Record) (changed bool)) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.entries[ref]
	if e == nil {
		return false
	}
	before := len(e.Series)
	if edit(&e.Record) {
		e.version++
	}
	h.series += len(e.Series) - before
	return true
}

// Workloads returns those that have a Record, in no order.
func (h *Histories) Workloads() []workload.Ref {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.AppendSeq(make([]workload.Ref, 0, len(h.entries)), maps.Keys(h.entries))
}

// Size returns the numbers of workloads and of series, and the most series that there may be.
func (h *Histories) Size() (workloads, series, maxSeries int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.entries), h.series, h.maxSeries
}
