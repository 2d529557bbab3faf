package histories

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Restore takes back a Record that Save stored.
func (h *Histories) Restore(ref workload.Ref, value store.Value) error {
	record, err := decode(value.Data)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if earlier := h.entries[ref]; earlier != nil {
		h.series -= len(earlier.Series)
	}
	h.entries[ref] = &entry{Record: record, position: value.Position}
	h.series += len(record.Series)
	return nil
}

// Save stores every Record that has changed. When it succeeds, all that was counted before the call is stored.
// It goes on past a value that NATS refuses, but not past a NATS that is away.
func (h *Histories) Save(ctx context.Context) (refusal error) {
	var empty, rest []workload.Ref
	for _, ref := range h.Workloads() {
		h.View(ref, func(record Record) {
			if len(record.Series) == 0 {
				empty = append(empty, ref)
			} else {
				rest = append(rest, ref)
			}
		})
	}
	h.SortForSaving(rest)
	// Deletes come first, or a full bucket would never get its space back.
	for _, ref := range append(empty, rest...) {
		if err := h.save(ctx, ref); store.IsRefusal(err) {
			refusal = cmp.Or(refusal, err)
		} else if err != nil {
			return err
		}
	}
	return refusal
}

// SortForSaving puts workloads in the order in which they are cheapest to store.
func (h *Histories) SortForSaving(refs []workload.Ref) { h.store.SortByAge(store.History, refs) }

// SaveEdited stores one Record if Edit has changed it since it was last stored.
func (h *Histories) SaveEdited(ctx context.Context, ref workload.Ref) error {
	h.mu.Lock()
	e := h.entries[ref]
	edited := e != nil && e.editedVersion > e.savedVersion
	h.mu.Unlock()
	if !edited {
		return nil
	}
	return h.save(ctx, ref)
}

// save stores one Record if it has changed, or deletes it if no series is left.
func (h *Histories) save(ctx context.Context, ref workload.Ref) error {
	h.mu.Lock()
	e := h.entries[ref]
	h.mu.Unlock()
	if e == nil {
		return nil
	}
	e.saving.Lock()
	defer e.saving.Unlock()

	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	value, version, err := h.snapshot(e, buffer)
	if err != nil {
		return fmt.Errorf("encode %s: %record", ref, err)
	}
	key := store.Key{Prefix: store.History, Ref: ref}
	switch {
	case version == 0:
		return nil
	case value.Data == nil:
		err = h.store.Delete(ctx, key)
	default:
		err = h.store.Put(ctx, key, value)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	e.savedVersion = version
	if value.Data == nil && e.version == version {
		delete(h.entries, ref)
	}
	return nil
}

// snapshot returns version 0 if there is nothing to store.
func (h *Histories) snapshot(e *entry, buffer *[]byte) (value store.Value, version uint64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.version == e.savedVersion {
		return value, 0, nil
	}
	if len(e.Series) > 0 {
		*buffer, err = encodeToFit((*buffer)[:0], e.Record)
		value = store.Value{Position: e.position, Data: *buffer}
	}
	return value, e.version, err
}

// encodeToFit gives up a workload's oldest days rather than have a value that NATS never takes, and so a log that is
// never trimmed. That needs dozens of containers and a history of months.
func encodeToFit(buf []byte, record Record) ([]byte, error) {
	const day = 24 * time.Hour
	for keep := 365 * day; ; keep = keep * 9 / 10 {
		data, err := encode(buf, record)
		if err != nil || len(data) <= store.MaxValueSize || keep < day {
			return data, err
		}
		for _, series := range record.Series {
			series.Expire(series.Last(), history.Retention{Usage: keep, Kills: math.MaxInt64})
		}
	}
}

// encode appends pieces that each start with their length: the published advice as JSON, then each container's name
// and series.
func encode(buf []byte, record Record) ([]byte, error) {
	published, err := json.Marshal(record.Published)
	if err != nil {
		return nil, err
	}
	buf = protowire.AppendBytes(buf, published)
	series := buffers.Get().(*[]byte)
	defer buffers.Put(series)
	for _, name := range slices.Sorted(maps.Keys(record.Series)) {
		if *series, err = record.Series[name].AppendBinary((*series)[:0]); err != nil {
			return nil, err
		}
		buf = protowire.AppendBytes(protowire.AppendString(buf, name), *series)
	}
	return buf, nil
}

func decode(data []byte) (Record, error) {
	var pieces [][]byte
	for len(data) > 0 {
		piece, n := protowire.ConsumeBytes(data)
		if n < 0 {
			return Record{}, fmt.Errorf("split history: %record", protowire.ParseError(n))
		}
		pieces, data = append(pieces, piece), data[n:]
	}
	if len(pieces)%2 == 0 {
		return Record{}, fmt.Errorf("history has %d pieces", len(pieces))
	}
	record := Record{Series: map[string]*history.Series{}}
	if err := json.Unmarshal(pieces[0], &record.Published); err != nil {
		return Record{}, fmt.Errorf("decode published advice: %record", err)
	}
	for pair := range slices.Chunk(pieces[1:], 2) {
		series := &history.Series{}
		err := series.UnmarshalBinary(pair[1])
		if errors.Is(err, history.ErrVersion) {
			err = fmt.Errorf("%record: %record", store.ErrNewer, err)
		}
		if err != nil {
			return Record{}, fmt.Errorf("decode container %s: %record", pair[0], err)
		}
		record.Series[string(pair[0])] = series
	}
	return record, nil
}
