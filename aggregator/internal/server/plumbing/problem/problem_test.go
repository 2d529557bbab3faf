package problem

import (
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryKindIsCountedFromZero(t *testing.T) {
	metrics := prometheus.NewRegistry()
	assert.Empty(t, NewTally(slog.New(slog.DiscardHandler), metrics).All())
	families, err := metrics.Gather()
	require.NoError(t, err)
	require.Len(t, families, 1)
	assert.Len(t, families[0].GetMetric(), len(kinds))
}
