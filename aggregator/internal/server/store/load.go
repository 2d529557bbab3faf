package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/snug-dev/snug/aggregator/internal/server/problem"
)

const loadPatience = 5 * time.Second

// Load hands every stored value to restore, and changes nothing that is stored. A value that is damaged, or that
// restore cannot read, is reported and passed over. It returns the furthest position that any value holds.
// A key that is written meanwhile comes again, with its later value.
func (s *Store) Load(ctx context.Context, restore func(Key, Value) error) (furthest Position, err error) {
	s.revisions, s.tombstones = map[Key]kept{}, map[string]uint64{}
	stream, err := s.js.Stream(ctx, bucketStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return Position{}, nil
	}
	if err == nil {
		err = readAll(ctx, stream, func(message jetstream.Msg, revision uint64) error {
			position, err := s.load(message, revision, restore)
			if !furthest.Covers(position) {
				furthest = position
			}
			return err
		})
	}
	if err != nil {
		return Position{}, fmt.Errorf("read bucket %s: %w", Bucket, err)
	}
	return furthest, nil
}

// readAll reads until it is level with the stream's leader. A watcher would stop at the number of keys that it
// first saw, on whichever replica: it misses keys if that one lags, or if a predecessor is still writing. A missed
// history would then be started afresh, and overwritten.
func readAll(ctx context.Context, stream jetstream.Stream, handle func(jetstream.Msg, uint64) error) error {
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubjects: []string{subjectPrefix + ">"}, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(prefetch))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	for read, last := uint64(0), uint64(0); ; {
		if read >= last {
			info, err := stream.Info(ctx)
			if err != nil || info.State.Msgs == 0 || read >= info.State.LastSeq {
				return err
			}
			last = info.State.LastSeq
		}
		message, err := messages.Next(jetstream.NextMaxWait(loadPatience))
		if errors.Is(err, nats.ErrTimeout) {
			// Someone may have removed the last messages.
			if _, err := stream.GetMsg(ctx, read+1, jetstream.WithGetMsgSubject(subjectPrefix+">")); errors.Is(err, jetstream.ErrMsgNotFound) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		meta, err := message.Metadata()
		if err != nil {
			return err
		}
		read = meta.Sequence.Stream
		if err := handle(message, read); err != nil {
			return err
		}
	}
}

// load fails only for a value of a newer format.
func (s *Store) load(message jetstream.Msg, revision uint64, restore func(Key, Value) error) (Position, error) {
	name := strings.TrimPrefix(message.Subject(), subjectPrefix)
	key, keyErr := parseKey(name)
	if keyErr == nil {
		s.revisions[key] = kept{latest: revision, older: revision}
	}
	if message.Headers().Get(operationHeader) != "" {
		s.tombstones[message.Subject()] = revision
		return Position{}, nil
	}
	term, value, err := unseal(message.Data())
	if err = errors.Join(err, keyErr); err == nil {
		s.term = max(s.term, term)
		err = restore(key, value)
	}
	if errors.Is(err, ErrNewer) {
		return Position{}, fmt.Errorf("key %s: %w", name, err)
	}
	if err != nil {
		s.problems.Note(problem.Damaged, fmt.Errorf("key %s: %w", name, err))
		s.tombstones[message.Subject()] = revision
	}
	return value.Position, nil
}
