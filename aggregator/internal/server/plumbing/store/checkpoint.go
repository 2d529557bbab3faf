package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// Checkpoint stores every entry and then the progress, which must have been taken before the entries were listed. A key
// that it is not given is gone. It keeps the checkpoint before, in case this one never reaches the disk, unless it needs
// the room. It returns the progress that it stored: after a failure, the next call finishes the same checkpoint.
// Calls must not overlap.
func (s *Store) Checkpoint(ctx context.Context, at Progress, entries []Entry) (Progress, error) {
	entries = s.begin(at, entries)
	for _, entry := range entries {
		if err := s.withRoom(ctx, func() error { return s.Put(ctx, entry) }); err != nil {
			return Progress{}, err
		}
	}
	before := min(s.whole.first, s.unfinished.first) // after a loss, NATS may have given numbers out again
	if err := s.withRoom(ctx, func() error { return s.finish(ctx) }); err != nil {
		return Progress{}, err
	}
	return s.progress, s.cut(ctx, before)
}

// begin returns the entries that are yet to be written, oldest first. Each write then frees the bucket's start.
func (s *Store) begin(at Progress, entries []Entry) []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unfinished == nil {
		at.first, s.unfinished = s.last+1, &at
	}
	needed := make(map[Key]uint64, len(entries)+1)
	entries = slices.Clone(entries)
	for _, entry := range append(entries, Entry{Key: progressKey}) {
		if revision := s.revisions[entry.Key]; revision > 0 {
			needed[entry.Key] = revision
		}
	}
	s.revisions = needed
	// A chunk may hold other items than it did, so only a workload's value counts as written.
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Key.Prefix == History && needed[e.Key] >= s.unfinished.first })
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(needed[a.Key]-1, needed[b.Key]-1) }) // new keys last
	return entries
}

func (s *Store) finish(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.fenced(ctx, progressKey, s.unfinished.value()); err != nil {
		return err
	}
	s.progress, s.whole, s.unfinished = *s.unfinished, extent{s.unfinished.first, s.last}, nil
	return nil
}

func (s *Store) withRoom(ctx context.Context, write func() error) error {
	if err := write(); !errors.Is(err, ErrFull) {
		return err
	}
	if err := s.makeRoom(ctx); err != nil {
		return err
	}
	return write()
}

// makeRoom gives up every value before the oldest that is still needed.
func (s *Store) makeRoom(ctx context.Context) error {
	s.mu.Lock()
	oldest := s.last
	for _, revision := range s.revisions {
		oldest = min(oldest, revision)
	}
	if s.whole.first > 0 {
		s.whole.first = max(s.whole.first, oldest)
	}
	s.mu.Unlock()
	return s.cut(ctx, oldest)
}

// cut notes where the whole state lies, and only then drops the revisions before one.
func (s *Store) cut(ctx context.Context, before uint64) error {
	stream, err := s.configure(ctx, s.whole)
	if err != nil || before <= 1 { // to NATS, a purge up to 0 means all of it
		return err
	}
	if err := stream.Purge(ctx, jetstream.WithPurgeSequence(before)); err != nil {
		return fmt.Errorf("trim bucket %s: %w", Bucket, err)
	}
	return nil
}
