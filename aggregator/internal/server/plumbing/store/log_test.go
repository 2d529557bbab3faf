package store

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
)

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
