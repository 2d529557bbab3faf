package oom

import (
	"maps"
	"slices"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// pendingTTL is how long a kill waits for a pod's status to name its container. Those that are never
	// named belong to another node on the same kernel, as in kind.
	pendingTTL = 10 * time.Minute
	// maxPending bounds the kills that wait.
	maxPending = 1024
	// grace is how long a lesser source leaves eBPF to report the same kill, with more detail.
	grace = time.Second
)

// Kill is an OOM kill as one source saw it. (ContainerID, Ordinal) says which kill.
type Kill struct {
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

// Deduplicator lets each kill through once, from the best source that saw it.
type Deduplicator struct {
	best     report.Source
	pending  []pendingKill
	recorded map[string]recorded // by container ID
}

type pendingKill struct {
	Kill
	due, expires time.Time
}

type recorded struct {
	// The highest ordinals so far. Inner kills have their own, since a later real one can share it.
	ordinal, inner uint32
	at             time.Time
}

// NewDeduplicator returns one for a node whose best source is the one given.
func NewDeduplicator(best report.Source) *Deduplicator {
	return &Deduplicator{best: best, recorded: map[string]recorded{}}
}

// Add takes in a kill.
func (d *Deduplicator) Add(now time.Time, kill Kill) {
	if d.isDuplicate(kill) {
		return
	}
	due := now
	if d.best > report.Source_SOURCE_COUNTER && kill.Source < d.best {
		due = now.Add(grace)
	}
	if len(d.pending) == maxPending {
		d.pending = slices.Delete(d.pending, 0, 1)
	}
	d.pending = append(d.pending, pendingKill{kill, due, now.Add(pendingTTL)})
}

// isDuplicate takes a source that cannot tell an inner kill from a real one to mean the inner one.
func (d *Deduplicator) isDuplicate(k Kill) bool {
	r := d.recorded[k.ContainerID]
	return k.Ordinal <= r.ordinal || k.Source <= report.Source_SOURCE_COUNTER && k.Ordinal <= r.inner
}

// Emit offers each new kill that is due to record, which returns false if it does not know the container yet.
func (d *Deduplicator) Emit(now time.Time, record func(Kill) bool) { d.emit(now, now, record) }

// Flush is Emit without waiting for a better source.
func (d *Deduplicator) Flush(now time.Time, record func(Kill) bool) {
	d.emit(now, now.Add(grace), record)
}

func (d *Deduplicator) emit(now, dueBy time.Time, record func(Kill) bool) {
	d.pending = slices.DeleteFunc(d.pending, func(p pendingKill) bool {
		switch {
		case d.isDuplicate(p.Kill), now.After(p.expires):
			return true
		case p.due.After(dueBy), !p.Inner && !record(p.Kill):
			return false
		}
		r := d.recorded[p.ContainerID]
		if r.at = now; p.Inner {
			r.inner = max(r.inner, p.Ordinal)
		} else {
			r.ordinal = p.Ordinal
		}
		d.recorded[p.ContainerID] = r
		return true
	})
}

// Forget drops old records of the containers that no source can report again.
func (d *Deduplicator) Forget(now time.Time, known func(containerID string) bool) {
	maps.DeleteFunc(d.recorded, func(id string, r recorded) bool { return now.Sub(r.at) > pendingTTL && !known(id) })
}
