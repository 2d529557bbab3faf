package oom

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/pkg/report"
)

var epoch = time.Unix(1_800_000_000, 0)

func settled(l *Ledger, after time.Duration) (kills []Sighting) {
	l.Settle(epoch.Add(after), func(s Sighting) bool { kills = append(kills, s); return true })
	return kills
}

func TestBetterSourceWinsThoughItComesSecond(t *testing.T) {
	ledger := NewLedger(report.Source_SOURCE_FENTRY)
	best := Sighting{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_FENTRY}
	ledger.Add(epoch, Sighting{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_COUNTER})
	assert.Empty(t, settled(ledger, 0))
	ledger.Add(epoch, best)
	assert.Equal(t, []Sighting{best}, settled(ledger, 0))
	ledger.Add(epoch, Sighting{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_POD_STATUS})
	assert.Empty(t, settled(ledger, time.Minute))
}

func TestLesserSourceIsUsedWhenEBPFStaysSilent(t *testing.T) {
	status := Sighting{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_POD_STATUS}
	with, without := NewLedger(report.Source_SOURCE_TRACEPOINT), NewLedger(report.Source_SOURCE_COUNTER)
	with.Add(epoch, status)
	without.Add(epoch, status)
	assert.Equal(t, []Sighting{status}, settled(with, grace))
	assert.Equal(t, []Sighting{status}, settled(without, 0))
}

func TestInnerKillSilencesTheCounterButNotALaterRealKill(t *testing.T) {
	ledger := NewLedger(report.Source_SOURCE_FENTRY)
	kill := Sighting{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_FENTRY}
	inner := kill
	inner.Inner = true
	ledger.Add(epoch, inner)
	ledger.Add(epoch, Sighting{ContainerID: "a", Ordinal: 1, Source: report.Source_SOURCE_COUNTER})
	assert.Empty(t, settled(ledger, time.Minute))
	ledger.Add(epoch, kill)
	assert.Equal(t, []Sighting{kill}, settled(ledger, time.Minute))
}

func TestKillsThatAreNeverNamedStayBoundedAndExpire(t *testing.T) {
	ledger := NewLedger(report.Source_SOURCE_COUNTER)
	for i := range 3 * maxWaiting {
		ledger.Add(epoch, Sighting{ContainerID: fmt.Sprint(i), Ordinal: 1})
	}
	ledger.Settle(epoch.Add(hold), func(Sighting) bool { return false })
	assert.Len(t, ledger.waiting, maxWaiting)
	assert.Empty(t, settled(ledger, hold+time.Second))
	assert.Empty(t, ledger.waiting)
}

func TestRecordIsKeptWhileItsContainerIsKnown(t *testing.T) {
	ledger := NewLedger(report.Source_SOURCE_COUNTER)
	ledger.Add(epoch, Sighting{ContainerID: "known", Ordinal: 1})
	ledger.Add(epoch, Sighting{ContainerID: "gone", Ordinal: 1})
	settled(ledger, 0)
	ledger.Forget(epoch.Add(time.Hour), func(id string) bool { return id == "known" })
	assert.Equal(t, map[string]recorded{"known": {ordinal: 1, at: epoch}}, ledger.recorded)
}
