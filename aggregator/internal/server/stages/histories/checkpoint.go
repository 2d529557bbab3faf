package histories

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
	"unique"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Restore takes back a stored Record, in place of any earlier one.
func (h *Histories) Restore(key store.Key, value store.Value) error {
	read := decode
	if value.Format1 {
		read = decodeFormat1
	}
	record, err := read(value.Data)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if earlier := h.entries[key.Ref]; earlier != nil {
		h.series -= len(earlier.Series)
	}
	h.put(key.Ref, &entry{Record: record, position: value.Position, outdated: value.Outdated})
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

// value needs the lock. The store is done with each value before it asks for the next, so one buffer serves.
func (h *Histories) value(ref workload.Ref) (value store.Value, err error) {
	if e := h.entries[ref]; e != nil {
		h.buffer, err = encodeToFit(h.buffer[:0], e.Record)
		value, e.edited = store.Value{Position: e.position, Data: h.buffer}, false
	}
	return value, err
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
			series.Expire(series.Last(), history.Retention{Usage: keep, Kills: math.MaxInt64, Peaks: recommend.PeakMemory})
		}
	}
}

func encode(buf []byte, record Record) ([]byte, error) {
	p := record.Published
	advice, err := p.Advice.Encode()
	if err != nil {
		return nil, err
	}
	out := &stored.Workload{Published: &stored.Published{
		Advice: advice, Lowered: stored.Millis(p.Lowered), Killed: stored.Millis(p.Killed),
		Rules: p.Rules, Template: p.Template, TemplateChanged: stored.Millis(p.TemplateChanged),
	}}
	if loss := record.Loss; loss != nil {
		out.Loss = &stored.Loss{Time: stored.Millis(loss.Time)}
		if out.Loss.Advice, err = loss.Advice.Encode(); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(record.Series)) {
		out.Series = append(out.Series, record.Series[name].Stored(name))
	}
	return proto.MarshalOptions{}.MarshalAppend(buf, out)
}

func decode(data []byte) (record Record, err error) {
	var in stored.Workload
	if err := proto.Unmarshal(data, &in); err != nil {
		return record, err
	}
	p := in.GetPublished()
	record = Record{Series: map[string]*history.Series{}, Published: recommend.Published{
		Lowered: stored.Time(p.GetLowered()), Killed: stored.Time(p.GetKilled()),
		Rules: p.GetRules(), Template: p.GetTemplate(), TemplateChanged: stored.Time(p.GetTemplateChanged()),
	}}
	if record.Published.Advice, err = annotation.Parse(p.GetAdvice()); err != nil {
		return record, err
	}
	if loss := in.GetLoss(); loss != nil {
		record.Loss = &recommend.Loss{Time: stored.Time(loss.GetTime())}
		if record.Loss.Advice, err = annotation.Parse(loss.GetAdvice()); err != nil {
			return record, err
		}
	}
	for _, series := range in.GetSeries() {
		if record.Series[unique.Make(series.GetContainer()).Value()], err = history.FromStored(series); err != nil {
			return record, fmt.Errorf("container %s: %w", series.GetContainer(), err)
		}
	}
	return record, nil
}
