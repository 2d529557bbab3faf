package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/broker"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/pkg/report"
)

const testDisk = 32 << 20

var quiet = slog.New(slog.DiscardHandler)

func newJetStream(t *testing.T) jetstream.JetStream {
	_, js := open(t, t.TempDir())
	return js
}

func open(t *testing.T, dir string) (*broker.Broker, jetstream.JetStream) {
	b, err := broker.Open(t.Context(), broker.Config{DataDir: dir, Listen: "127.0.0.1:0", Replicas: 1, MaxDisk: testDisk}, nil, "", quiet)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	js, err := jetstream.New(b.JetStream().Conn(), jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(t, err)
	return b, js
}

func newStore(js jetstream.JetStream) *Store {
	return New(js, 1, testDisk, problem.NewTally(quiet, prometheus.NewRegistry()))
}

func keyOf(name string) Key {
	return Key{History, workload.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: name}}
}

func text(s string) Value { return Value{Data: []byte(s)} }

// load returns the histories by name.
func load(t *testing.T, s *Store) map[string]string {
	found := map[string]string{}
	_, err := s.Load(t.Context(), func(key Key, value Value) error {
		if key.Prefix == History {
			found[key.Ref.Name] = string(value.Data)
		}
		return nil
	})
	require.NoError(t, err)
	return found
}

func takeOver(t *testing.T, js jetstream.JetStream) *Store {
	s := newStore(js)
	load(t, s)
	require.NoError(t, s.Claim(t.Context(), Value{}))
	return s
}

func TestADeposedLeaderCannotOverwriteNewerState(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	old := takeOver(t, js)
	require.NoError(t, old.Put(ctx, keyOf("web.v2"), text("old")))
	successor := takeOver(t, js)
	require.NoError(t, successor.Put(ctx, keyOf("web.v2"), text("new")))
	require.NoError(t, successor.Put(ctx, keyOf("db"), text("new")))

	require.ErrorIs(t, old.Put(ctx, keyOf("web.v2"), text("stale")), ErrDeposed)
	require.ErrorIs(t, old.Put(ctx, keyOf("db"), text("stale")), ErrDeposed)
	require.ErrorIs(t, old.Delete(ctx, keyOf("web.v2")), ErrDeposed)
	require.ErrorIs(t, old.Put(ctx, ProgressKey, Value{}), ErrDeposed)
	assert.Equal(t, map[string]string{"web.v2": "new", "db": "new"}, load(t, newStore(js)))
}

func TestAPredecessorsLastWordIsOverwritten(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	old := takeOver(t, js)
	successor := takeOver(t, js)
	require.NoError(t, old.Put(ctx, keyOf("web"), text("late")))
	require.NoError(t, successor.Put(ctx, keyOf("web"), text("new")))
	assert.Equal(t, map[string]string{"web": "new"}, load(t, newStore(js)))
}

func TestAClaimFailsIfACheckpointEndedSinceTheLoad(t *testing.T) {
	js := newJetStream(t)
	old, successor := takeOver(t, js), newStore(js)
	load(t, successor)
	require.NoError(t, old.Put(t.Context(), ProgressKey, Value{}))
	require.Error(t, successor.Claim(t.Context(), Value{}))
}

func TestLoadMissesNoKeyThatIsRewrittenMeanwhile(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	old := takeOver(t, js)
	const keys = 4 * prefetch
	for i := range keys {
		require.NoError(t, old.Put(ctx, keyOf(fmt.Sprint(i)), text("first")))
	}
	found := map[string]string{}
	_, err := newStore(js).Load(ctx, func(key Key, value Value) error {
		if key == ProgressKey { // the first of all
			require.NoError(t, old.Put(ctx, keyOf("0"), text("second")))
			require.NoError(t, old.Put(ctx, keyOf(fmt.Sprint(keys-1)), text("second")))
		} else {
			found[key.Ref.Name] = string(value.Data)
		}
		return nil
	})
	require.NoError(t, err)
	assert.Len(t, found, keys)
	assert.Equal(t, "second", found["0"])
	assert.Equal(t, "second", found[fmt.Sprint(keys-1)])
}

func TestLoadEndsThoughTheLastValueWasRemovedByHand(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	s := takeOver(t, js)
	require.NoError(t, errors.Join(s.Put(ctx, keyOf("web"), text("kept")), s.Put(ctx, keyOf("db"), text("gone"))))
	stream, err := js.Stream(ctx, bucketStream)
	require.NoError(t, err)
	require.NoError(t, stream.Purge(ctx, jetstream.WithPurgeSubject(subjectPrefix+keyOf("db").String())))
	assert.Equal(t, map[string]string{"web": "kept"}, load(t, newStore(js)))
}

