package harms

import (
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/harm"
	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Prefix is that of the stored watches. Only those with a decrease or harm are stored: reports soon bring the rest back.
const Prefix store.Prefix = "harm"

// Entries lists all for a checkpoint.
func (h *Harms) Entries() []store.Entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.entries(maps.Keys(h.watches))
}

// Unsaved lists what is new since the last call.
func (h *Harms) Unsaved() []store.Entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer clear(h.unsaved)
	return h.entries(maps.Keys(h.unsaved))
}

func (h *Harms) entries(refs iter.Seq[workload.Ref]) []store.Entry {
	var all []*stored.Watch
	for ref := range refs {
		for i := range h.watches[ref] {
			if w := &h.watches[ref][i]; w.Decrease != nil || w.Harm != nil {
				all = append(all, w.stored(ref))
			}
		}
	}
	return store.Chunks(Prefix, all, 500, func(chunk []*stored.Watch) proto.Message { return &stored.Watches{Watches: chunk} })
}

func (w *watch) stored(ref workload.Ref) *stored.Watch {
	out := &stored.Watch{Workload: stored.RefOf(ref), Pool: w.pool, Container: w.container, Usual: slices.Clone(w.Usual.Last[:]), UsualThrottled: w.Usual.Throttled}
	if d := w.Decrease; d != nil {
		out.Decrease = &stored.Decrease{Time: stored.Millis(d.At), Earlier: stored.SizeOf(d.Earlier), Lowered: stored.SizeOf(d.Lowered)}
	}
	if h := w.Harm; h != nil {
		out.Harm = &stored.Harm{Sign: h.Sign, Until: stored.Millis(h.Until), Tries: int32(h.Tries), Of: &stored.Decrease{
			Time: stored.Millis(h.Time), Earlier: stored.SizeOf(workload.Requirements(h.Earlier)), Lowered: stored.SizeOf(workload.Requirements(h.Lowered)),
		}}
	}
	return out
}

// Restore takes back stored watches, in place of earlier ones.
func (h *Harms) Restore(_ store.Key, value store.Value) error {
	var in stored.Watches
	if err := proto.Unmarshal(value.Data, &in); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range in.GetWatches() {
		w := h.of(s.GetWorkload().Workload(), s.GetPool(), s.GetContainer())
		if w == nil {
			continue
		}
		w.Watch = harm.Watch{Usual: harm.Usual{Throttled: s.GetUsualThrottled()}}
		copy(w.Usual.Last[:], s.GetUsual())
		if d := s.GetDecrease(); d != nil {
			w.Decrease = &harm.Decrease{At: stored.Time(d.GetTime()), Earlier: d.GetEarlier().Requirements(), Lowered: d.GetLowered().Requirements()}
		}
		if found, d := s.GetHarm(), s.GetHarm().GetOf(); found != nil {
			w.Harm = &harm.Harm{Tries: int(found.GetTries()), Harm: annotation.Harm{
				Time: stored.Time(d.GetTime()).UTC(), Sign: found.GetSign(), Until: stored.Time(found.GetUntil()).UTC(),
				Earlier: annotation.Size(d.GetEarlier().Requirements()), Lowered: annotation.Size(d.GetLowered().Requirements()),
			}}
		}
	}
	return nil
}
