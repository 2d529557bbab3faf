package histories

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Restore takes back an Account that Save stored.
func (l *Ledger) Restore(ref workload.Ref, value store.Value) error {
	account, err := decode(value.Data)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if earlier := l.entries[ref]; earlier != nil {
		l.series -= len(earlier.Series)
	}
	l.entries[ref] = &entry{Account: account, position: value.Position}
	l.series += len(account.Series)
	return nil
}

// SaveAll stores every Account that has changed. When it succeeds, all that was counted before the call is stored.
// It goes on past a value that NATS refuses, but not past a NATS that is away.
func (l *Ledger) SaveAll(ctx context.Context) (refusal error) {
	var empty, rest []workload.Ref
	for _, ref := range l.Workloads() {
		l.View(ref, func(account Account) {
			if len(account.Series) == 0 {
				empty = append(empty, ref)
			} else {
				rest = append(rest, ref)
			}
		})
	}
	l.SortForSaving(rest)
	// Deletes come first, or a full bucket would never get its space back.
	for _, ref := range append(empty, rest...) {
		if err := l.Save(ctx, ref); store.IsRefusal(err) {
			refusal = cmp.Or(refusal, err)
		} else if err != nil {
			return err
		}
	}
	return refusal
}

// SortForSaving puts workloads in the order in which they are cheapest to store.
func (l *Ledger) SortForSaving(refs []workload.Ref) { l.store.SortByAge(store.History, refs) }

// Save stores one Account if it has changed, or deletes it if no series is left.
func (l *Ledger) Save(ctx context.Context, ref workload.Ref) error {
	l.mu.Lock()
	e := l.entries[ref]
	l.mu.Unlock()
	if e == nil {
		return nil
	}
	e.saving.Lock()
	defer e.saving.Unlock()

	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	value, version, err := l.snapshot(e, buffer)
	if err != nil {
		return fmt.Errorf("encode %s: %w", ref, err)
	}
	key := store.Key{Shelf: store.History, Ref: ref}
	switch {
	case version == e.savedVersion:
		return nil
	case value.Data == nil:
		err = l.store.Delete(ctx, key)
	default:
		err = l.store.Put(ctx, key, value)
	}
	if err != nil {
		return err
	}
	e.savedVersion = version
	l.mu.Lock()
	defer l.mu.Unlock()
	if value.Data == nil && e.version == version {
		delete(l.entries, ref)
	}
	return nil
}

func (l *Ledger) snapshot(e *entry, buffer *[]byte) (value store.Value, version uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.version != e.savedVersion && len(e.Series) > 0 {
		*buffer, err = encodeToFit((*buffer)[:0], e.Account)
		value = store.Value{Position: e.position, Data: *buffer}
	}
	return value, e.version, err
}

// encodeToFit gives up a workload's oldest days rather than have a value that NATS never takes, and so a log that is
// never trimmed. That needs dozens of containers and a history of months.
func encodeToFit(buf []byte, account Account) ([]byte, error) {
	const day = 24 * time.Hour
	for keep := 365 * day; ; keep = keep * 9 / 10 {
		data, err := encode(buf, account)
		if err != nil || len(data) <= store.MaxValueSize || keep < day {
			return data, err
		}
		for _, series := range account.Series {
			series.Expire(series.Last(), history.Retention{Usage: keep, Kills: math.MaxInt64})
		}
	}
}

// encode appends pieces that each start with their length: the published advice as JSON, then each container's name
// and series.
func encode(buf []byte, account Account) ([]byte, error) {
	published, err := json.Marshal(account.Published)
	if err != nil {
		return nil, err
	}
	buf = protowire.AppendBytes(buf, published)
	series := buffers.Get().(*[]byte)
	defer buffers.Put(series)
	for _, name := range slices.Sorted(maps.Keys(account.Series)) {
		if *series, err = account.Series[name].AppendBinary((*series)[:0]); err != nil {
			return nil, err
		}
		buf = protowire.AppendBytes(protowire.AppendString(buf, name), *series)
	}
	return buf, nil
}

func decode(data []byte) (Account, error) {
	var pieces [][]byte
	for len(data) > 0 {
		piece, n := protowire.ConsumeBytes(data)
		if n < 0 {
			return Account{}, fmt.Errorf("split history: %w", protowire.ParseError(n))
		}
		pieces, data = append(pieces, piece), data[n:]
	}
	if len(pieces)%2 == 0 {
		return Account{}, fmt.Errorf("history has %d pieces", len(pieces))
	}
	account := Account{Series: map[string]*history.Series{}}
	if err := json.Unmarshal(pieces[0], &account.Published); err != nil {
		return Account{}, fmt.Errorf("decode published advice: %w", err)
	}
	for pair := range slices.Chunk(pieces[1:], 2) {
		series := &history.Series{}
		err := series.UnmarshalBinary(pair[1])
		if errors.Is(err, history.ErrVersion) {
			err = fmt.Errorf("%w: %w", store.ErrNewer, err)
		}
		if err != nil {
			return Account{}, fmt.Errorf("decode container %s: %w", pair[0], err)
		}
		account.Series[string(pair[0])] = series
	}
	return account, nil
}
