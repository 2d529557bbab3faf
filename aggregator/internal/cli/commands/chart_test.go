package commands

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

func TestARarePeakShowsAboveItsMark(t *testing.T) {
	bins := []api.Bin{{Value: 0, Share: 0.3}, {Value: 100, Share: 0.699999}, {Value: 1500, Share: 0.000001}}
	marks := []mark{{1500, "peak"}}
	axis := newLogAxis(bins, marks, 1)
	bars, ruler := axis.bars(bins, 2), axis.ruler(marks)
	column := len([]rune(strings.Split(ruler[0], "┬")[0]))
	assert.Equal(t, '▁', []rune(bars[1])[column])
	assert.Contains(t, bars[0], "█")
}

func TestCrowdedMarksKeepTheirLabels(t *testing.T) {
	var marks []mark
	for _, value := range []float64{100, 100, 104, 110, 125, 400} {
		marks = append(marks, mark{value, fmt.Sprint("mark ", len(marks), " at ", value)})
	}
	ruler := strings.Join(newLogAxis([]api.Bin{{Value: 100, Share: 1}}, marks, 1).ruler(marks), "\n")
	for _, m := range marks {
		assert.Contains(t, ruler, m.label)
	}
}

func TestTheTimelineShowsGapsAndKills(t *testing.T) {
	hours := []api.Hour{{Start: noon, MemoryPeakBytes: 1}, {Start: noon.Add(2 * time.Hour), MemoryPeakBytes: 2}}
	kills := []api.Kill{{Time: noon.Add(-time.Hour)}, {Time: noon.Add(30 * time.Minute)}, {Time: noon.Add(9 * time.Hour)}}
	peak := func(h api.Hour) int64 { return h.MemoryPeakBytes }
	outline, crosses := timeline(hours, noon.Add(150*time.Minute), peak, kills)
	assert.Equal(t, strings.Repeat("▄", 24)+strings.Repeat(" ", 24)+strings.Repeat("█", 24), outline)
	assert.Equal(t, strings.Repeat(" ", 12)+"x"+strings.Repeat(" ", 58)+"x", crosses)

	outline, _ = timeline(hours, noon.Add(6*time.Hour), peak, nil)
	assert.Equal(t, strings.Repeat("▄", 12)+strings.Repeat(" ", 12)+strings.Repeat("█", 12), outline, "the reports ended halfway")
}