func TestDeletedAndDamagedValuesLeaveNothingBehind(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	s := takeOver(t, js)
	for _, name := range []string{"deleted-before", "deleted-after", "back-again"} {
		require.NoError(t, s.Put(ctx, keyOf(name), text("first")))
	}
	require.NoError(t, s.Delete(ctx, keyOf("deleted-before")))
	for _, name := range []string{"damaged", "mended"} {
		_, err := s.bucket.Put(ctx, keyOf(name).String(), []byte("rubbish"))
		require.NoError(t, err)
	}

	s = takeOver(t, js)
	require.Len(t, s.problems.All(), 1)
	assert.EqualValues(t, 2, s.problems.All()[0].Count)
	require.NoError(t, errors.Join(
		s.Delete(ctx, keyOf("deleted-after")), s.Delete(ctx, keyOf("back-again")),
		s.Put(ctx, keyOf("back-again"), text("second")), s.Put(ctx, keyOf("mended"), text("second")),
		s.Put(ctx, ProgressKey, Value{}), s.Compact(ctx)))

	stream, err := js.Stream(ctx, bucketStream)
	require.NoError(t, err)
	assert.EqualValues(t, 3, stream.CachedInfo().State.NumSubjects)
	assert.Equal(t, map[string]string{"back-again": "second", "mended": "second"}, load(t, newStore(js)))
}

func TestANewerFormatIsRefusedAndNeverOverwritten(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	s := takeOver(t, js)
	newer := seal(nil, 0, text("newer"))
	newer[checksumSize]++
	binary.BigEndian.PutUint32(newer, crc32.Checksum(newer[checksumSize:], castagnoli))
	_, err := s.bucket.Put(ctx, keyOf("web").String(), newer)
	require.NoError(t, err)

	_, err = newStore(js).Load(ctx, func(Key, Value) error { return nil })
	require.ErrorIs(t, err, ErrNewer)
	require.ErrorIs(t, s.Put(ctx, keyOf("web"), text("older")), ErrDeposed)
}

func TestAValueThatNeverReachedTheDiskLeavesTheOneBefore(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b, js := open(t, dir)
	s := takeOver(t, js)
	require.NoError(t, s.Put(ctx, keyOf("web"), text("synced")))
	block := filepath.Join(dir, "jetstream", "$G", "streams", bucketStream, "msgs", "1.blk")
	synced, err := os.Stat(block)
	require.NoError(t, err)
	require.NoError(t, s.Put(ctx, keyOf("web"), text("in the page cache")))
	b.Close()
	require.NoError(t, os.Truncate(block, synced.Size()+10))

	_, js = open(t, dir)
	assert.Equal(t, map[string]string{"web": "synced"}, load(t, newStore(js)))
}

func FuzzUnseal(f *testing.F) {
	f.Add(seal(nil, 3, Value{Position: Position{Log: 1, Sequence: 2, UnixNanos: 3}, Data: []byte("data")}))
	f.Add([]byte("rubbish"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if term, value, err := unseal(data); err == nil && data[checksumSize] == formatVersion {
			assert.Equal(t, data, seal(nil, term, value))
		}
	})
}

// write appends to the usage log, and returns the positions of all that it then holds after a position.
func write(t *testing.T, s *Store, messages int, after Position) (positions []Position) {
	var last uint64
	for range messages {
		ack, err := s.js.Publish(t.Context(), report.UsageSubject("a"), nil)
		require.NoError(t, err)
		last = ack.Sequence
	}
	err := s.Usage.Follow(t.Context(), after, func(m Message) error {
		if positions = append(positions, m.Position); m.Position.Sequence == last {
			return context.Canceled
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	return positions
}

func TestALogThatIsBehindTheCheckpointsIsNotTakenAsRead(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	attach := func(furthest Position) (*Store, bool) {
		s := newStore(js)
		intact, err := s.Usage.Attach(ctx, furthest)
		require.NoError(t, err)
		return s, intact
	}
	s, _ := attach(Position{})
	read := write(t, s, 5, Position{})[4]
	require.NoError(t, s.Usage.Trim(ctx, read))
	s, intact := attach(read)
	require.True(t, intact)

	// As after a restore: the same identity, with its sequence numbers given out again.
	stream, err := s.Usage.stream(ctx)
	require.NoError(t, err)
	require.NoError(t, js.DeleteStream(ctx, UsageStream))
	_, err = js.CreateStream(ctx, stream.CachedInfo().Config)
	require.NoError(t, err)
	_, err = s.Usage.Fill(ctx, read)
	require.ErrorIs(t, err, ErrReplaced)
	write(t, s, 6, Position{})

	s, intact = attach(read)
	require.False(t, intact)
	positions := write(t, s, 1, read)
	assert.Len(t, positions, 7)
	for _, position := range positions {
		assert.False(t, read.Covers(position))
	}
}

func TestKeysAreSortedByTheRevisionThatAWriteWouldDrop(t *testing.T) {
	s := takeOver(t, newJetStream(t))
	for _, name := range []string{"c", "a", "b", "c", "a", "b", "c"} {
		require.NoError(t, s.Put(t.Context(), keyOf(name), text(name)))
	}
	refs := []workload.Ref{keyOf("c").Ref, keyOf("b").Ref, keyOf("a").Ref}
	s.SortByAge(History, refs)
	assert.Equal(t, []workload.Ref{keyOf("a").Ref, keyOf("b").Ref, keyOf("c").Ref}, refs)
}
