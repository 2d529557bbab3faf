package ingest

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
)

func TestANodePastItsRateIsSetAsideWhileOthersGoOn(t *testing.T) {
	quiet, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	in, at := New(nil, problem.NewTally(quiet, metrics), quiet, metrics), time.Date(2026, 3, 4, 1, 0, 0, 0, time.UTC)
	data, err := report.Encode(&report.Report{Run: 1, Sequence: 1, StartUnixMillis: at.UnixMilli(), EndUnixMillis: at.UnixMilli()})
	require.NoError(t, err)
	var counted []string
	position := store.Position{UnixNanos: at.UnixNano()}
	for _, node := range append(slices.Repeat([]string{"noisy"}, messageBurst+3), "calm") {
		position.Sequence++
		m := store.Message{Subject: report.UsageSubject(node), Data: data, Position: position}
		require.NoError(t, in.Report(t.Context(), m, func(_ context.Context, r *update.Report) error {
			counted = append(counted, r.Node)
			return nil
		}))
	}
	require.Len(t, in.problems.All(), 1)
	assert.Equal(t, "rate-limit", in.problems.All()[0].Kind)
	assert.EqualValues(t, 3, in.problems.All()[0].Count)
	assert.Equal(t, []string{"noisy", "calm"}, counted)
}

func TestAMessageThatIsTriedAgainIsChargedOnce(t *testing.T) {
	a := newAllowance()
	for range 2 * messageBurst {
		require.True(t, a.allows("node", store.Position{Sequence: 1}))
	}
}
