//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
)

var dashboardURL = regexp.MustCompile(`(http://\S+)/\?token=(\w+)\n`)

// isExplained is for a witness. Its history is only in the aggregator, so each command has to reach that by itself.
func (w *workload) isExplained(t *testing.T) {
	w.requireBump(t)
	first := w.awaitHistory(t, time.Time{}).FirstSample
	assert.Regexp(t, `(?s)of history, last sampled .*OOM kills.*limit 64Mi`, w.snug(t, "explain", "deploy/"+name, "-n", w.namespace))

	ui := cluster.Run(t, w.command(t, "ui", "--port=0"))
	var address []string
	require.NoError(t, ui.Await(t.Context(), func(context.Context) error {
		if address = dashboardURL.FindStringSubmatch(ui.Log()); address == nil {
			return errors.New("it has printed no address")
		}
		return nil
	}))
	await(t, "the dashboard has the history", func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address[1]+"/api/history?"+w.query(), nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+address[2])
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK { // it soon gives up on an aggregator whose node is busy
			return errors.New(response.Status)
		}
		var answer struct{ Containers []history }
		require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
		require.Len(t, answer.Containers, 1)
		assert.Equal(t, first, answer.Containers[0].FirstSample)
		assert.Len(t, answer.Containers[0].Kills, 1)
		return nil
	})
}
