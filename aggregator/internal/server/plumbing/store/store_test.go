package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/broker"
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

func newStore(js jetstream.JetStream) *Store { return New(js, 1, testDisk) }

func keyOf(name string) Key {
	return Key{History, workload.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: name}}
}

func entry(name, text string) Entry {
	return Entry{keyOf(name), func() (Value, error) { return Value{Data: []byte(text)}, nil }}
}

// load returns the histories by name, with a mark on those that are outdated.
func load(t *testing.T, s *Store) (map[string]string, Loaded) {
	found := map[string]string{}
	loaded, err := s.Load(t.Context(), func(key Key, value Value) error {
		if found[key.Ref.Name] = strings.TrimSpace(string(value.Data)); value.Outdated {
			found[key.Ref.Name] += " (outdated)"
		}
		return nil
	})
	require.NoError(t, err)
	return found, loaded
}

// assertHolds also asserts that nothing is damaged.
func assertHolds(t *testing.T, js jetstream.JetStream, want map[string]string) {
	t.Helper()
	found, loaded := load(t, newStore(js))
	assert.Equal(t, want, found)
	assert.Empty(t, loaded.Damage)
}

func takeOver(t *testing.T, js jetstream.JetStream) *Store {
	s := newStore(js)
	load(t, s)
	require.NoError(t, s.Claim(t.Context()))
	return s
}

func checkpoint(t *testing.T, s *Store, entries ...Entry) error {
	_, err := s.Checkpoint(t.Context(), Progress{}, entries)
	return err
}

func TestADeposedLeaderCannotOverwriteNewerState(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	old := takeOver(t, js)
	require.NoError(t, old.Put(ctx, entry("web.v2", "old")))
	successor := takeOver(t, js)
	require.ErrorIs(t, old.Put(ctx, entry("late", "stale")), ErrDeposed)
	require.NoError(t, successor.Put(ctx, entry("web.v2", "new")))
	require.ErrorIs(t, old.Put(ctx, entry("web.v2", "stale")), ErrDeposed)
	require.ErrorIs(t, checkpoint(t, old), ErrDeposed)
	assertHolds(t, js, map[string]string{"web.v2": "new"})
}

func TestAWriteWhoseAcknowledgementWasLostIsFollowed(t *testing.T) {
	js := newJetStream(t)
	s := takeOver(t, js)
	require.NoError(t, s.Put(t.Context(), entry("web", "first")))
	s.last--
	require.NoError(t, s.Put(t.Context(), entry("web", "second")))
	assertHolds(t, js, map[string]string{"web": "second"})
}

func TestAClaimFailsIfAnythingWasWrittenSinceTheLoad(t *testing.T) {
	js := newJetStream(t)
	old, successor := takeOver(t, js), newStore(js)
	load(t, successor)
	require.NoError(t, checkpoint(t, old))
	require.Error(t, successor.Claim(t.Context()))
}

func TestLoadMissesNoKeyThatIsRewrittenMeanwhile(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	old := takeOver(t, js)
	const keys = 4 * prefetch
	for i := range keys {
		require.NoError(t, old.Put(ctx, entry(fmt.Sprint(i), "first")))
	}
	found := map[string]string{}
	_, err := newStore(js).Load(ctx, func(key Key, value Value) error {
		if len(found) == 0 {
			require.NoError(t, errors.Join(old.Put(ctx, entry("0", "second")), old.Put(ctx, entry(fmt.Sprint(keys-1), "second"))))
		}
		found[key.Ref.Name] = string(value.Data)
		return nil
	})
	require.NoError(t, err)
	assert.Len(t, found, keys)
	assert.Equal(t, []string{"second", "second"}, []string{found["0"], found[fmt.Sprint(keys-1)]})
}

func TestKeysThatAreGoneAndDamagedValuesLeaveNothingBehind(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	require.NoError(t, checkpoint(t, takeOver(t, js), entry("gone", "first"), entry("kept", "first")))
	_, err := js.Publish(ctx, subjectPrefix+keyOf("kept").String(), []byte("rubbish"))
	require.NoError(t, err)

	s := newStore(js)
	found, loaded := load(t, s)
	assert.Equal(t, map[string]string{"gone": "first", "kept": "first"}, found)
	assert.Len(t, loaded.Damage, 1)
	assert.False(t, loaded.Lost, "the log has all that came after the checkpoint")

	require.NoError(t, errors.Join(s.Claim(ctx), checkpoint(t, s, entry("kept", "second"))))
	assertHolds(t, js, map[string]string{"kept": "second"})
	require.NoError(t, checkpoint(t, s, entry("kept", "third")))
	stream, err := js.Stream(ctx, bucketStream)
	require.NoError(t, err)
	assert.EqualValues(t, 4, stream.CachedInfo().State.Msgs, "two checkpoints of a value and a progress each")
}

