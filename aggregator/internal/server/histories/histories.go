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

// Account is what is known of one workload.
type Account struct {
	Series    map[string]*history.Series
	Published recommend.Published
}

type entry struct {
	Account
	// position is that of the last report counted here.
	position store.Position
	// The entry needs a checkpoint while these differ.
	version, savedVersion uint64
	saving                sync.Mutex
}

// Ledger has an Account for each workload with history.
//
// One lock guards it all. That makes a report count whole or not at all in any checkpoint, and costs little:
// the largest cluster keeps it held for a small part of the time, in turns of well under a millisecond.
type Ledger struct {
	store     *store.Store
	maxSeries int

	mu      sync.Mutex
	entries map[workload.Ref]*entry
	series  int
}

// New returns an empty Ledger.
func New(st *store.Store, maxSeries int) *Ledger {
	return &Ledger{store: st, maxSeries: maxSeries, entries: map[workload.Ref]*entry{}}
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
func (l *Ledger) Count(at store.Position, start, end time.Time, samples []Sample) (refused error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	counted := make([]*entry, 0, 256)
	for i := range samples {
		sample := &samples[i]
		e := l.entries[sample.Workload]
		if e != nil && e.position.Covers(at) {
			continue
		}
		sample.Quiet = true
		for _, usage := range sample.Pod.GetContainers() {
			opened, series, err := l.open(e, sample.Workload, usage.GetContainer().GetName())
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
func (l *Ledger) CountKill(ref workload.Ref, container *report.Container, kill *report.Kill) (isNew bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, series, err := l.open(l.entries[ref], ref, container.GetName())
	if err != nil {
		return false, err
	}
	e.version++
	return series.AddKill(kill), nil
}

// CountPeak adds the memory that an early warning saw.
func (l *Ledger) CountPeak(ref workload.Ref, container *report.Container, at time.Time, unreclaimable unit.Bytes) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, series, err := l.open(l.entries[ref], ref, container.GetName())
	if err != nil {
		return err
	}
	e.version++
	series.AddPeak(at, unreclaimable)
	return nil
}

// open finds or makes a series, and the workload's entry too if e is nil.
func (l *Ledger) open(e *entry, ref workload.Ref, container string) (*entry, *history.Series, error) {
	if e != nil && e.Series[container] != nil {
		return e, e.Series[container], nil
	}
	if l.series >= l.maxSeries {
		return nil, nil, fmt.Errorf("no room for container %s of %s: there are %d series", container, ref, l.series)
	}
	if e == nil {
		e = &entry{Account: Account{Series: map[string]*history.Series{}}}
		l.entries[ref] = e
	}
	if len(e.Series) >= maxContainers {
		return nil, nil, fmt.Errorf("no room for container %s of %s: a workload has at most %d", container, ref, maxContainers)
	}
	e.Series[container] = &history.Series{}
	l.series++
	return e, e.Series[container], nil
}

// View calls read with a workload's Account, and says whether there is one. Read must be quick and keep no Series.
func (l *Ledger) View(ref workload.Ref, read func(Account)) bool {
	return l.Edit(ref, func(a *Account) bool { read(*a); return false })
}

// Edit is View for a function that may change the Account, and says whether it did. It may remove series but add none.
func (l *Ledger) Edit(ref workload.Ref, edit func(*Account) (changed bool)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[ref]
	if e == nil {
		return false
	}
	before := len(e.Series)
	if edit(&e.Account) {
		e.version++
	}
	l.series += len(e.Series) - before
	return true
}

// Workloads returns those that have an Account, in no order.
func (l *Ledger) Workloads() []workload.Ref {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.AppendSeq(make([]workload.Ref, 0, len(l.entries)), maps.Keys(l.entries))
}

// Size returns the numbers of workloads and of series, and the most series that there may be.
func (l *Ledger) Size() (workloads, series, maxSeries int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries), l.series, l.maxSeries
}
