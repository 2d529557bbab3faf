package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
)

func TestThePastIsReadBySubjectAndTimeAndDropsItsOldest(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	s := newStore(js)
	read := func(subject string, since time.Time) (found []string) {
		require.NoError(t, s.Sizes.Read(ctx, SizesPrefix+subject, since, func(_ string, data []byte, damage error) error {
			found = append(found, fmt.Sprintf("%.1s %v", data, damage))
			return nil
		}))
		return found
	}
	assert.Empty(t, read("*", time.Time{}), "before there is a stream")
	require.NoError(t, s.Sizes.Attach(ctx))
	require.NoError(t, s.Append(ctx, SizesPrefix+"1", []byte("a")))
	between := time.Now()
	require.NoError(t, s.Append(ctx, SizesPrefix+"2", []byte("b")))
	_, err := js.Publish(ctx, SizesPrefix+"1", []byte("not sealed"))
	require.NoError(t, err)
	assert.Equal(t, []string{"a <nil>", " its checksum is wrong"}, read("1", time.Time{}))
	assert.Equal(t, []string{"b <nil>", " its checksum is wrong"}, read("*", between))
	assert.Empty(t, read("*", time.Now()))
	assert.Empty(t, read("3", time.Time{}))

	dropped, err := s.Sizes.Dropped(ctx)
	require.NoError(t, err)
	assert.Zero(t, dropped)
	for range 100 {
		require.NoError(t, s.Append(ctx, SizesPrefix+"3", make([]byte, 10_000)))
	}
	assert.Empty(t, read("1", time.Time{}))
	dropped, err = s.Sizes.Dropped(ctx)
	require.NoError(t, err)
	assert.True(t, dropped.After(between))
}

func TestALogWhoseShareShrinksLosesNothing(t *testing.T) {
	ctx, js := t.Context(), newJetStream(t)
	_, err := New(js, 1, 2*testDisk).Usage.Attach(ctx, Position{})
	require.NoError(t, err)
	const messages = 40
	for range messages {
		_, err := js.Publish(ctx, report.UsageSubject("a"), make([]byte, 500<<10))
		require.NoError(t, err)
	}
	log := newStore(js).Usage
	_, err = log.Attach(ctx, Position{})
	require.NoError(t, err)
	fill, err := log.Fill(ctx, Position{})
	require.NoError(t, err)
	assert.EqualValues(t, messages, fill.Unread)
	assert.Greater(t, fill.Share, 1.0)

	require.NoError(t, log.Trim(ctx, fill.End))
	stream, err := log.stream(ctx)
	require.NoError(t, err)
	assert.Equal(t, log.config.MaxBytes, stream.CachedInfo().Config.MaxBytes)
}
