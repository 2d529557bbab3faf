package oom

import (
	"maps"
	"slices"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// hold is how long a kill waits for a pod's status to name its container. Those that are never
	// named belong to another node on the same kernel, as in kind.
	hold = 10 * time.Minute
	// maxWaiting bounds the kills that wait.
	maxWaiting = 1024
	// grace is how long a lesser source leaves eBPF to tell of the same kill, and tell more.
	grace = time.Second
)

// Sighting is one source's word of a kill. (ContainerID, Ordinal) says which kill.
type Sighting struct {
	ContainerID string
	Ordinal     uint32
	// PodUID is as in the cgroup's name.
	PodUID string
	At     time.Time
	Source report.Source
	Cause  report.Cause
	// Inner is set for a kill at a limit that the container put on a part of itself. More memory
	// for the container would not help, so it gives no record.
	Inner bool
	// Retold is set for a kill from before this agent started.
	Retold bool
	// These are zero where the source does not know them.
	Limit, Usage unit.Bytes
	Process      string
}

// Ledger lets each kill through once, from the best source that saw it.
type Ledger struct {
	best     report.Source
	waiting  []waiting
	recorded map[string]recorded // by container ID
}

type waiting struct {
	Sighting
	due, expires time.Time
}

type recorded struct {
	// The highest ordinals so far. Inner kills have their own, since a later real one can share it.
	ordinal, inner uint32
	at             time.Time
}

// NewLedger returns a ledger for a node whose best source is the one given.
func NewLedger(best report.Source) *Ledger {
	return &Ledger{best: best, recorded: map[string]recorded{}}
}

// Add takes in a sighting.
func (l *Ledger) Add(now time.Time, sighting Sighting) {
	if l.has(sighting) {
		return
	}
	due := now
	if l.best > report.Source_SOURCE_COUNTER && sighting.Source < l.best {
		due = now.Add(grace)
	}
	if len(l.waiting) == maxWaiting {
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, waiting{sighting, due, now.Add(hold)})
}

// has takes a source that cannot tell an inner kill from a real one to mean the inner one.
func (l *Ledger) has(s Sighting) bool {
	r := l.recorded[s.ContainerID]
	return s.Ordinal <= r.ordinal || s.Source <= report.Source_SOURCE_COUNTER && s.Ordinal <= r.inner
}

// Settle offers each new kill that is due to record, which returns false if it does not know the container yet.
func (l *Ledger) Settle(now time.Time, record func(Sighting) bool) { l.settle(now, now, record) }

// Flush is Settle without waiting for a better source.
func (l *Ledger) Flush(now time.Time, record func(Sighting) bool) {
	l.settle(now, now.Add(grace), record)
}

func (l *Ledger) settle(now, dueBy time.Time, record func(Sighting) bool) {
	l.waiting = slices.DeleteFunc(l.waiting, func(w waiting) bool {
		switch {
		case l.has(w.Sighting), now.After(w.expires):
			return true
		case w.due.After(dueBy), !w.Inner && !record(w.Sighting):
			return false
		}
		r := l.recorded[w.ContainerID]
		if r.at = now; w.Inner {
			r.inner = max(r.inner, w.Ordinal)
		} else {
			r.ordinal = w.Ordinal
		}
		l.recorded[w.ContainerID] = r
		return true
	})
}

// Forget drops old records of the containers that no source can tell of again.
func (l *Ledger) Forget(now time.Time, known func(containerID string) bool) {
	maps.DeleteFunc(l.recorded, func(id string, r recorded) bool { return now.Sub(r.at) > hold && !known(id) })
}
