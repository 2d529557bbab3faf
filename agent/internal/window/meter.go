// Package window turns samples into the usage that a report carries, and merges reports.
package window

import (
	"time"

	"github.com/snug-dev/snug/agent/internal/cgroups"
	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Interval is the time between samples.
const Interval = time.Second

// Meter adds up one container's samples. The zero value is ready to use.
type Meter struct {
	lastAt      time.Time
	lastCPU     time.Duration
	counters    cgroups.Counters
	hasCounters bool

	span        span
	cpu, memory histogram.Histogram
}

// span is the totals since the last Take.
type span struct {
	sampled, cpu                      time.Duration
	cpuPeak                           unit.Millicores
	workingSetPeak, unreclaimablePeak unit.Bytes
	periods, throttledPeriods         uint64
	cpuPressure, memoryPressure       time.Duration
	lostReadiness                     bool
}

// Restart makes the next sample and counters a new baseline, after a time in which none were read.
func (m *Meter) Restart() { m.lastAt, m.hasCounters = time.Time{}, false }

// Add takes the regular sample. The first one sets the baseline for CPU.
func (m *Meter) Add(now time.Time, sample cgroups.Sample) {
	elapsed, used := now.Sub(m.lastAt), sample.CPU-m.lastCPU
	first := m.lastAt.IsZero()
	m.lastAt, m.lastCPU = now, sample.CPU
	m.AddPeak(sample)
	// A cgroup that is all zeros holds nothing: the container has yet to start, or runs in a sandbox.
	if first || elapsed < time.Millisecond || used < 0 || sample == (cgroups.Sample{}) {
		return
	}

	// A container's first interval is short, and a burst within it is not a second's usage.
	// After a stall, one sample stands for all the seconds missed.
	rate := unit.Millicores(used.Seconds()/max(elapsed, Interval).Seconds()*float64(unit.Core) + 0.5)
	seconds := uint64(max(elapsed.Round(Interval)/Interval, 1))
	m.cpu.Add(int64(rate), seconds)
	m.memory.Add(int64(sample.WorkingSet), seconds)
	m.span.sampled += elapsed
	m.span.cpu += used
	m.span.cpuPeak = max(m.span.cpuPeak, rate)
}

// AddPeak takes a sample from between the regular ones. It can raise the peaks and nothing else.
func (m *Meter) AddPeak(sample cgroups.Sample) {
	m.span.workingSetPeak = max(m.span.workingSetPeak, sample.WorkingSet)
	m.span.unreclaimablePeak = max(m.span.unreclaimablePeak, sample.Unreclaimable)
}

// AddCounters takes the growth of the counters. The first call sets their baseline.
func (m *Meter) AddCounters(now cgroups.Counters) {
	before, hadCounters := m.counters, m.hasCounters
	m.counters, m.hasCounters = now, true
	if !hadCounters || now.Periods < before.Periods || now.ThrottledPeriods < before.ThrottledPeriods {
		return
	}
	m.span.periods += now.Periods - before.Periods
	m.span.throttledPeriods += now.ThrottledPeriods - before.ThrottledPeriods
	m.span.cpuPressure += max(now.CPUPressure-before.CPUPressure, 0)
	m.span.memoryPressure += max(now.MemoryPressure-before.MemoryPressure, 0)
}

// MarkLostReadiness notes that the container has stopped being ready.
func (m *Meter) MarkLostReadiness() { m.span.lostReadiness = true }

// Take returns the usage since it last returned any, or nil if there are no samples.
func (m *Meter) Take(container *report.Container, startup bool) *report.Usage {
	s := m.span
	if s.sampled == 0 {
		return nil
	}
	usage := &report.Usage{
		Container:              container,
		Startup:                startup,
		SampledMillis:          uint64(s.sampled.Milliseconds()),
		CpuMicros:              uint64(s.cpu.Microseconds()),
		CpuHistogram:           m.cpu.Encode(nil),
		MemoryHistogram:        m.memory.Encode(nil),
		CpuPeakMillicores:      int64(s.cpuPeak),
		WorkingSetPeakBytes:    int64(s.workingSetPeak),
		UnreclaimablePeakBytes: int64(s.unreclaimablePeak),
		Periods:                s.periods,
		ThrottledPeriods:       min(s.throttledPeriods, s.periods),
		CpuPressureMicros:      uint64(s.cpuPressure.Microseconds()),
		MemoryPressureMicros:   uint64(min(s.memoryPressure, s.sampled).Microseconds()), // an estimate can be more
		LostReadiness:          s.lostReadiness,
	}
	m.span = span{}
	m.cpu.Reset()
	m.memory.Reset()
	return usage
}
