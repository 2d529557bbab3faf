package history

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// importOf has one minute at 500m in each of the hours after the epoch.
func importOf(hours []int, kills ...*report.Kill) *Import {
	var usage []ImportedUsage
	for _, hour := range hours {
		usage = append(usage, ImportedUsage{epoch.Unix()/3600 + int64(hour), minute(unit.Gi, 500)})
	}
	return NewImport(usage, kills)
}

func TestImportsFillOnlyTheHoursThatAgentsLackAndLeaveNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hours := rapid.SliceOfDistinct(rapid.IntRange(0, 72), rapid.ID)
		early, imported, late := hours.Draw(t, "early"), hours.Draw(t, "imported"), hours.Draw(t, "late")
		var s, without Series
		want := map[int64]bool{}
		for _, hour := range imported {
			want[int64(hour)] = true
		}
		report := func(hours []int) {
			for _, hour := range hours {
				u := minute(unit.Mi, 100)
				u.Startup, want[int64(hour)] = hour%5 == 0, false
				s.addAt(time.Duration(hour)*time.Hour, u)
				without.addAt(time.Duration(hour)*time.Hour, u)
			}
		}
		report(early)
		s.SetImport(importOf(imported))
		report(late)

		restored, err := decoded(encoded(t, &s))
		require.NoError(t, err)
		require.Equal(t, s.ImportDigest(), restored.ImportDigest())
		var u Usage
		restored.Read(&u, time.Time{}, true)
		got, seconds := map[int64]bool{}, uint64(0)
		for number, h := range Hours(u.Days) {
			got[number-epoch.Unix()/3600], seconds = h.Imported, seconds+h.Seconds
			require.InDelta(t, map[bool]int{true: 500, false: 100}[h.Imported], h.CPUMean(), 0)
		}
		require.Equal(t, want, got)
		require.Equal(t, 1000*seconds, restored.Totals().SampledMillis)

		restored.SetImport(nil)
		require.Equal(t, encoded(t, &without), encoded(t, restored))
	})
}

func TestAKillThatBothHaveCountsOnce(t *testing.T) {
	retold := kill("c", 9*time.Hour, 300)
	retold.Retold = true
	var s Series
	for _, k := range []*report.Kill{kill("a", time.Hour, 100), kill("b", 2*time.Hour, 100), retold} {
		s.AddKill(k)
	}
	s.SetImport(importOf(nil,
		kill("a", time.Hour+20*time.Minute, 100), kill("no ID", 2*time.Hour+5*time.Minute, 100), kill("c", 3*time.Hour, 200), kill("d", 4*time.Hour, 100)))
	got := map[time.Duration]unit.Bytes{}
	for _, k := range s.Kills() {
		got[k.Time.Sub(epoch)] = k.Limit
	}
	assert.Equal(t, map[time.Duration]unit.Bytes{time.Hour: 100, 2 * time.Hour: 100, 3 * time.Hour: 200, 4 * time.Hour: 100}, got)
}

func TestAnImportGivesItsMemoryUpAsItExpires(t *testing.T) {
	var hours []int
	for hour := range 14 * 24 {
		hours = append(hours, hour)
	}
	var s Series
	s.SetImport(importOf(hours))
	whole, digest, keep := cap(s.imports().packed), s.ImportDigest(), Retention{Usage: 14 * day, Kills: math.MaxInt64}

	require.False(t, s.Expire(epoch.Add(25*day), keep))
	assert.Less(t, cap(s.imports().packed), whole/3)
	assert.Equal(t, digest, s.ImportDigest())
	assert.Equal(t, epoch, s.First())
	require.True(t, s.Expire(epoch.Add(29*day), keep))
	assert.Nil(t, s.imported)
}
