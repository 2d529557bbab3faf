package history

import (
	"cmp"
	"time"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Day is one UTC day of usage, unpacked.
type Day struct {
	// Number counts days from the Unix epoch.
	Number int64
	Tally
	Hours [24]Hour
	// CPUMinutes has the mean millicores of each window, counted once for each of its seconds.
	CPUMinutes Counts
	// CPUSeconds has the millicores of each second, in coarse buckets.
	CPUSeconds Counts
	// Memory has the working set at each second.
	Memory Counts
}

// Tally is the exact sums and peaks of some stretch of usage.
type Tally struct {
	Totals
	CPUPeak                                 unit.Millicores // of a single second
	Periods, ThrottledPeriods               uint64
	CPUPressureMicros, MemoryPressureMicros uint64
}

// Hour is one hour of the outline. It has no samples if Seconds is zero.
type Hour struct {
	// Seconds are summed over the pods.
	Seconds   uint64
	CPUMillis uint64
	// CPUHigh holds the mean of the busiest window of any pod.
	CPUHigh histogram.Bucket
	// Imported says that the agents did not report it. Read sets it.
	Imported bool
	// WorkingSet and Unreclaimable are peaks, rounded up to a whole Mi.
	WorkingSet, Unreclaimable unit.Bytes
}

// CPUMean is one pod's mean millicores.
func (h *Hour) CPUMean() float64 { return float64(h.CPUMillis) / float64(max(h.Seconds, 1)) }

// Pods is how many ran, on average.
func (h *Hour) Pods() float64 { return float64(h.Seconds) / 3600 }

// Start is the day's midnight.
func (d *Day) Start() time.Time { return time.Unix(d.Number*daySeconds, 0).UTC() }

// Throttled is the share of CFS periods in which the container was throttled.
func (t *Tally) Throttled() float64 {
	return float64(t.ThrottledPeriods) / float64(max(t.Periods, t.ThrottledPeriods, 1))
}

// empty reports whether d lacks what every report adds, and what readers therefore count on.
func (d *Day) empty() bool { return d.Hours == [24]Hour{} || d.CPUMinutes.Total() == 0 }

// peaks are the day's busiest second, its working set and its memory that could not be reclaimed.
func (d *Day) peaks() [3]int64 {
	var workingSet, unreclaimable unit.Bytes
	for i := range d.Hours {
		workingSet, unreclaimable = max(workingSet, d.Hours[i].WorkingSet), max(unreclaimable, d.Hours[i].Unreclaimable)
	}
	return [3]int64{int64(d.CPUPeak), int64(workingSet), int64(unreclaimable)}
}

// reset empties d and keeps its memory.
func (d *Day) reset(number int64) {
	*d = Day{
		Number:     number,
		CPUMinutes: Counts{N: d.CPUMinutes.N[:0]},
		CPUSeconds: Counts{N: d.CPUSeconds.N[:0], shift: coarse},
		Memory:     Counts{N: d.Memory.N[:0]},
	}
}

// add counts u. A histogram that does not decode is left out: ingest has refused such reports already.
func (d *Day) add(hour int, u *report.Usage, h *histogram.Histogram) {
	d.Tally.merge(&Tally{
		Totals:  Totals{SampledMillis: u.GetSampledMillis(), CPUMicros: u.GetCpuMicros()},
		CPUPeak: unit.Millicores(amount(u.GetCpuPeakMillicores())),
		Periods: u.GetPeriods(), ThrottledPeriods: u.GetThrottledPeriods(),
		CPUPressureMicros: u.GetCpuPressureMicros(), MemoryPressureMicros: u.GetMemoryPressureMicros(),
	})
	_ = h.Decode(u.GetCpuHistogram())
	for bucket, count := range h.All() {
		d.CPUSeconds.add(bucket, count)
	}
	_ = h.Decode(u.GetMemoryHistogram())
	for bucket, count := range h.All() {
		d.Memory.add(bucket, count)
	}
	_ = h.Decode(u.GetCpuMeansHistogram())
	if h.Count() == 0 {
		h.Add(int64(min(u.GetCpuMicros()/u.GetSampledMillis(), histogram.MaxValue)), u.GetSampledMillis())
	}
	var high histogram.Bucket
	for bucket, millis := range h.All() {
		d.CPUMinutes.add(bucket, seconds(millis))
		high = bucket
	}
	// A report that does not tell page cache apart has none.
	unreclaimable := cmp.Or(u.GetUnreclaimablePeakBytes(), u.GetWorkingSetPeakBytes())
	d.Hours[hour].merge(&Hour{
		Seconds:       seconds(u.GetSampledMillis()),
		CPUMillis:     (u.GetCpuMicros() + 500) / 1000,
		CPUHigh:       high,
		WorkingSet:    unit.Bytes(amount(u.GetWorkingSetPeakBytes())).CeilMi(),
		Unreclaimable: unit.Bytes(amount(unreclaimable)).CeilMi(),
	})
}

// seconds rounds a time that is not zero to one that is not zero.
func seconds(millis uint64) uint64 { return max((min(millis, 1<<48)+500)/1000, 1) }

func (d *Day) merge(other *Day) {
	d.Tally.merge(&other.Tally)
	for i := range d.Hours {
		d.Hours[i].merge(&other.Hours[i])
	}
	d.CPUMinutes.Merge(&other.CPUMinutes)
	d.CPUSeconds.Merge(&other.CPUSeconds)
	d.Memory.Merge(&other.Memory)
}

func (t *Tally) merge(other *Tally) {
	t.SampledMillis += other.SampledMillis
	t.CPUMicros += other.CPUMicros
	t.CPUPeak = max(t.CPUPeak, other.CPUPeak)
	t.Periods += other.Periods
	t.ThrottledPeriods += other.ThrottledPeriods
	t.CPUPressureMicros += other.CPUPressureMicros
	t.MemoryPressureMicros += other.MemoryPressureMicros
}

func (h *Hour) merge(other *Hour) {
	h.Seconds += other.Seconds
	h.CPUMillis += other.CPUMillis
	h.CPUHigh = max(h.CPUHigh, other.CPUHigh)
	h.Imported = h.Imported || other.Imported
	h.WorkingSet = max(h.WorkingSet, other.WorkingSet)
	h.Unreclaimable = max(h.Unreclaimable, other.Unreclaimable)
}
