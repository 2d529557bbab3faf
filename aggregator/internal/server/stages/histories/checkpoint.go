package histories

import (
	"context"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// Restore takes back a stored Record, in place of any earlier one.
func (h *Histories) Restore(key store.Key, value store.Value) error {
	record, err := decode(value)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if earlier := h.entries[key.Ref]; earlier != nil {
		h.series -= len(earlier.Series)
		h.remove(key.Ref)
	}
	e := &entry{Record: record, position: value.Position, outdated: value.Outdated}
	h.put(key.Ref, e)
	h.closed.unload(e)
	h.series += len(record.Series)
	return nil
}

// Entries lists every Record for a checkpoint.
func (h *Histories) Entries() []store.Entry {
	refs := h.Workloads()
	entries := make([]store.Entry, len(refs))
	for i, ref := range refs {
		entries[i] = h.entry(ref)
	}
	return entries
}

// SaveEdited stores one Record if Edit has changed it since it was last stored.
func (h *Histories) SaveEdited(ctx context.Context, ref workload.Ref) error {
	h.mu.Lock()
	e := h.entries[ref]
	edited := e != nil && e.edited
	h.mu.Unlock()
	if !edited {
		return nil
	}
	return h.store.Put(ctx, h.entry(ref))
}

func (h *Histories) entry(ref workload.Ref) store.Entry {
	return store.Entry{Key: historyKey(ref), Encode: func() (store.Value, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.value(ref)
	}}
}

func historyKey(ref workload.Ref) store.Key { return store.Key{Prefix: store.History, Ref: ref} }

// value needs the lock.
func (h *Histories) value(ref workload.Ref) (value store.Value, err error) {
	if e := h.entries[ref]; e != nil {
		h.closed.with(e, func() { value, err = h.encoder.encode(e.Record) })
		value.Position, e.edited = e.position, false
	}
	return value, err
}
