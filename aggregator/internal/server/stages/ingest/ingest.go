// Package ingest reads the two logs, sets aside what cannot be true, and lets each report through exactly once.
//
// An agent's retry is known by its run and sequence. After a crash the log is read again from the last whole
// checkpoint, and each workload passes over what its own checkpoint already holds. Kills need neither: their key
// makes counting them twice harmless.
package ingest

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/histogram"
)

const retryPause = time.Second

// Ingest is the reader of both logs.
type Ingest struct {
	store    *store.Store
	problems *problem.Tally
	log      *slog.Logger
	nodes    nodes
	// Only the usage log's reader touches the first four, and only the urgent log's the fifth.
	decoder               decoder
	pods                  []update.Pod
	scratch               histogram.Histogram
	usageRate, urgentRate allowance
	caughtUp, halfFull    chan struct{}

	reports, duplicates prometheus.Counter

	mu      sync.Mutex
	read    store.Progress
	seen    seen
	backlog uint64
}

// New returns an Ingest that starts at the beginning of the logs, unless Resume says otherwise.
func New(st *store.Store, problems *problem.Tally, log *slog.Logger, metrics prometheus.Registerer) *Ingest {
	auto := promauto.With(metrics)
	counter := func(name, help string) prometheus.Counter {
		return auto.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	in := &Ingest{
		store: st, problems: problems, log: log, nodes: nodes{known: map[string]api.Node{}}, seen: seen{},
		usageRate: newAllowance(), urgentRate: newAllowance(), caughtUp: make(chan struct{}), halfFull: make(chan struct{}),
		reports:    counter("snug_aggregator_reports_total", "Reports counted."),
		duplicates: counter("snug_aggregator_duplicate_reports_total", "Reports that had been counted before."),
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "snug_aggregator_backlog_messages", Help: "Messages in the logs that are not read yet."},
		func() float64 { return float64(in.Backlog()) })
	return in
}

// Run hands each new report and each urgent message on, until ctx ends. Reports come one at a time, and urgent messages
// side by side. After an error from either function, the same message comes again. Run fails only if a log was replaced.
func (in *Ingest) Run(ctx context.Context, onReport func(context.Context, *update.Report) error, onUrgent func(context.Context, update.Urgent) error) error {
	reached := func(position *store.Position, at store.Position) {
		in.mu.Lock()
		defer in.mu.Unlock()
		*position = at
	}
	from, urgent := in.read, newDispatcher(onUrgent, func(at store.Position) { reached(&in.read.Urgent, at) })
	defer urgent.running.Wait()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		in.follow(ctx, in.store.Urgent, from.Urgent, func(m store.Message) error { return urgent.dispatch(ctx, in.Urgent(m), m.Position) })
		return nil
	})
	group.Go(func() error {
		in.follow(ctx, in.store.Usage, from.Usage, func(m store.Message) error {
			err := in.Report(ctx, m, onReport)
			if err == nil {
				reached(&in.read.Usage, m.Position)
			}
			return err
		})
		return nil
	})
	group.Go(func() error { return in.watchLogs(ctx) })
	return group.Wait()
}

// follow reads a log from a position. After an error it tries the same message again.
func (in *Ingest) follow(ctx context.Context, log *store.Log, position store.Position, handle func(store.Message) error) {
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := log.Follow(ctx, position, func(m store.Message) error {
			if err := handle(m); err != nil {
				return err
			}
			position, failing = m.Position, false
			return nil
		})
		if !failing && ctx.Err() == nil {
			in.log.Warn("reading the log has stopped, and is retried", "error", err)
		}
		failing = true
	}, retryPause)
}

// isIntact tells of a loss, and says whether there is a message after it.
func (in *Ingest) isIntact(m store.Message) bool {
	if m.Lost != nil {
		in.problems.Note(problem.DamagedLog, m.Lost)
	}
	return m.Lost == nil || m.Data != nil
}

// isFresh allows more by the node's clock than by the log's, since a node's may be minutes off.
func isFresh(stored, sent time.Time) bool {
	return time.Since(stored) < time.Minute && stored.Sub(sent) < 15*time.Minute
}
