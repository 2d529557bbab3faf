package histories

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/fleet"
)

func encoded(t *testing.T, h *Histories) store.Value {
	value, err := h.Entries()[0].Encode()
	require.NoError(t, err)
	value.Data = bytes.Clone(value.Data)
	for i, part := range value.Parts {
		value.Parts[i].Data = bytes.Clone(part.Data)
	}
	return value
}

// eventful has a former program, an import and a kill, beside five days.
func eventful() (*Histories, workload.Ref) {
	h := newHistories(10)
	ref := live(h, "web", 2, 5)
	h.Edit(ref, func(r *Record) bool {
		pod := fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 1, Pods: 1}).Nodes[0].Pods[0]
		now, s := r.Series["c0"].Last(), r.Series["c0"]
		imported := func(at time.Time) *history.Import {
			return history.NewImport([]history.ImportedUsage{{Hour: at.Unix() / 3600, Usage: pod.Usage(0, at, at.Add(time.Hour))}}, nil)
		}
		s.SetImport(imported(now.Add(-30 * time.Hour)))
		s.SetTemplate(now, 1, workload.Requirements{}, false)
		s.SetTemplate(now, 2, workload.Requirements{}, false)
		s.Add(now, now.Add(time.Minute), pod.Usage(0, now, now.Add(time.Minute)))
		s.SetImport(imported(now.Add(-time.Hour)))
		s.AddKill(pod.Kill(0, now).GetKill())
		return true
	})
	return h, ref
}

func TestARecordComesBackFromItsParts(t *testing.T) {
	h, ref := eventful()
	back, err := decode(encoded(t, h))
	require.NoError(t, err)
	require.Len(t, back.Series, 2)
	require.True(t, h.View(ref, func(r Record) {
		for name, series := range r.Series {
			assert.True(t, proto.Equal(series.Stored(name), back.Series[name].Stored(name)), name)
			assert.Equal(t, series.Summary(false), back.Series[name].Summary(false))
		}
	}))
}

func TestAReportChangesADayOnlyIfItIsLateOrEndsAnHour(t *testing.T) {
	h := newHistories(10)
	ref, pod := live(h, "web", 1, 5), fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 1, Pods: 1}).Nodes[0].Pods[0]
	changedBy := func(day, minute int) (days map[int]store.Lane) {
		before, at := encoded(t, h), time.Date(2026, 1, day, 0, minute, 0, 0, time.UTC)
		h.Edit(ref, func(r *Record) bool {
			return r.Series["c0"].Add(at, at.Add(time.Minute), pod.Usage(0, at, at.Add(time.Minute)))
		})
		days = map[int]store.Lane{}
		for _, part := range encoded(t, h).Parts {
			same := func(p store.Part) bool { return p.Number == part.Number && bytes.Equal(p.Data, part.Data) }
			if part.Number >= dayParts && !slices.ContainsFunc(before.Parts, same) {
				days[history.Peak{Day: int64(part.Number - dayParts)}.Start().Day()] = part.Lane
			}
		}
		return days
	}
	assert.Equal(t, map[int]store.Lane{5: store.Hourly}, changedBy(5, 90))
	assert.Empty(t, changedBy(5, 91))
	assert.Equal(t, map[int]store.Lane{5: store.Closed}, changedBy(6, 5))
	assert.Empty(t, changedBy(6, 40))
	assert.Equal(t, map[int]store.Lane{2: store.Closed}, changedBy(2, 90))
}

func TestAJVMsReportChangesNoPart(t *testing.T) {
	h := newHistories(10)
	ref, pod := live(h, "web", 1, 5), fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 1, Pods: 1}).Nodes[0].Pods[0]
	s, at := h.entries[ref].Series["c0"], time.Date(2026, 1, 6, 0, 0, 0, 0, time.UTC)
	u := pod.Usage(0, at, at.Add(time.Minute))
	u.Jvm = &report.JVM{MaxHeapBytes: 1 << 30, MaxOldBytes: 1 << 30, LiveBytes: 1 << 20, GcMicros: 1000, CountedMicros: 60e6}
	for day := range 3 {
		s.Add(at.AddDate(0, 0, day), at.AddDate(0, 0, day).Add(time.Minute), u)
	}
	before := encoded(t, h)
	s.Add(s.Last(), s.Last().Add(time.Minute), u)
	after := encoded(t, h)
	assert.Equal(t, before.Parts, after.Parts)
	back, err := decode(after)
	require.NoError(t, err)
	require.Len(t, s.JVM().Days, 3)
	assert.Equal(t, s.JVM(), back.Series["c0"].JVM())
}

func TestALostPartCostsOnlyWhatItHeld(t *testing.T) {
	h := newHistories(10)
	live(h, "web", 1, 5)
	whole := encoded(t, h)
	for lost := -1; lost < len(whole.Parts); lost++ {
		value, hours := whole, 4
		if value.Outdated = true; lost < 0 {
			value.Data = nil
		} else if value.Parts = slices.Delete(slices.Clone(whole.Parts), lost, lost+1); whole.Parts[lost].Lane != store.Closed {
			hours = 5
		}
		back, err := decode(value)
		require.NoError(t, err)
		s := back.Series["c0"]
		assert.Len(t, s.Summary(false).Outline, hours, "without part %d", lost)
		assert.GreaterOrEqual(t, len(s.Peaks(time.Time{})), hours)
		assert.InDelta(t, 3.5, s.Last().Sub(s.First()).Hours()/24, 0.6)
	}
}

func TestNoPartOfTheLargestHistoryIsTooLargeToStore(t *testing.T) {
	h := newHistories(1000)
	live(h, "huge", maxContainers, 250)
	value := encoded(t, h)
	assert.Len(t, value.Parts, 2+249)
	for _, part := range append(value.Parts, store.Part{Data: value.Data}) {
		assert.Less(t, len(part.Data), store.MaxValueSize/10)
	}
}
