package cgroups

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snug-dev/snug/agent/internal/warning"
	"github.com/snug-dev/snug/pkg/unit"
)

const mi = int64(unit.Mi)

// model is a container's memory, sampled as Group.Sample does it.
type model struct {
	limit, heap, inactive, active int64

	breakdown breakdown
	reads     int
}

func (m *model) usage() int64 { return m.heap + m.inactive + m.active }

func (m *model) sample() (workingSet, unreclaimable int64) {
	if !m.breakdown.reuse(m.usage(), m.limit) {
		m.breakdown.update(memoryStat{inactiveFile: m.inactive, unreclaimable: m.heap, cache: m.inactive + m.active}, m.usage())
		m.reads++
	}
	w, u := m.breakdown.split(m.usage())
	return int64(w), int64(u)
}

// change moves the heap or the page cache, within the limit.
func (m *model) change(t *rapid.T) {
	part := rapid.SampledFrom([]*int64{&m.heap, &m.heap, &m.inactive, &m.active}).Draw(t, "part")
	scale := rapid.SampledFrom([]int64{0, 4 << 10, mi / 2, 16 * mi}).Draw(t, "scale")
	*part = max(*part+min(rapid.Int64Range(-4, 4).Draw(t, "by")*scale, m.limit-m.usage()), 0)
}

func newModel(t *rapid.T) *model {
	return &model{limit: 512 * mi, heap: rapid.Int64Range(1, 300).Draw(t, "heap") * mi}
}

func TestSkippedReadsMissNoPeakAndInventNone(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		var highestHeap, highestWorkingSet, heapPeak, workingSetPeak int64
		for range 200 {
			m.change(t)
			workingSet, unreclaimable := m.sample()
			highestHeap, highestWorkingSet = max(highestHeap, m.heap), max(highestWorkingSet, m.heap+m.active)
			heapPeak, workingSetPeak = max(heapPeak, unreclaimable), max(workingSetPeak, workingSet)
			tolerance := float64(max(highestWorkingSet/100, chargeBatch))
			require.InDelta(t, highestHeap, heapPeak, tolerance+float64(negligible))
			require.InDelta(t, highestWorkingSet, workingSetPeak, tolerance+float64(negligible))
		}
	})
}

// An error of 0.5% in one sample is 7.5% in a slope that is carried 15 s ahead, so a closer call may go either way.
func TestSkippedReadsDelayNoWarning(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		m, now := newModel(t), time.Unix(1_800_000_000, 0)
		due := func(d *warning.Detector, used, limit int64) bool {
			d.Observe(now, unit.Bytes(used))
			return d.Due(now, unit.Bytes(used), unit.Bytes(limit))
		}
		var exact, sampled warning.Detector
		calm, leak := rapid.IntRange(0, 60).Draw(t, "calm seconds"), rapid.Int64Range(4, 64).Draw(t, "leak")*mi
		for second := 0; ; second++ {
			now = now.Add(time.Second)
			if second < calm {
				m.change(t)
			} else {
				// At the limit the heap displaces the page cache.
				m.heap += leak
				m.inactive = max(min(m.inactive, m.limit-m.heap-m.active), 0)
				m.active = max(min(m.active, m.limit-m.heap), 0)
			}
			_, unreclaimable := m.sample()
			want, got := due(&exact, m.heap, m.limit*1075/1000), due(&sampled, unreclaimable, m.limit)
			if want && second > calm {
				require.True(t, got, "at second %d", second)
				return
			}
		}
	})
}

func TestHeapThatDisplacesCacheFarFromTheLimitIsSeenInFiveSamples(t *testing.T) {
	m := &model{heap: 100 * mi, inactive: 50 * mi}
	m.sample()
	m.heap, m.inactive = 140*mi, 10*mi
	for range 4 {
		m.sample()
	}
	_, unreclaimable := m.sample()
	assert.Equal(t, m.heap, unreclaimable)
}

func TestHeapThatTakesThePlaceOfDroppedCacheIsSeenAtOnce(t *testing.T) {
	m := &model{heap: 100 * mi, inactive: 50 * mi}
	for range 10 {
		m.sample()
	}
	m.inactive = 10 * mi
	m.sample()
	m.heap = 120 * mi
	_, unreclaimable := m.sample()
	assert.Equal(t, m.heap, unreclaimable)
}

func TestDroppedCacheIsTakenForHeapForFourSamplesAtMost(t *testing.T) {
	m := &model{heap: 100 * mi, inactive: 50 * mi}
	for range 10 {
		m.sample()
	}
	m.inactive = 10 * mi
	for range 4 {
		m.sample()
	}
	workingSet, _ := m.sample()
	assert.Equal(t, m.heap, workingSet)
}

func TestReadingThatLaggedAJumpIsCorrectedInFiveSamples(t *testing.T) {
	m := &model{heap: 100 * mi}
	for range 10 {
		m.sample()
	}
	m.heap = 116 * mi
	m.breakdown.update(memoryStat{unreclaimable: 100 * mi}, m.usage())
	for range 4 {
		m.sample()
	}
	_, unreclaimable := m.sample()
	assert.Equal(t, m.heap, unreclaimable)
}

func TestWhenMemoryStatIsRead(t *testing.T) {
	steady := func(int) int64 { return 0 }
	sawtooth := func(size int64) func(int) int64 { return func(second int) int64 { return -int64(second%2) * size } }
	for name, test := range map[string]struct {
		limit, cache int64
		move         func(second int) int64
		want         int
	}{
		"steady":                           {0, 0, steady, 2},
		"small falls":                      {0, 0, sawtooth(mi), 3},
		"large falls":                      {0, 0, sawtooth(2 * mi), 31},
		"large falls with cache":           {0, 8 * mi, sawtooth(16 * mi), 31},
		"growing":                          {0, 0, func(second int) int64 { return int64(second) * mi }, 60},
		"steady with cache":                {0, 2 * mi, steady, 2},
		"tiny moves with cache":            {0, 2 * mi, sawtooth(4 << 10), 12},
		"steady above half the limit":      {150 * mi, 0, steady, 12},
		"small falls above half the limit": {150 * mi, 0, sawtooth(mi), 60},
		"steady near the limit":            {120 * mi, 0, steady, 60},
	} {
		m := &model{limit: test.limit, inactive: test.cache}
		for second := range 60 {
			m.heap = 100*mi + test.move(second)
			m.sample()
		}
		assert.Equal(t, test.want, m.reads, name)
	}
}
