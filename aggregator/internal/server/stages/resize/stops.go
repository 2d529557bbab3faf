package resize

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// Prefix is that of the stored Stops.
const Prefix store.Prefix = "stop"

const (
	// A leak that a warning showed is suspected for this long after the latest such warning.
	leakLifetime = 7 * 24 * time.Hour
	// What an injected container starts with is kept for this long after it was last needed.
	injectedLifetime = 60 * 24 * time.Hour
)

// Stops has what bounds each workload's resizes and cannot be read from the cluster, so it outlasts a restart.
// The zero value is empty.
type Stops struct {
	mu      sync.Mutex
	all     map[workload.Ref]*stored.Stop
	unsaved map[workload.Ref]*stored.Stop
}

// of may return nil, whose getters work. Nobody changes what it returns.
func (s *Stops) of(ref workload.Ref) *stored.Stop {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all[ref]
}

func (s *Stops) edit(ref workload.Ref, change func(*stored.Stop)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all, s.unsaved = map[workload.Ref]*stored.Stop{}, map[workload.Ref]*stored.Stop{}
	}
	stop := &stored.Stop{Workload: stored.RefOf(ref), Leaks: map[string]int64{}, Injected: map[string]*stored.Size{}}
	proto.Merge(stop, cmp.Or(s.all[ref], &stored.Stop{}))
	change(stop)
	s.all[ref], s.unsaved[ref] = stop, stop
}

func (s *Stops) halt(ref workload.Ref, until time.Time) {
	s.edit(ref, func(stop *stored.Stop) { stop.Until = max(stop.GetUntil(), stored.Millis(until)) })
}

func (s *Stops) halted(ref workload.Ref, now time.Time) bool {
	return now.Before(stored.Time(s.of(ref).GetUntil()))
}

func (s *Stops) suspectLeak(ref workload.Ref, container string, now time.Time) {
	s.edit(ref, func(stop *stored.Stop) { stop.Leaks[container] = stored.Millis(now) })
}

func (s *Stops) leaks(ref workload.Ref, container string, now time.Time) bool {
	return now.Sub(stored.Time(s.of(ref).GetLeaks()[container])) < leakLifetime
}

// startsWith records an injected container's size in a pod that has not been resized.
func (s *Stops) startsWith(ref workload.Ref, container string, size workload.Requirements, now time.Time) {
	s.edit(ref, func(stop *stored.Stop) {
		stop.Injected[container] = stored.SizeOf(size)
		stop.Injected[container].Last = stored.Millis(now)
	})
}

func (s *Stops) expire(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.all, func(_ workload.Ref, stop *stored.Stop) bool {
		end := stop.GetUntil()
		for _, at := range stop.GetLeaks() {
			end = max(end, at+leakLifetime.Milliseconds())
		}
		for _, size := range stop.GetInjected() {
			end = max(end, size.GetLast()+injectedLifetime.Milliseconds())
		}
		return now.After(stored.Time(end))
	})
}

// Entries lists all for a checkpoint.
func (s *Stops) Entries() []store.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return entries(s.all)
}

// Unsaved lists what is new since the last call.
func (s *Stops) Unsaved() []store.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.unsaved)
	return entries(s.unsaved)
}

func entries(stops map[workload.Ref]*stored.Stop) []store.Entry {
	return store.Chunks(Prefix, slices.Collect(maps.Values(stops)), 200, func(chunk []*stored.Stop) proto.Message { return &stored.Stops{Stops: chunk} })
}

// Restore takes back stored Stops.
func (s *Stops) Restore(_ store.Key, value store.Value) error {
	var in stored.Stops
	if err := proto.Unmarshal(value.Data, &in); err != nil {
		return err
	}
	for _, stop := range in.GetStops() {
		s.edit(stop.GetWorkload().Workload(), func(into *stored.Stop) { proto.Merge(into, stop) })
	}
	return nil
}
