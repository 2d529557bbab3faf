// Package pools keeps each DaemonSet's history once more for each node pool, and works out each pool's advice.
package pools

import (
	"slices"
	"strings"
	"sync"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Prefix is that of the stored histories.
const Prefix store.Prefix = "pool"

// mostPools bounds those of one DaemonSet. Pods in any other get the advice for the whole.
const mostPools = 8

// Pools holds each pool's history as that of a workload named DAEMONSET=POOL, which no real one can be.
type Pools struct {
	histories *histories.Histories

	mu    sync.Mutex
	names map[workload.Ref][]string // sorted, and never changed in place
}

// New returns Pools with room for so many series.
func New(maxSeries int, problems *problem.Tally) *Pools {
	// Their windows and kills are counted with the whole's, so they get no metrics. The log has all since a checkpoint.
	return &Pools{histories: histories.New(nil, maxSeries, problems, nil), names: map[workload.Ref][]string{}}
}

func inPool(ref workload.Ref, pool string) workload.Ref {
	ref.Name += "=" + pool
	return ref
}

// admit says whether a pool has a history, or may start one.
func (p *Pools) admit(ref workload.Ref, pool string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	at, found := slices.BinarySearch(p.names[ref], pool)
	if !found && len(p.names[ref]) < mostPools {
		p.names[ref], found = slices.Insert(slices.Clone(p.names[ref]), at, pool), true
	}
	return found
}

// AddReport counts the pods that have a pool.
func (p *Pools) AddReport(r *update.Report) {
	pooled := *r
	pooled.Pods = nil
	for _, pod := range r.Pods {
		if pod.Pool != "" && p.admit(pod.Workload, pod.Pool) {
			pooled.Pods = append(pooled.Pods, update.Pod{Usage: pod.Usage, Workload: inPool(pod.Workload, pod.Pool)})
		}
	}
	if len(pooled.Pods) > 0 {
		p.histories.AddReport(&pooled)
	}
}

// AddUrgent counts a kill or a warning in a pod that has a pool.
func (p *Pools) AddUrgent(u update.Urgent) {
	if u.Pool != "" && u.OutOfMemory() && p.admit(u.Workload, u.Pool) {
		u.Workload = inPool(u.Workload, u.Pool)
		p.histories.AddUrgent(u)
	}
}

// Advise lets a DaemonSet's old pools go, and returns the advice for those that have settled, if there are several.
func (p *Pools) Advise(in recommend.Input, harms func(pool string) map[string]*annotation.Harm) (advice []annotation.Pool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ref := in.Workload.Ref
	names := slices.Clone(p.names[ref])
	for _, name := range p.names[ref] {
		p.histories.Edit(inPool(ref, name), func(r *histories.Record) bool {
			in.Series, in.Harms = r.Series, harms(name)
			recommend.NoteTemplate(in)
			if recommend.Expire(in, 0); len(r.Series) == 0 {
				names = slices.DeleteFunc(names, func(other string) bool { return other == name })
			} else if len(names) > 1 {
				advice = recommend.AppendPool(advice, name, in)
			}
			return false
		})
	}
	if p.names[ref] = names; len(names) == 0 {
		delete(p.names, ref)
	}
	return advice
}

// Entries lists every history for a checkpoint.
func (p *Pools) Entries() []store.Entry {
	entries := p.histories.Entries()
	for i := range entries {
		entries[i].Key.Prefix = Prefix
	}
	return entries
}

// Restore takes back a stored history.
func (p *Pools) Restore(key store.Key, value store.Value) error {
	whole := key.Ref
	var pool string
	if whole.Name, pool, _ = strings.Cut(whole.Name, "="); !p.admit(whole, pool) {
		return nil
	}
	return p.histories.Restore(key, value)
}
