package oom

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/pkg/report"
)

var epoch = time.Unix(1_800_000_000, 0)

func emitted(d *Deduplicator, after time.Duration) (kills []Kill) {
	d.Emit(epoch.Add(after), func(k Kill) bool { kills = append(kills, k); return true })
	return kills
}

func TestBetterSourceWinsThoughItComesSecond(t *testing.T) {
	dedup := NewDeduplicator(report.Source_SOURCE_FENTRY)
	best := Kill{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_FENTRY}
	dedup.Add(epoch, Kill{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_COUNTER})
	assert.Empty(t, emitted(dedup, 0))
	dedup.Add(epoch, best)
	assert.Equal(t, []Kill{best}, emitted(dedup, 0))
	dedup.Add(epoch, Kill{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_POD_STATUS})
	assert.Empty(t, emitted(dedup, time.Minute))
}

func TestLesserSourceIsUsedWhenEBPFStaysSilent(t *testing.T) {
	status := Kill{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_POD_STATUS}
	with, without := NewDeduplicator(report.Source_SOURCE_TRACEPOINT), NewDeduplicator(report.Source_SOURCE_COUNTER)
	with.Add(epoch, status)
	without.Add(epoch, status)
	assert.Equal(t, []Kill{status}, emitted(with, grace))
	assert.Equal(t, []Kill{status}, emitted(without, 0))
}

func TestInnerKillSilencesTheCounterButNotALaterRealKill(t *testing.T) {
	dedup := NewDeduplicator(report.Source_SOURCE_FENTRY)
	kill := Kill{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_FENTRY}
	inner := kill
	inner.Inner = true
	dedup.Add(epoch, inner)
	dedup.Add(epoch, Kill{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_COUNTER})
	assert.Empty(t, emitted(dedup, time.Minute))
	dedup.Add(epoch, kill)
	assert.Equal(t, []Kill{kill}, emitted(dedup, time.Minute))
}

func TestKillsThatAreNeverNamedStayBoundedAndExpire(t *testing.T) {
	dedup := NewDeduplicator(report.Source_SOURCE_COUNTER)
	for i := range 3 * maxPending {
		dedup.Add(epoch, Kill{ContainerID: fmt.Sprint(i), Ordinal: 1})
	}
	dedup.Emit(epoch.Add(pendingTTL), func(Kill) bool { return false })
	assert.Len(t, dedup.pending, maxPending)
	assert.Empty(t, emitted(dedup, pendingTTL+time.Second))
	assert.Empty(t, dedup.pending)
}

func TestRecordIsKeptWhileItsContainerIsKnown(t *testing.T) {
	dedup := NewDeduplicator(report.Source_SOURCE_COUNTER)
	dedup.Add(epoch, Kill{ContainerID: "known", Ordinal: 1})
	dedup.Add(epoch, Kill{ContainerID: "gone", Ordinal: 1})
	emitted(dedup, 0)
	dedup.Forget(epoch.Add(time.Hour), func(id string) bool { return id == "known" })
	assert.Equal(t, map[string]recorded{"known": {ordinal: 1, at: epoch}}, dedup.recorded)
}