func TestANewerFormatIsRefusedAndNeverOverwritten(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	s := takeOver(t, js)
	newer := seal(nil, 0, Value{})
	newer[checksumSize]++
	binary.BigEndian.PutUint32(newer, crc32.Checksum(newer[checksumSize:], castagnoli))
	_, err := js.Publish(ctx, subjectPrefix+progressKey.String(), newer)
	require.NoError(t, err)

	_, err = newStore(js).Load(ctx, func(Key, Value) error { return nil })
	require.ErrorIs(t, err, ErrNewer)
	require.ErrorIs(t, s.Put(ctx, entry("web", "older")), ErrDeposed)
}

// many are twenty values, padded to a size.
func many(text string, size int) (entries []Entry, want map[string]string) {
	want = map[string]string{}
	for i := range 20 {
		entries, want[fmt.Sprint(i)] = append(entries, entry(fmt.Sprint(i), text+strings.Repeat(" ", size))), text
	}
	return entries, want
}

func TestWhateverIsDoneToTheFileTheLossIsNoticed(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"a bit in the last checkpoint": func(file []byte) []byte { file[len(file)*3/4] ^= 1; return file },
		"a bit in its progress":        func(file []byte) []byte { file[bytes.LastIndex(file, []byte("progress"))+60] ^= 1; return file },
		"the end never reached disk":   func(file []byte) []byte { return file[:len(file)*3/4] },
		"emptied":                      func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			b, js := open(t, dir)
			s := takeOver(t, js)
			first, _ := many("first", 1000)
			second, _ := many("second", 1000)
			require.NoError(t, errors.Join(checkpoint(t, s, first...), checkpoint(t, s, second...)))
			b.Close()
			block := filepath.Join(dir, "jetstream", "$G", "streams", bucketStream, "msgs", "1.blk")
			file, err := os.ReadFile(block)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(block, damage(file), 0o600))

			_, js = open(t, dir)
			s = newStore(js)
			found, loaded := load(t, s)
			assert.True(t, loaded.Lost)
			assert.NotEmpty(t, loaded.Damage)
			if name != "emptied" {
				assert.Len(t, found, 20, "the checkpoint before stands in")
			}
			for _, text := range found {
				assert.Contains(t, []string{"second", "first (outdated)"}, text)
			}

			third, want := many("third", 1000)
			require.NoError(t, errors.Join(s.Claim(t.Context()), checkpoint(t, s, third...)))
			assertHolds(t, js, want)
		})
	}
}

func TestABucketWithRoomForLittleMoreThanOneCheckpointGoesOn(t *testing.T) {
	js := newJetStream(t)
	s := takeOver(t, js)
	for round := range 4 {
		entries, want := many(fmt.Sprint(round), int(s.maxBytes/25))
		require.NoError(t, checkpoint(t, s, entries...))
		assertHolds(t, js, want)
		s = takeOver(t, js)
	}
}

func TestAFullBucketSaysSoAndLosesNothing(t *testing.T) {
	js := newJetStream(t)
	s := takeOver(t, js)
	small, _ := many("small", 0)
	large, _ := many("large", int(s.maxBytes/15))
	require.NoError(t, checkpoint(t, s, small...))
	for range 2 {
		require.ErrorIs(t, checkpoint(t, s, large...), ErrFull)
	}
	s = New(js, 1, 2*testDisk)
	found, loaded := load(t, s)
	assert.Len(t, found, 20)
	assert.Empty(t, loaded.Damage)
	require.NoError(t, errors.Join(s.Claim(t.Context()), checkpoint(t, s, large...)))
}

func FuzzUnseal(f *testing.F) {
	f.Add(seal(nil, 3, Value{Position: Position{Log: 1, Sequence: 2, UnixNanos: 3}, Data: []byte("data")})[checksumSize:])
	f.Add([]byte("\x01rubbish"))
	f.Fuzz(func(t *testing.T, body []byte) {
		term, value, err := unseal(append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(body, castagnoli)), body...))
		if err == nil {
			again, read, err := unseal(seal(nil, term, value))
			require.NoError(t, err)
			assert.Equal(t, []any{term, value.Position, string(value.Data)}, []any{again, read.Position, string(read.Data)})
		}
	})
}
