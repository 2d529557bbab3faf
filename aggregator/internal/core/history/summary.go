package history

import (
	"math"
	"time"

	"github.com/snug-dev/snug/pkg/unit"
)

// Summary is a series as charts show it. It shares no memory with the series.
type Summary struct {
	// Outline has the hours with samples, oldest first, start-up included.
	Outline []Point
	// The distributions leave start-up out, where it is kept apart. CPU is in millicores and memory in bytes.
	CPUMinutes, CPUSeconds, Memory []Bin
	// Startup is the peak in the containers' first minutes, where those are kept apart.
	Startup       unit.Resources
	Unreclaimable unit.Bytes
	// Throttled is the share of CFS periods in which the container was throttled.
	Throttled float64
}

// Point is one hour of the outline. CPUHigh is the busiest minute of any pod.
type Point struct {
	Start            time.Time
	CPUMean, CPUHigh unit.Millicores
	MemoryPeak       unit.Bytes
	Pods             float64
	Imported         bool
}

// Bin is one bucket of a distribution. Bins rise, and their shares sum to 1.
type Bin struct {
	Value, Share float64
}

// Summary sums up the whole series. A job has no start-up phase, as in Read.
func (s *Series) Summary(job bool) Summary {
	var u Usage
	var all Day
	s.Read(&u, time.Time{}, job)
	for i := range u.Days {
		all.merge(&u.Days[i])
	}
	summary := Summary{
		CPUMinutes: all.CPUMinutes.bins(), CPUSeconds: all.CPUSeconds.bins(), Memory: all.Memory.bins(),
		Throttled: all.Throttled(),
	}
	summary.Startup.Memory, _ = MemoryPeaks(u.Startup)
	for i := range u.Startup {
		summary.Startup.CPU = max(summary.Startup.CPU, u.Startup[i].CPUPeak)
	}

	s.Read(&u, time.Time{}, true)
	_, summary.Unreclaimable = MemoryPeaks(u.Days)
	for number, h := range Hours(u.Days) {
		mean := unit.Millicores(math.Round(h.CPUMean()))
		summary.Outline = append(summary.Outline, Point{
			Start:   time.Unix(number*3600, 0).UTC(),
			CPUMean: mean, CPUHigh: max(mean, unit.Millicores(math.Round(h.CPUHigh.Value()))),
			MemoryPeak: h.WorkingSet, Pods: s.pods(number, h), Imported: h.Imported,
		})
	}
	return summary
}

// Used is what one pod has used since a time: its mean CPU and its mean hourly peak of memory.
func (s *Series) Used(since time.Time) unit.Resources {
	var u Usage
	var sum Hour
	var peaks, hours unit.Bytes
	s.Read(&u, since, true)
	for number, h := range Hours(u.Days) {
		if (number+1)*3600 > since.Unix() {
			sum.merge(h)
			peaks, hours = peaks+h.WorkingSet, hours+1
		}
	}
	return unit.Resources{CPU: unit.Millicores(math.Round(sum.CPUMean())), Memory: peaks / max(hours, 1)}
}

func (c *Counts) bins() []Bin {
	bins := make([]Bin, 0, len(c.N))
	total := float64(c.Total())
	for bucket, n := range c.All() {
		middle := bucket - (1<<c.shift-1)/2
		bins = append(bins, Bin{Value: middle.Value(), Share: float64(n) / total})
	}
	return bins
}

// pods is the mean over the part of an hour that the series covers.
func (s *Series) pods(number int64, h *Hour) float64 {
	covered := min(s.last, (number+1)*hourMillis) - max(s.first, number*hourMillis)
	if h.Imported {
		covered = hourMillis
	}
	return math.Round(100*h.Pods()*hourMillis/float64(max(covered, 1000))) / 100
}
