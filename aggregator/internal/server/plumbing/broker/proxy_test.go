package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
)

func TestOnlyAReportAfterASilenceWaitsForTheFullSecond(t *testing.T) {
	var from agentConn
	now := time.Unix(1000, 0)
	holdAfter := func(d time.Duration) time.Duration {
		now = now.Add(d)
		return holdRoutine(&from, now)
	}
	assert.Zero(t, holdAfter(300*time.Millisecond), "a connection's first may begin a backlog")
	assert.Equal(t, 700*time.Millisecond, holdAfter(time.Minute))
	assert.Zero(t, holdAfter(time.Second), "a backlog")
	assert.Zero(t, holdAfter(time.Second))
	assert.Equal(t, 500*time.Millisecond, holdAfter(time.Minute+200*time.Millisecond))
}

func TestAReportThatWaitedIsStoredAndAcknowledged(t *testing.T) {
	s := newSite(t)
	_, a := s.agent("a")
	_, err := a.Publish(t.Context(), report.UsageSubject("a"), []byte("first"))
	require.NoError(t, err)
	time.Sleep(routineSilence)
	ack, err := a.Publish(t.Context(), report.UsageSubject("a"), []byte("routine"))
	require.NoError(t, err)
	stored, err := s.log.GetMsg(t.Context(), ack.Sequence)
	require.NoError(t, err)
	assert.Equal(t, "routine", string(stored.Data))
}
