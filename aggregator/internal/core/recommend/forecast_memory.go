package recommend

import (
	"math"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/pkg/unit"
)

// The constants of the memory forecast were fitted by backtest. The result is flat around each of them.
const (
	memoryPrice     = 0.6
	memoryFlatBelow = 5
	// Each peak is blurred by (memoryWidth + swingWidth × swing) × (1 + memoryYouth ÷ days of history),
	// by gapWidth × its distance below the highest, and by memoryJitter, which is at most mostMemoryJitter of it.
	memoryWidth      = 0.006
	swingWidth       = 0.3
	memoryYouth      = 1.5
	gapWidth         = 0.3
	memoryJitter     = 6 * unit.Mi
	mostMemoryJitter = 0.04
	// The swing is the mean change from one peak to the next. It starts from a guess, and no one jump rules it.
	firstSwing   = 0.06
	largestSwing = 0.18
	// All peaks move up by a share of the last hours' rise over the day before, and of three days' steady growth.
	riseShare   = 0.3
	largestRise = 0.1
	growthShare = 0.7
	// A few days in a hundred bring what no earlier day foretold.
	surpriseWeight = 0.02
	surpriseWidth  = 0.3

	recentHours = 3
	// shortDay is the number of hours below which the oldest, partial day joins its neighbour.
	shortDay = 6
)

// A dailyPeak is the most memory needed in 24 hours, counted back from the last sample.
type dailyPeak struct {
	age   int64 // in days
	bytes unit.Bytes
	at    float64
}

// ofMemory forecasts the day's peak. A past peak weighs 1 ÷ √(1 + its age in days).
func (f *forecast) ofMemory(days []history.Day, since time.Time, files unit.Bytes) {
	f.points, f.price, f.flatBelow = f.points[:0], memoryPrice, memoryFlatBelow
	level, rise := f.findPeaks(days, since, files)

	peaks, n := f.peaks, float64(len(f.peaks))
	swing, highest := firstSwing, 0.0
	f.usual = 0
	for i, p := range peaks {
		highest, f.usual = max(highest, p.at), f.usual+float64(p.bytes)/n
		if i > 0 {
			swing += min(math.Abs(p.at-peaks[i-1].at), largestSwing)
		}
	}
	width := (memoryWidth + swingWidth*swing/n) * (1 + memoryYouth/n)
	shift := riseShare * min(max(rise, 0), largestRise)
	if len(peaks) > 3 {
		shift += growthShare * max(min(peaks[0].at-peaks[1].at, peaks[1].at-peaks[2].at, peaks[2].at-peaks[3].at), 0)
	}

	var total float64
	for _, p := range peaks {
		// Tomorrow's peak is no lower than what has been held for hours.
		at, weight := max(p.at, level), 1/math.Sqrt(float64(1+p.age))
		jitter := math.Log1p(min(float64(memoryJitter)*math.Exp(-at), mostMemoryJitter))
		f.points = append(f.points, point{at + shift, weight, width + gapWidth*(highest-at) + jitter})
		total += weight
	}
	f.points = append(f.points, point{highest, surpriseWeight * total, surpriseWidth})
}

// findPeaks fills f.peaks, newest first. It returns the logarithms of the lowest peak of the last hours,
// and of their highest over that of the same hours a day earlier.
func (f *forecast) findPeaks(days []history.Day, since time.Time, files unit.Bytes) (level, rise float64) {
	f.peaks = f.peaks[:0]
	var lastHour, back int64
	low, high, dayBefore := unit.Bytes(math.MaxInt64), unit.Mi, unit.Bytes(0)
	for i := range slices.Backward(days) {
		for j := 23; j >= 0; j-- {
			h, number := &days[i].Hours[j], days[i].Number*24+int64(j)
			if h.Seconds == 0 || len(f.peaks) > 0 && (number+1)*3600 <= since.Unix() {
				continue
			}
			if len(f.peaks) == 0 {
				lastHour = number
			}
			back = lastHour - number
			if len(f.peaks) == 0 || f.peaks[len(f.peaks)-1].age != back/24 {
				f.peaks = append(f.peaks, dailyPeak{age: back / 24})
			}
			bytes, peak := max(needed(h.WorkingSet, h.Unreclaimable, files), unit.Mi), &f.peaks[len(f.peaks)-1]
			peak.bytes = max(peak.bytes, bytes)
			switch {
			case back < recentHours:
				low, high = min(low, bytes), max(high, bytes)
			case back >= 24 && back < 24+recentHours:
				dayBefore = max(dayBefore, bytes)
			}
		}
	}
	if n := len(f.peaks); n > 1 && back%24 < shortDay-1 && f.peaks[n-2].age == back/24-1 {
		f.peaks[n-2].bytes = max(f.peaks[n-2].bytes, f.peaks[n-1].bytes)
		f.peaks = f.peaks[:n-1]
	}
	for i := range f.peaks {
		f.peaks[i].at = math.Log(float64(f.peaks[i].bytes))
	}
	if dayBefore > 0 {
		rise = math.Log(float64(high) / float64(dayBefore))
	}
	return math.Log(float64(low)), rise
}
