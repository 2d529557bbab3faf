package savingsrecord

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

const (
	// A day stays open for a while after its end. Reports that come later still are stored as an addition to it.
	dayGrace = 30 * time.Minute
	// A size stays open through a daily job's pause.
	sizeGrace = 48 * time.Hour
	// A kill is known for as long as an agent is likely to tell of it again.
	killGrace = 8 * 24 * time.Hour
	// closeEvery is in checkpoint intervals. It makes an hour's late reports one addition to their day.
	closeEvery = 12
	// mostOutgoing is when a shard leaves further days for the next time, so that its value fits.
	mostOutgoing = store.MaxValueSize / 4
)

// Run samples the nodes and closes what is over, until ctx ends. It waits for caughtUp, so that a backlog is in its days.
func (a *Record) Run(ctx context.Context, caughtUp <-chan struct{}, checkpointInterval time.Duration) {
	select {
	case <-caughtUp:
	case <-ctx.Done():
		return
	}
	tick := time.NewTicker(min(checkpointInterval, time.Minute))
	defer tick.Stop()
	for next := time.Now(); ; {
		if a.SampleNodes(); !time.Now().Before(next) {
			next = time.Now().Add(closeEvery * checkpointInterval)
			if err := a.Close(ctx); errors.Is(err, store.ErrDeposed) {
				return
			} else if err != nil && ctx.Err() == nil {
				a.problems.Note(problem.Savings, err)
				next = time.Now().Add(checkpointInterval)
			}
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// Close moves the days and sizes that are over to their streams. Calls must not overlap.
func (a *Record) Close(ctx context.Context) error {
	attach := sync.OnceValue(func() error { return errors.Join(a.store.Days.Attach(ctx), a.store.Sizes.Attach(ctx)) })
	for n := range a.shards {
		if outgoing := a.closeShard(n); len(outgoing) > 0 {
			if err := a.send(ctx, n, outgoing, attach); err != nil {
				return err
			}
		}
	}
	return nil
}

// send first stores the shard with what has left it. A crash at any moment then leads to the same messages being
// sent again, which readers see through, and never to other messages with the same usage in them.
func (a *Record) send(ctx context.Context, n int, outgoing []*stored.SavingsOutgoing, attach func() error) error {
	if err := attach(); err != nil {
		return err
	}
	if err := a.store.Put(ctx, a.entry(n)); err != nil {
		return err
	}
	for _, m := range outgoing {
		if err := a.store.Append(ctx, m.GetSubject(), m.GetData()); err != nil {
			return err
		}
	}
	a.mu.Lock()
	a.shards[n].outgoing = nil
	a.mu.Unlock()
	return a.store.Put(ctx, a.entry(n)) // or a crash loop would fill the streams with repeats
}

// closeShard returns what is to be sent. It closes nothing while anything is left from the last time.
func (a *Record) closeShard(n int) []*stored.SavingsOutgoing {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, now := &a.shards[n], a.clock.Now()
	if len(s.outgoing) > 0 {
		return s.outgoing
	}
	size := 0
	add := func(subject string, data []byte) {
		s.outgoing, size = append(s.outgoing, &stored.SavingsOutgoing{Subject: subject, Data: data}), size+len(data)
	}
	a.relabel(s)
	if sizes := s.retire(now); len(sizes.GetWorkloads()) > 0 {
		add(sizesSubject(n), pack(sizes))
	}
	for _, d := range slices.Sorted(maps.Keys(s.dayIDs)) {
		if d < dayOf(now.Add(-dayGrace)) && size < mostOutgoing {
			add(d.subject(), pack(s.storedDay(n, d)))
			s.dropDay(d)
		}
	}
	s.drop(func(w *tracked) bool { return len(w.containers)+len(w.days) == 0 })
	return s.outgoing
}

func sizesSubject(n int) string { return store.SizesPrefix + strconv.Itoa(n) }

// retire takes out the sizes and kills that are over, as far as they fit in one message.
func (s *shard) retire(now time.Time) *stored.SavingsSizes {
	out, size := &stored.SavingsSizes{}, 0
	for _, w := range s.workloads {
		var retired []*stored.SavingsContainer
		running := false
		for i := range w.containers {
			if over := w.containers[i].Retire(now.Add(-sizeGrace), now.Add(-killGrace)); !over.Empty() {
				retired = append(retired, storedContainer(&over))
			}
			running = running || len(w.containers[i].Spans) > 0
		}
		if len(retired) == 0 {
			continue
		}
		w.containers = slices.DeleteFunc(w.containers, func(c container) bool { return c.Empty() })
		saved := &stored.SavingsWorkload{Ref: stored.RefOf(w.ref), Containers: retired}
		if !running {
			storeLabels(saved, w.labels)
		}
		if out.Workloads, size = append(out.Workloads, saved), size+proto.Size(saved); size > mostOutgoing {
			break
		}
	}
	return out
}

func (s *shard) dropDay(d day) {
	delete(s.dayIDs, d)
	for _, w := range s.workloads {
		w.days = slices.Clone(slices.DeleteFunc(w.days, func(t tally) bool { return t.day == d })) // to free its room
	}
}
