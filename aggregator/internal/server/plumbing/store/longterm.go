package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The streams of the past, and how their subjects start.
const (
	DaysStream  = "SNUG_DAYS"
	SizesStream = "SNUG_SIZES"
	DaysPrefix  = "snug.days."
	SizesPrefix = "snug.sizes."
)

// LongTermAge is at least 13 months, whichever they are.
const LongTermAge = 397 * 24 * time.Hour

// LongTerm is a stream of values that never change, and are read only to answer a query. The oldest go when they are
// LongTermAge old, or to make room. Writes are not fenced, so a reader must see through repeats.
type LongTerm struct {
	js     jetstream.JetStream
	config jetstream.StreamConfig
}

func newLongTerm(js jetstream.JetStream, name, prefix string, replicas int, maxBytes int64) *LongTerm {
	return &LongTerm{js: js, config: jetstream.StreamConfig{
		Name: name, Subjects: []string{prefix + "*"}, Storage: jetstream.FileStorage, Replicas: replicas,
		MaxBytes: maxBytes, MaxAge: LongTermAge, Discard: jetstream.DiscardOld, Duplicates: time.Second,
	}}
}

// Attach makes or updates the stream.
func (p *LongTerm) Attach(ctx context.Context) error {
	if _, err := p.js.CreateOrUpdateStream(ctx, p.config); err != nil {
		return fmt.Errorf("set up stream %s: %w", p.config.Name, err)
	}
	return nil
}

// Append stores data in whichever LongTerm has the subject.
func (s *Store) Append(ctx context.Context, subject string, data []byte) error {
	if _, err := s.js.Publish(ctx, subject, seal(nil, 0, Value{Data: data})); err != nil {
		return fmt.Errorf("write %s: %w", subject, err)
	}
	return nil
}

// Dropped is the time up to which values have been dropped to make room, or zero if none has.
func (p *LongTerm) Dropped(ctx context.Context) (time.Time, error) {
	stream, err := p.js.Stream(ctx, p.config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("open stream %s: %w", p.config.Name, err)
	}
	if state := stream.CachedInfo().State; state.FirstSeq > 1 && int64(state.Bytes) > p.config.MaxBytes/10*9 {
		return state.FirstTime, nil
	}
	return time.Time{}, nil
}

// Read hands over the values of a subject, which may be a pattern, that were stored since a time. A damaged one comes
// as an error in place of its data, and handle decides whether that ends the reading.
func (p *LongTerm) Read(ctx context.Context, subject string, since time.Time, handle func(subject string, data []byte, damage error) error) error {
	stream, err := p.js.Stream(ctx, p.config.Name)
	from, until := uint64(0), uint64(0)
	if err == nil {
		from, until, err = bounds(ctx, stream, subject, since)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	if err == nil {
		_, err = reader{stream, subject}.read(ctx, from, until, func(m *jetstream.RawStreamMsg) error {
			_, value, damage := unseal(m.Data)
			return handle(m.Subject, value.Data, damage)
		})
	}
	if err != nil {
		return fmt.Errorf("read stream %s: %w", p.config.Name, err)
	}
	return nil
}

// bounds finds the first message to read, and the one after the last.
func bounds(ctx context.Context, stream jetstream.Stream, subject string, since time.Time) (from, until uint64, err error) {
	last, err := stream.GetLastMsgForSubject(ctx, subject)
	if err != nil {
		return 0, 0, err
	}
	if !since.After(stream.CachedInfo().State.FirstTime) {
		return 1, last.Sequence + 1, nil
	}
	if since.After(last.Time) {
		return math.MaxUint64, 0, nil
	}
	// Only a consumer can look a time up.
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &since, AckPolicy: jetstream.AckNonePolicy,
		InactiveThreshold: time.Second, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return 0, 0, err
	}
	return consumer.CachedInfo().Delivered.Stream + 1, last.Sequence + 1, nil
}
