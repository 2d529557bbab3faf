package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// operationHeader marks a key that format 1 deleted.
const operationHeader = "KV-Operation"

// Loaded is what Load found.
type Loaded struct {
	Progress Progress
	// Furthest is the furthest position in the usage log that any value holds.
	Furthest Position
	// Damage has what could not be read.
	Damage []error
	// Lost says that some of that was in the last whole checkpoint, which the logs cannot make up for.
	Lost bool
}

// Load hands the stored values to restore in the order of their writing, and changes nothing that is stored. After a
// loss it also hands over, as Outdated, what the checkpoint before has of the keys that are missing.
func (s *Store) Load(ctx context.Context, restore func(Key, Value) error) (Loaded, error) {
	s.revisions, s.term, s.last, s.progress, s.whole = map[Key]uint64{}, 0, 0, Progress{first: 1}, extent{first: 1}
	stream, err := s.js.Stream(ctx, bucketStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return Loaded{}, nil
	}
	l := loader{Store: s, stream: stream, restore: restore}
	if err == nil {
		err = l.load(ctx)
	}
	if err != nil {
		return Loaded{}, fmt.Errorf("read bucket %s: %w", Bucket, err)
	}
	l.Progress, s.progress.first = s.progress, s.whole.first
	return l.Loaded, nil
}

type loader struct {
	*Store
	Loaded
	stream  jetstream.Stream
	restore func(Key, Value) error
}

func (l *loader) load(ctx context.Context) error {
	if err := l.findWhole(ctx); err != nil {
		return err
	}
	next := l.whole.first
	missing := func(until uint64) {
		if l.whole.first > 0 && until > next { // format 1 has gaps of its own
			l.damaged(next, fmt.Errorf("NATS has lost %d of the bucket's values, from number %d", until-next, next))
		}
	}
	err := l.read(ctx, next, math.MaxUint64, func(m *jetstream.RawStreamMsg) error {
		missing(m.Sequence)
		next = m.Sequence + 1
		return l.take(m, false)
	})
	if missing(l.whole.last + 1); err != nil || !l.Lost || l.whole.first <= 1 {
		return err
	}
	return l.read(ctx, 1, l.whole.first, func(m *jetstream.RawStreamMsg) error { return l.take(m, true) })
}

// findWhole goes by the stream's metadata, unless a crash kept that from following the last progress.
func (l *loader) findWhole(ctx context.Context) error {
	l.whole = extentOf(l.stream.CachedInfo())
	m, err := l.stream.GetLastMsgForSubject(ctx, subjectPrefix+progressKey.String())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if _, value, err := unseal(m.Data); err == nil {
		if p, err := progressOf(value); err == nil && p.first > l.whole.first && m.Sequence > l.whole.last {
			l.whole = extent{p.first, m.Sequence}
		}
	}
	return nil
}

func (l *loader) read(ctx context.Context, from, until uint64, handle func(*jetstream.RawStreamMsg) error) (err error) {
	l.last, err = reader{l.stream, subjectPrefix + ">"}.read(ctx, from, until, handle)
	return err
}

func (l *loader) damaged(revision uint64, err error) {
	l.Damage = append(l.Damage, err)
	l.Lost = l.Lost || revision <= l.whole.last || l.whole.first == 0
}

// take fails only for a value of a newer format.
func (l *loader) take(m *jetstream.RawStreamMsg, outdated bool) error {
	name := strings.TrimPrefix(m.Subject, subjectPrefix)
	key, keyErr := parseKey(name)
	term, value, err := unseal(m.Data)
	switch err = errors.Join(err, keyErr); {
	case m.Header.Get(operationHeader) != "":
		return nil // what it deleted had expired, and does so again
	case errors.Is(err, ErrNewer):
		return fmt.Errorf("key %s: %w", name, err)
	case outdated && (err != nil || l.revisions[key] > m.Sequence), err == nil && !outdated && term < l.term:
		return nil // the latter is a deposed aggregator of the first release, which fenced each key alone
	case err != nil:
	case key == progressKey:
		var p Progress
		if p, err = progressOf(value); err == nil {
			l.progress = p
		}
	default:
		value.Outdated = outdated
		err = l.restore(key, value)
	}
	if err != nil {
		l.damaged(m.Sequence, fmt.Errorf("key %s: %w", name, err))
		return nil
	}
	l.term, l.revisions[key] = max(l.term, term), m.Sequence
	if !l.Furthest.Covers(value.Position) {
		l.Furthest = value.Position
	}
	return nil
}
