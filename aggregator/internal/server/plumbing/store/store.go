// Package store is the aggregator's state in JetStream: two logs of agents' messages, a bucket of checkpoints, and two
// streams of past days and sizes.
//
// The bucket is only ever appended to, and cut at its start, so NATS never reads a file to drop a value from it, and any
// gap is a loss. Each write names the bucket's last revision and carries its writer's term, so an aggregator that has
// been deposed cannot add to its successor's state.
package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// The names in JetStream.
const (
	UsageStream  = "SNUG_USAGE"
	UrgentStream = "SNUG_URGENT"
	Bucket       = "snug"

	// A bucket is a stream of this shape.
	bucketStream  = "KV_" + Bucket
	subjectPrefix = "$KV." + Bucket + "."
)

// MaxValueSize leaves room for headers under NATS's default of 1 MiB.
const MaxValueSize = 1000 << 10

// storeFailed is the server's JSStreamStoreFailedF, which the client has no name for.
const storeFailed jetstream.ErrorCode = 10077

var (
	// ErrDeposed means that another aggregator has taken over the state.
	ErrDeposed = errors.New("another aggregator has taken over")
	// ErrFull means that the checkpoints have used up their share of the disk.
	ErrFull = errors.New("the checkpoints fill their share of --max-disk")
)

// Store is one aggregator's hold on the state. Load comes first, then Claim, then writes.
type Store struct {
	Usage, Urgent *Log
	Days, Sizes   *LongTerm

	js       jetstream.JetStream
	replicas int
	maxBytes int64

	// mu is held for each write, since that names the revision before it.
	mu     sync.Mutex
	term   uint64
	last   uint64
	buffer []byte
	// revisions has the latest of each key that is still needed.
	revisions map[Key]uint64
	// progress and whole are of the last whole checkpoint.
	progress Progress
	whole    extent
	// unfinished is a checkpoint that failed, and goes on where it stopped.
	unfinished *Progress
}

// New shares maxBytes among the streams, and keeps some back for NATS's own use.
func New(js jetstream.JetStream, replicas int, maxBytes unit.Bytes) *Store {
	percent := int64(maxBytes / 100)
	return &Store{
		Usage:  newLog(js, UsageStream, report.UsagePrefix, replicas, 40*percent),
		Urgent: newLog(js, UrgentStream, report.UrgentPrefix, replicas, 5*percent),
		Days:   newLongTerm(js, DaysStream, DaysPrefix, replicas, 10*percent),
		Sizes:  newLongTerm(js, SizesStream, SizesPrefix, replicas, 2*percent),
		js:     js, replicas: replicas, maxBytes: 40 * percent,
	}
}

// configure makes or updates the bucket, with the extent of the last whole checkpoint.
func (s *Store) configure(ctx context.Context, whole extent) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name: bucketStream, Subjects: []string{subjectPrefix + ">"}, Storage: jetstream.FileStorage, Replicas: s.replicas,
		MaxBytes: s.maxBytes, Discard: jetstream.DiscardNew, Metadata: map[string]string{extentKey: whole.String()},
		// These make it a bucket to NATS's tools. No key ever has that many values. Unlike in other buckets, reads go to the leader.
		MaxMsgsPerSubject: math.MaxInt32, AllowRollup: true, DenyDelete: true,
	}
	// Under a limit below what it holds, NATS would drop the oldest values.
	if stream, err := s.js.Stream(ctx, bucketStream); err == nil {
		config.MaxBytes = max(config.MaxBytes, int64(stream.CachedInfo().State.Bytes))
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("set up bucket %s: %w", Bucket, err)
	}
	stream, err := s.js.CreateOrUpdateStream(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("set up bucket %s: %w", Bucket, err)
	}
	return stream, nil
}

// Claim starts a new term by writing the progress again. It fails if another aggregator has written since Load, as that
// one may have trimmed what this one has yet to read. After it, the other can write nothing.
func (s *Store) Claim(ctx context.Context) error {
	if _, err := s.configure(ctx, s.whole); err != nil {
		return err
	}
	s.term++
	err := s.append(ctx, progressKey, s.progress.value())
	if errors.Is(err, ErrFull) {
		if err = s.makeRoom(ctx); err == nil {
			err = s.append(ctx, progressKey, s.progress.value())
		}
	}
	if errors.Is(err, ErrFull) {
		return fmt.Errorf("%w, so raise it", err)
	}
	return err
}

// Put stores a value ahead of the next checkpoint. It encodes it in its turn, so that the last one stored is the latest.
func (s *Store) Put(ctx context.Context, entry Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, err := entry.Encode()
	if err != nil {
		return fmt.Errorf("encode %s: %w", entry.Key, err)
	}
	if len(value.Data) == 0 {
		delete(s.revisions, entry.Key)
		return nil
	}
	return s.fenced(ctx, entry.Key, value)
}

// fenced tries a write after the revision that it knows. A conflict is a lost acknowledgement or a predecessor's last
// word, which may be followed, or else a successor's, which may not.
func (s *Store) fenced(ctx context.Context, key Key, value Value) error {
	err := s.append(ctx, key, value)
	if !isConflict(err) {
		return err
	}
	stream, err := s.js.Stream(ctx, bucketStream)
	if err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	last := stream.CachedInfo().State.LastSeq
	message, err := stream.GetLastMsgForSubject(ctx, subjectPrefix+progressKey.String()) // every term starts with one
	if err != nil {
		return fmt.Errorf("write %s: read the progress: %w", key, err)
	}
	if term, _, err := unseal(message.Data); term > s.term || errors.Is(err, ErrNewer) {
		return fmt.Errorf("write %s: %w", key, ErrDeposed)
	}
	s.last = last
	return s.append(ctx, key, value)
}

func (s *Store) append(ctx context.Context, key Key, value Value) error {
	s.buffer = seal(s.buffer, s.term, value)
	ack, err := s.js.Publish(ctx, subjectPrefix+key.String(), s.buffer, jetstream.WithExpectLastSequence(s.last))
	if refusal, refused := errors.AsType[*jetstream.APIError](err); refused && refusal.ErrorCode == storeFailed && strings.Contains(refusal.Description, "maximum bytes") {
		err = ErrFull
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	s.last, s.revisions[key] = ack.Sequence, ack.Sequence
	return nil
}

func isConflict(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}
