// Package store is the aggregator's state in JetStream: two logs of agents' messages, and a bucket of checkpoints.
//
// Every write is a compare-and-swap, and every value carries the term of the aggregator that wrote it, so one that
// has been deposed cannot overwrite its successor's state.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/snug-dev/snug/aggregator/internal/problem"
	"github.com/snug-dev/snug/pkg/report"
)

// The names in JetStream.
const (
	UsageStream  = "SNUG_USAGE"
	UrgentStream = "SNUG_URGENT"
	Bucket       = "snug"
)

// ErrDeposed means that another aggregator has taken over the state.
var ErrDeposed = errors.New("another aggregator has taken over")

// Store is one aggregator's hold on the state. Load comes first, then Claim, then writes.
type Store struct {
	Usage, Urgent *Log

	js       jetstream.JetStream
	config   jetstream.KeyValueConfig
	problems *problem.Tally
	bucket   jetstream.KeyValue
	term     uint64

	mu        sync.Mutex
	revisions map[Key]uint64
}

// New shares maxBytes among the logs and the bucket, and keeps some back for NATS's own use.
func New(js jetstream.JetStream, replicas int, maxBytes int64, problems *problem.Tally) *Store {
	percent := maxBytes / 100
	return &Store{
		Usage:    newLog(js, UsageStream, report.UsagePrefix, replicas, 60*percent),
		Urgent:   newLog(js, UrgentStream, report.UrgentPrefix, replicas, 5*percent),
		js:       js,
		config:   jetstream.KeyValueConfig{Bucket: Bucket, Storage: jetstream.FileStorage, Replicas: replicas, MaxBytes: 25 * percent},
		problems: problems,
	}
}

// Load hands every stored value to restore, and changes nothing that is stored. A value that is damaged, or that
// restore cannot read, is reported and passed over. It returns the furthest position that any value holds.
func (s *Store) Load(ctx context.Context, restore func(Key, Value) error) (furthest Position, err error) {
	s.revisions = map[Key]uint64{}
	s.bucket, err = s.js.KeyValue(ctx, Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return Position{}, nil
	}
	if err != nil {
		return Position{}, fmt.Errorf("open bucket %s: %w", Bucket, err)
	}
	watcher, err := s.bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return Position{}, fmt.Errorf("read bucket %s: %w", Bucket, err)
	}
	defer func() { _ = watcher.Stop() }() // the server forgets an idle watcher anyway
	for entry := range watcher.Updates() {
		if entry == nil {
			return furthest, nil
		}
		position, err := s.load(entry, restore)
		if errors.Is(err, ErrNewer) {
			return Position{}, fmt.Errorf("key %s: %w", entry.Key(), err)
		}
		if err != nil {
			s.problems.Note(problem.Damaged, fmt.Errorf("key %s: %w", entry.Key(), err))
		}
		if !furthest.Covers(position) {
			furthest = position
		}
	}
	return Position{}, fmt.Errorf("read bucket %s: the connection ended", Bucket)
}

func (s *Store) load(entry jetstream.KeyValueEntry, restore func(Key, Value) error) (Position, error) {
	term, value, err := unseal(entry.Value())
	key, keyErr := parseKey(entry.Key())
	if keyErr == nil {
		s.revisions[key] = entry.Revision()
	}
	if err := errors.Join(err, keyErr); err != nil {
		return Position{}, err
	}
	s.term = max(s.term, term)
	return value.Position, restore(key, value)
}

// Claim starts a new term by writing progress again. It fails if another aggregator finished a checkpoint since Load,
// as that one may have trimmed what this one has yet to read. After it, the other can finish none.
func (s *Store) Claim(ctx context.Context, progress Value) (err error) {
	if s.bucket, err = s.js.CreateOrUpdateKeyValue(ctx, s.config); err != nil {
		return fmt.Errorf("set up bucket %s: %w", Bucket, err)
	}
	s.term++
	return s.swap(ctx, ProgressKey, seal(s.term, progress), s.revision(ProgressKey))
}

// Put stores a value. Calls for one key must not overlap.
func (s *Store) Put(ctx context.Context, key Key, value Value) error {
	sealed := seal(s.term, value)
	return s.fenced(ctx, key, func(revision uint64) error { return s.swap(ctx, key, sealed, revision) })
}

// Delete removes a value.
func (s *Store) Delete(ctx context.Context, key Key) error {
	return s.fenced(ctx, key, func(revision uint64) error {
		if revision == 0 {
			return nil
		}
		if err := s.bucket.Delete(ctx, key.String(), jetstream.LastRevision(revision)); err != nil {
			return fmt.Errorf("delete %s: %w", key, err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.revisions, key)
		return nil
	})
}

// Compact drops the markers that Delete leaves, once they are old.
func (s *Store) Compact(ctx context.Context) error {
	if err := s.bucket.PurgeDeletes(ctx); err != nil {
		return fmt.Errorf("compact bucket %s: %w", Bucket, err)
	}
	return nil
}

// fenced tries a write at the revision that it knows. A conflict is a lost acknowledgement or a predecessor's last
// word, which may be overwritten, or else a successor's, which may not.
func (s *Store) fenced(ctx context.Context, key Key, write func(revision uint64) error) error {
	err := write(s.revision(key))
	if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) && !errors.Is(err, jetstream.ErrKeyExists) {
		return err
	}
	entry, err := s.bucket.Get(ctx, key.String())
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return write(0)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	if term, _, err := unseal(entry.Value()); term > s.term || errors.Is(err, ErrNewer) {
		return fmt.Errorf("write %s: %w", key, ErrDeposed)
	}
	return write(entry.Revision())
}

func (s *Store) swap(ctx context.Context, key Key, sealed []byte, revision uint64) (err error) {
	if revision == 0 {
		revision, err = s.bucket.Create(ctx, key.String(), sealed)
	} else {
		revision, err = s.bucket.Update(ctx, key.String(), sealed, revision)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revisions[key] = revision
	return nil
}

func (s *Store) revision(key Key) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revisions[key]
}
