// Package checkpoint stores the aggregator's state now and then, trims the logs, and restores the state at a start.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
)

// earlyPause is the least time between checkpoints that come ahead of their interval.
const earlyPause = 10 * time.Second

// Reader is the stage that reads the logs.
type Reader interface {
	Progress() store.Progress
	Resume(store.Progress) error
	// HalfFull signals that a log needs trimming.
	HalfFull() <-chan struct{}
}

// Part is a stage that keeps values under one prefix of the bucket.
type Part interface {
	Restore(workload.Ref, store.Value) error
	// Save stores all that changed before the call.
	Save(context.Context) error
}

// Checkpointer takes one checkpoint at a time.
type Checkpointer struct {
	store    *store.Store
	reader   Reader
	parts    map[store.Prefix]Part
	problems *problem.Tally
	seconds  prometheus.Gauge
	last     atomic.Pointer[time.Time]
}

// New returns a Checkpointer. Restore comes next, then Run.
func New(st *store.Store, reader Reader, parts map[store.Prefix]Part, problems *problem.Tally, metrics prometheus.Registerer) *Checkpointer {
	return &Checkpointer{store: st, reader: reader, parts: parts, problems: problems, seconds: promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
		Name: "snug_aggregator_last_checkpoint_duration_seconds", Help: "How long the latest checkpoint took.",
	})}
}

// Last is when the latest checkpoint was finished, or zero.
func (c *Checkpointer) Last() time.Time { return ptr.Deref(c.last.Load(), time.Time{}) }

// Restore loads the checkpoints, takes the state over from any earlier aggregator, and sets up the logs.
// It may be tried again after an error.
func (c *Checkpointer) Restore(ctx context.Context) error {
	furthest, err := c.store.Load(ctx, c.restore)
	if err != nil {
		return err
	}
	at := c.reader.Progress()
	if err := c.store.Claim(ctx, at.Value()); err != nil {
		return err
	}
	for log, position := range map[*store.Log]store.Position{c.store.Usage: furthest, c.store.Urgent: at.Urgent} {
		intact, err := log.Attach(ctx, position)
		if err != nil {
			return err
		}
		if !intact {
			c.problems.Note(problem.LogMismatch, fmt.Errorf("a log lacks message %d, of %s, which the checkpoints hold",
				position.Sequence, position.Time().UTC().Format(time.RFC3339)))
		}
	}
	return nil
}

func (c *Checkpointer) restore(key store.Key, value store.Value) error {
	if part := c.parts[key.Prefix]; part != nil {
		return part.Restore(key.Ref, value)
	}
	if key != store.ProgressKey {
		return nil
	}
	at, err := store.ProgressOf(value)
	if err != nil {
		return err
	}
	return c.reader.Resume(at)
}

// Take stores all that has been read, and trims the logs. Reading goes on meanwhile. Calls must not overlap.
func (c *Checkpointer) Take(ctx context.Context) (err error) {
	started, at := time.Now(), c.reader.Progress()
	for _, part := range c.parts {
		err = errors.Join(err, part.Save(ctx))
	}
	if err != nil {
		return err
	}
	if err := c.store.Put(ctx, store.ProgressKey, at.Value()); err != nil {
		return err
	}
	if err := errors.Join(c.store.Usage.Trim(ctx, at.Usage), c.store.Urgent.Trim(ctx, at.Urgent), c.store.Compact(ctx)); err != nil {
		return err
	}
	c.seconds.Set(time.Since(started).Seconds())
	c.last.Store(new(time.Now()))
	return nil
}

// Run takes a checkpoint each interval, and sooner when a log fills, until ctx ends. It fails only once there is a successor.
func (c *Checkpointer) Run(ctx context.Context, interval time.Duration) error {
	var lastEarly time.Time
	for next := time.NewTimer(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-next.C:
		case <-c.reader.HalfFull():
			if time.Since(lastEarly) < earlyPause {
				continue
			}
			lastEarly = time.Now()
		}
		began := time.Now()
		err := c.Take(ctx)
		next.Reset(max(interval-time.Since(began), interval/2))
		if errors.Is(err, store.ErrDeposed) {
			return err
		} else if err != nil && ctx.Err() == nil {
			c.problems.Note(problem.Checkpoint, err)
			next.Reset(min(interval, earlyPause))
		}
	}
}
