package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
)

const (
	pollInterval = time.Second
	// earlyPause is the least time between checkpoints that come ahead of their interval.
	earlyPause = 10 * time.Second
)

// wantsTrim says that a log is half full, and that a checkpoint would help. It frees nothing that is still unread.
func wantsTrim(log store.Fill) bool { return log.Share > 0.5 && log.ReadShare > 0.25 }

// progress is the last value that a checkpoint writes: every workload's value holds all messages up to these positions.
type progress struct {
	Usage  store.Position `json:"usage"`
	Urgent store.Position `json:"urgent"`
	// Seen is the encoded set of counted reports, as of Usage.
	Seen []byte `json:"seen"`
}

// Restore loads the checkpoints, takes the state over from any earlier aggregator, and sets up the logs.
// It may be tried again after an error.
func (in *Ingest) Restore(ctx context.Context) error {
	furthest, err := in.store.Load(ctx, func(key store.Key, value store.Value) error {
		switch key.Prefix {
		case store.History:
			return in.ledger.Restore(key.Ref, value)
		case store.Links:
			return in.owners.Restore(key.Ref, value.Data)
		case store.Progress:
			return in.restoreProgress(value.Data)
		}
		return nil
	})
	if err != nil {
		return err
	}
	at, value, err := in.snapshot()
	if err != nil {
		return err
	}
	if err := in.store.Claim(ctx, value); err != nil {
		return err
	}
	for log, position := range map[*store.Log]store.Position{in.store.Usage: furthest, in.store.Urgent: at.Urgent} {
		intact, err := log.Attach(ctx, position)
		if err != nil {
			return err
		}
		if !intact {
			in.problems.Note(problem.LogMismatch, fmt.Errorf("a log lacks message %d, of %s, which the checkpoints hold",
				position.Sequence, time.Unix(0, position.UnixNanos).UTC().Format(time.RFC3339)))
		}
	}
	return nil
}

func (in *Ingest) restoreProgress(data []byte) error {
	var stored progress
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("decode progress: %w", err)
	}
	counted, err := decodeSeen(stored.Seen)
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.read, in.seen = progress{Usage: stored.Usage, Urgent: stored.Urgent}, counted
	return nil
}

func (in *Ingest) snapshot() (progress, store.Value, error) {
	in.mu.Lock()
	at := in.read
	at.Seen = in.seen.encode(time.Unix(0, at.Usage.UnixNanos))
	in.mu.Unlock()
	data, err := json.Marshal(at)
	if err != nil {
		return at, store.Value{}, fmt.Errorf("encode progress: %w", err)
	}
	return at, store.Value{Position: at.Usage, Data: data}, nil
}

// Checkpoint stores all that has been read, and trims the logs. Reading goes on meanwhile. Calls must not overlap.
func (in *Ingest) Checkpoint(ctx context.Context) error {
	started := time.Now()
	at, value, err := in.snapshot()
	if err != nil {
		return err
	}
	if err := errors.Join(in.ledger.SaveAll(ctx), in.owners.Save(ctx)); err != nil {
		return err
	}
	if err := in.store.Put(ctx, store.ProgressKey, value); err != nil {
		return err
	}
	if err := errors.Join(in.store.Usage.Trim(ctx, at.Usage), in.store.Urgent.Trim(ctx, at.Urgent), in.store.Compact(ctx)); err != nil {
		return err
	}
	in.nodes.expire(started)
	in.checkpointSeconds.Set(time.Since(started).Seconds())
	in.mu.Lock()
	defer in.mu.Unlock()
	in.lastCheckpoint = time.Now()
	return nil
}

// keep writes checkpoints, and watches the logs between and during them.
func (in *Ingest) keep(ctx context.Context, interval time.Duration) error {
	full := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return in.watchLogs(ctx, full) })
	group.Go(func() error {
		for wait := interval; ; {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(wait):
			case <-full:
			}
			began := time.Now()
			err := in.Checkpoint(ctx)
			wait = max(interval-time.Since(began), interval/2)
			if errors.Is(err, store.ErrDeposed) {
				return err
			} else if err != nil && ctx.Err() == nil {
				in.problems.Note(problem.Checkpoint, err)
				wait = min(interval, earlyPause)
			}
		}
	})
	return group.Wait()
}

func (in *Ingest) watchLogs(ctx context.Context, full chan<- struct{}) error {
	var lastFull time.Time
	var goal *progress // where the logs ended at the start
	caughtUp := false
	for tick := time.NewTicker(pollInterval); ctx.Err() == nil; {
		in.mu.Lock()
		read := in.read
		in.mu.Unlock()
		usage, usageErr := in.store.Usage.Fill(ctx, read.Usage)
		urgent, urgentErr := in.store.Urgent.Fill(ctx, read.Urgent)
		// Links go out at once: the object behind one may be gone by the time that a restart needs it.
		err := errors.Join(usageErr, urgentErr, in.owners.Save(ctx))
		if errors.Is(err, store.ErrReplaced) || errors.Is(err, store.ErrDeposed) {
			return err
		}
		if usageErr == nil && urgentErr == nil {
			in.mu.Lock()
			in.backlog = usage.Unread + urgent.Unread
			in.mu.Unlock()
			if goal == nil {
				goal = &progress{Usage: usage.End, Urgent: urgent.End}
			}
			if !caughtUp && (usage.Unread == 0 || read.Usage.Covers(goal.Usage)) && (urgent.Unread == 0 || read.Urgent.Covers(goal.Urgent)) {
				caughtUp = true
				close(in.caughtUp)
			}
		}
		if (wantsTrim(usage) || wantsTrim(urgent)) && time.Since(lastFull) > earlyPause {
			select {
			case full <- struct{}{}:
				lastFull = time.Now()
			default:
			}
		}
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
	return nil
}
