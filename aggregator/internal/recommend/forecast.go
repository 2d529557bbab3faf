package recommend

import (
	"time"

	"github.com/snug-dev/snug/aggregator/internal/history"
)

// A forecast is the distribution of the coming day's usage.
type forecast struct {
	minutes history.Counts
	peak    float64
}

func (f *forecast) ofCPU(days []history.Day) {
	f.minutes.Reset()
	for i := range days {
		f.minutes.Merge(&days[i].CPUMinutes)
	}
}

func (f *forecast) ofMemory(days []history.Day, _ time.Time) {
	f.minutes.Reset()
	f.peak = float64(needed(history.MemoryPeaks(days)))
}

func (f *forecast) request(risk float64) float64 {
	if len(f.minutes.N) == 0 {
		return f.peak * 1.1
	}
	return f.minutes.Quantile(1-risk).Upper() * 1.1
}
