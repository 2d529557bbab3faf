// Package ingest reads the two logs into the ledger, and counts each report exactly once.
//
// An agent's retry is known by its run and sequence. After a crash the log is read again from the last whole
// checkpoint, and each workload passes over what its own checkpoint already holds. Kills need neither: their key
// makes counting them twice harmless.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/owners"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
)

const retryPause = time.Second

// Listener is the next stage. Its methods must not block.
type Listener interface {
	// Sampled follows the counting of one pod's usage.
	Sampled(Sampled)
	// Heard follows an urgent message. A kill that was counted before is not passed on.
	Heard(News)
}

// Sampled is one pod's part of a report.
type Sampled struct {
	Node     string
	Workload workload.Ref
	Usage    *report.PodUsage
	// Window is how often the node reports.
	Window time.Duration
	// Fresh says that the report tells of the present, and comes from no backlog.
	Fresh bool
	// Quiet says that the usage gives no cause to raise the advice.
	Quiet bool
}

// News is an urgent message.
type News struct {
	*report.Urgent
	Node string
	// Workload is the zero Ref for a pod that has none.
	Workload workload.Ref
	// Fresh is as in Sampled.
	Fresh bool
}

// Ingest is the reader of both logs.
type Ingest struct {
	store    *store.Store
	owners   *owners.Resolver
	ledger   *histories.Histories
	problems *problem.Tally
	log      *slog.Logger

	nodes    nodes
	scratch  histogram.Histogram // for the usage log's goroutine
	caughtUp chan struct{}

	reports, containers, duplicates, kills prometheus.Counter
	checkpointSeconds                      prometheus.Gauge

	mu             sync.Mutex
	read           progress
	seen           seen
	backlog        uint64
	lastCheckpoint time.Time
}

// New returns an Ingest. Restore comes next, then Run.
func New(st *store.Store, o *owners.Resolver, l *histories.Histories, problems *problem.Tally, log *slog.Logger, metrics prometheus.Registerer) *Ingest {
	auto := promauto.With(metrics)
	counter := func(name, help string) prometheus.Counter {
		return auto.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	in := &Ingest{
		store: st, owners: o, ledger: l, problems: problems, log: log,
		nodes: nodes{known: map[string]*node{}}, caughtUp: make(chan struct{}), seen: seen{},
		reports:    counter("snug_aggregator_reports_total", "Reports counted."),
		containers: counter("snug_aggregator_container_windows_total", "Containers' windows counted."),
		duplicates: counter("snug_aggregator_duplicate_reports_total", "Reports that had been counted before."),
		kills:      counter("snug_aggregator_oom_kills_total", "OOM kills and evictions counted."),
		checkpointSeconds: auto.NewGauge(prometheus.GaugeOpts{
			Name: "snug_aggregator_last_checkpoint_duration_seconds", Help: "How long the latest checkpoint took.",
		}),
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "snug_aggregator_backlog_messages", Help: "Messages in the logs that are not read yet."},
		func() float64 { backlog, _ := in.Progress(); return float64(backlog) })
	return in
}

// CaughtUp is closed once the logs have been read as far as they went at the start.
func (in *Ingest) CaughtUp() <-chan struct{} { return in.caughtUp }

// Progress returns how many messages wait in the logs, and when the latest checkpoint was finished.
func (in *Ingest) Progress() (backlog uint64, lastCheckpoint time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.backlog, in.lastCheckpoint
}

// Run reads the logs and writes checkpoints until ctx ends. It fails only if the state is no longer this aggregator's.
func (in *Ingest) Run(ctx context.Context, checkpointInterval time.Duration, next Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		in.follow(ctx, in.store.Urgent, &in.read.Urgent, func(m store.Message) error { return in.urgent(ctx, m, next) })
		return nil
	})
	group.Go(func() error {
		in.follow(ctx, in.store.Usage, &in.read.Usage, func(m store.Message) error { return in.usage(ctx, m, next) })
		return nil
	})
	group.Go(func() error { return in.keep(ctx, checkpointInterval) })
	return group.Wait()
}

// follow reads a log from a position, which it moves. After an error it tries the same message again.
func (in *Ingest) follow(ctx context.Context, log *store.Log, position *store.Position, handle func(store.Message) error) {
	for failing := false; ; failing = true {
		err := log.Follow(ctx, *position, func(m store.Message) error {
			if err := handle(m); err != nil {
				return err
			}
			failing = false
			in.mu.Lock()
			defer in.mu.Unlock()
			*position = m.Position
			return nil
		})
		if ctx.Err() != nil {
			return
		}
		if !failing {
			in.log.Warn("reading the log has stopped, and is retried", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
}

// workloadOf returns the zero Ref for a pod that has no workload. Its errors call for a retry.
func (in *Ingest) workloadOf(ctx context.Context, pod *report.Pod) (workload.Ref, error) {
	ref, err := in.owners.Resolve(ctx, pod)
	if errors.Is(err, owners.ErrUnknown) {
		in.problems.Note(problem.UnknownOwner, fmt.Errorf("pod %s/%s: %w", pod.GetNamespace(), pod.GetName(), err))
	} else if err != nil && !errors.Is(err, owners.ErrNoWorkload) {
		return ref, err
	}
	return ref, nil
}

// isFresh allows more by the node's clock than by the log's, since a node's may be minutes off.
func isFresh(stored, sent time.Time) bool {
	return time.Since(stored) < time.Minute && stored.Sub(sent) < 15*time.Minute
}
