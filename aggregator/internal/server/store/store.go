// Package store is the aggregator's state in JetStream: two logs of agents' messages, and a bucket of checkpoints.
//
// Every write is a compare-and-swap, and every value carries the term of the aggregator that wrote it, so one that
// has been deposed cannot overwrite its successor's state.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// The names in JetStream.
const (
	UsageStream  = "SNUG_USAGE"
	UrgentStream = "SNUG_URGENT"
	Bucket       = "snug"

	// A bucket is a stream of this shape.
	bucketStream    = "KV_" + Bucket
	subjectPrefix   = "$KV." + Bucket + "."
	operationHeader = "KV-Operation"
)

// MaxValueSize leaves room for headers under NATS's default of 1 MiB.
const MaxValueSize = 1000 << 10

// storeFailed is the server's JSStreamStoreFailedF, which the client has no name for.
const storeFailed jetstream.ErrorCode = 10077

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

	mu         sync.Mutex
	revisions  map[Key]kept
	tombstones map[string]uint64 // revisions that hold no value, by subject
}

// kept are the revisions that the bucket has of a key. Older is a guess until the key has been written since Load.
type kept struct{ latest, older uint64 }

// New shares maxBytes among the logs and the bucket, and keeps some back for NATS's own use.
func New(js jetstream.JetStream, replicas int, maxBytes unit.Bytes, problems *problem.Tally) *Store {
	percent := int64(maxBytes / 100)
	return &Store{
		Usage:    newLog(js, UsageStream, report.UsagePrefix, replicas, 50*percent),
		Urgent:   newLog(js, UrgentStream, report.UrgentPrefix, replicas, 5*percent),
		js:       js,
		problems: problems,
		// NATS deletes an overwritten value at once, and syncs its successor only seconds later. Keeping two means
		// that a power cut in between costs one interval, not all of a workload's history.
		config: jetstream.KeyValueConfig{Bucket: Bucket, History: 2, Storage: jetstream.FileStorage, Replicas: replicas, MaxBytes: 40 * percent},
	}
}

// Claim starts a new term by writing progress again. It fails if another aggregator finished a checkpoint since Load,
// as that one may have trimmed what this one has yet to read. After it, the other can finish none.
func (s *Store) Claim(ctx context.Context, progress Value) (err error) {
	if s.bucket, err = s.js.CreateOrUpdateKeyValue(ctx, s.config); err != nil {
		return fmt.Errorf("set up bucket %s: %w", Bucket, err)
	}
	s.term++
	if err = s.swap(ctx, ProgressKey, seal(nil, s.term, progress), s.revision(ProgressKey)); IsRefusal(err) {
		return fmt.Errorf("the checkpoints fill their share of --max-disk, so raise it: %w", err)
	}
	return err
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Put stores a value. Calls for one key must not overlap.
func (s *Store) Put(ctx context.Context, key Key, value Value) error {
	sealed := buffers.Get().(*[]byte)
	defer buffers.Put(sealed)
	*sealed = seal(*sealed, s.term, value)
	return s.fenced(ctx, key, func(revision uint64) error { return s.swap(ctx, key, *sealed, revision) })
}

// Delete removes a value.
func (s *Store) Delete(ctx context.Context, key Key) error {
	return s.fenced(ctx, key, func(revision uint64) error {
		if revision == 0 {
			return nil
		}
		// The bucket's own Delete would not tell the marker's revision.
		marker := &nats.Msg{Subject: subjectPrefix + key.String(), Header: nats.Header{operationHeader: {"DEL"}}}
		ack, err := s.js.PublishMsg(ctx, marker, jetstream.WithExpectLastSequencePerSubject(revision))
		if err != nil {
			return fmt.Errorf("delete %s: %w", key, err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.revisions, key)
		s.tombstones[marker.Subject] = ack.Sequence
		return nil
	})
}

// Compact drops what Delete left and what Load found damaged. The bucket's own way to do so reads every value.
func (s *Store) Compact(ctx context.Context) error {
	s.mu.Lock()
	tombstones, finished := maps.Clone(s.tombstones), s.revisions[ProgressKey].latest
	s.mu.Unlock()
	if len(tombstones) == 0 {
		return nil
	}
	stream, err := s.js.Stream(ctx, bucketStream)
	if err != nil {
		return fmt.Errorf("compact bucket %s: %w", Bucket, err)
	}
	for subject, revision := range tombstones {
		if revision > finished { // the bucket's last message tells Load when it is done
			continue
		}
		if err := stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(revision+1)); err != nil {
			return fmt.Errorf("compact bucket %s: %w", Bucket, err)
		}
		s.mu.Lock()
		if s.tombstones[subject] == revision {
			delete(s.tombstones, subject)
		}
		s.mu.Unlock()
	}
	return nil
}

// fenced tries a write at the revision that it knows. A conflict is a lost acknowledgement or a predecessor's last
// word, which may be overwritten, or else a successor's, which may not.
func (s *Store) fenced(ctx context.Context, key Key, write func(revision uint64) error) error {
	err := write(s.revision(key))
	if !isConflict(err) {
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

// IsRefusal says that NATS answered but did not take a value, as when the bucket is full.
func IsRefusal(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && refusal.ErrorCode == storeFailed
}

func isConflict(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return errors.Is(err, jetstream.ErrKeyRevisionMismatch) || errors.Is(err, jetstream.ErrKeyExists) ||
		refused && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant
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
	s.revisions[key] = kept{latest: revision, older: cmp.Or(s.revisions[key].latest, revision)}
	return nil
}

func (s *Store) revision(key Key) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revisions[key].latest
}

// SortByAge orders a prefix's keys by the revision that writing each would drop. For that, NATS loads the whole file of
// 8 MiB that holds it: this order goes through the files one by one, and any other loads each again and again.
func (s *Store) SortByAge(prefix Prefix, refs []workload.Ref) {
	type aged struct {
		older uint64
		ref   workload.Ref
	}
	all := make([]aged, len(refs))
	s.mu.Lock()
	for i, ref := range refs {
		all[i] = aged{s.revisions[Key{prefix, ref}].older, ref}
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b aged) int { return cmp.Compare(a.older, b.older) })
	for i := range all {
		refs[i] = all[i].ref
	}
}
