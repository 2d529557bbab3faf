// Package histories holds every workload's history and last published advice, and checkpoints them.
package histories

import (
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/tempfile"
)

// Record is what is known of one workload.
type Record struct {
	Series    map[string]*history.Series
	Published recommend.Published
	// Loss is set for a while after stored history was lost.
	Loss *recommend.Loss
	// Gone says that the workload no longer exists, so that its series make room when that is short. It is not stored.
	Gone bool
}

// HasHistory is false where only past peaks are left, from which no advice can be made.
func (r *Record) HasHistory() bool {
	for _, series := range r.Series {
		if !series.OnlyPeaks() {
			return true
		}
	}
	return false
}

func (r *Record) empty() bool { return len(r.Series) == 0 && r.Loss == nil }

type entry struct {
	Record
	// closed has the days that the Record lacks while it is not in use.
	closed tempfile.Piece
	// position is that of the last report counted here.
	position store.Position
	// edited says that Edit has changed the Record since it was last stored.
	edited bool
	// outdated says that it was restored from an older checkpoint than the last.
	outdated bool
}

// Histories has a Record for each workload with history.
//
// One lock guards it all. That makes a report count whole or not at all in any checkpoint, and costs little:
// the largest cluster keeps it held for a small part of the time, in turns of well under a millisecond.
type Histories struct {
	store     *store.Store
	maxSeries int
	problems  *problem.Tally

	windows, kills prometheus.Counter

	mu      sync.Mutex
	entries map[workload.Ref]*entry
	// gone and groups are those of the entries that may have to make room, and evicted those that have.
	gone, groups map[workload.Ref]*entry
	evicted      []workload.Ref
	series       int
	encoder      encoder
	closed       closedDays
	// refused says, for a while, why a workload or one of its containers got no series.
	refused *cache.LRUExpireCache
}

// New returns empty Histories.
func New(st *store.Store, maxSeries int, problems *problem.Tally, metrics prometheus.Registerer) *Histories {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Histories{
		store: st, maxSeries: maxSeries, problems: problems, closed: closedDays{problems: problems},
		entries: map[workload.Ref]*entry{}, gone: map[workload.Ref]*entry{}, groups: map[workload.Ref]*entry{},
		refused: cache.NewLRUExpireCache(mostRefusals),
		windows: counter("snug_aggregator_container_windows_total", "Containers' windows counted."),
		kills:   counter("snug_aggregator_oom_kills_total", "OOM kills and evictions counted."),
	}
}

func (h *Histories) put(ref workload.Ref, e *entry) {
	if h.entries[ref] = e; ref.IsGroup() {
		h.groups[ref] = e
	}
}

func (h *Histories) remove(ref workload.Ref) {
	h.closed.free(h.entries[ref])
	delete(h.entries, ref)
	delete(h.gone, ref)
	delete(h.groups, ref)
}

// Has says whether a workload has a Record.
func (h *Histories) Has(ref workload.Ref) bool { return h.ViewFacts(ref, func(*Record) {}) }

// ViewFacts is a quick View for what needs no usage, such as the advice, kills and sizes. The Series lack their closed days.
func (h *Histories) ViewFacts(ref workload.Ref, read func(*Record)) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.entries[ref]
	if e != nil {
		read(&e.Record)
	}
	return e != nil
}

// View calls read with a workload's Record, and says whether there is one. Read must be quick and keep no Series.
func (h *Histories) View(ref workload.Ref, read func(Record)) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.entries[ref]
	if e != nil {
		h.closed.with(e, func() { read(e.Record) })
	}
	return e != nil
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
	h.closed.with(e, func() { e.edited = edit(&e.Record) || e.edited })
	h.series += len(e.Series) - before
	delete(h.gone, ref)
	if e.empty() {
		h.remove(ref)
	} else if e.Gone {
		h.gone[ref] = e
	}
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
