package promimport

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// Samples further apart have a gap between them. Prometheus itself looks back five minutes.
	longestInterval = 6 * time.Minute
	// startupTime is as long as the agents'.
	startupTime = 2 * time.Minute
	// memoryStep is how long each peak of memory stands for.
	memoryStep = 5 * time.Minute
)

// A minute is one of a container in one pod.
type minute struct {
	cpu              float32 // millicores
	sampled, startup bool
}

// A trace is one container of one pod, over one day.
type trace struct {
	day     span
	minutes [24 * 60]minute
	// The peaks of each memoryStep.
	workingSet, rss [day / memoryStep]unit.Bytes
	// The CFS periods of each hour.
	periods, throttled [24]uint64
}

// addCPU takes a counter's raw samples, which reach further than the day on both sides, and the times at which it may have
// started from zero. Where several series cover a minute, because it was scraped twice or the container restarted, the
// busiest stands.
func (t *trace) addCPU(samples []model.SamplePair, starts []model.Time) {
	var started model.Time
	for before := (model.SamplePair{Value: model.SampleValue(math.Inf(1))}); len(samples) > 0; {
		n := 1
		for n < len(samples) && samples[n].Value >= samples[n-1].Value && samples[n].Timestamp.Sub(samples[n-1].Timestamp) <= longestInterval {
			n++
		}
		run := samples[:n]
		if run[0].Value < before.Value { // the first samples are a start-up's too, or else lie before the day
			run = fromStart(run, before.Timestamp, starts)
			started = run[0].Timestamp
		}
		t.addRun(run, started)
		before, samples = samples[n-1], samples[n:]
	}
}

// fromStart puts a zero at the start of a run, where that is known. The time before the first scrape is often a job's busiest.
func fromStart(run []model.SamplePair, after model.Time, starts []model.Time) []model.SamplePair {
	for _, start := range slices.Backward(starts) {
		if start > after && start < run[0].Timestamp && run[0].Timestamp.Sub(start) <= longestInterval {
			return append([]model.SamplePair{{Timestamp: start}}, run...)
		}
	}
	return run
}

// addRun takes samples with no reset or gap among them. It cuts them into windows that are as near to a minute as they
// can be, so nothing is smoothed or extrapolated. Each minute gets the rate of the window that its middle is in.
func (t *trace) addRun(samples []model.SamplePair, started model.Time) {
	const half = time.Minute / 2
	origin, from := model.TimeFromUnix(t.day.from.Unix()), samples[0]
	// next is the first minute whose middle is after a time.
	next := func(at model.Time) int { return int((at.Sub(origin)+half+day)/time.Minute) - len(t.minutes) }
	for i, to := range samples {
		length := to.Timestamp.Sub(from.Timestamp)
		if length <= 0 || i+1 < len(samples) && samples[i+1].Timestamp.Sub(from.Timestamp)-time.Minute < time.Minute-length {
			continue
		}
		first, end := next(from.Timestamp), next(to.Timestamp)
		if first == end && from == samples[0] { // a short run counts all the same
			first = next(from.Timestamp.Add(length/2 - half))
			end = first + 1
		}
		m := minute{float32(1000 * float64(to.Value-from.Value) / length.Seconds()), true, from.Timestamp.Sub(started) < startupTime-half}
		for j := max(first, 0); j < min(end, len(t.minutes)); j++ {
			if old := t.minutes[j]; !old.sampled || m.cpu > old.cpu || m.cpu == old.cpu && m.startup {
				t.minutes[j] = m
			}
		}
		from = to
	}
}

// fill puts each point of a range query into the step that it ends.
func fill[T ~int64 | ~uint64](steps []T, day span, step time.Duration, points []model.SamplePair) {
	for _, p := range points {
		if i := int(p.Timestamp.Time().Sub(day.from).Round(step)/step) - 1; i >= 0 && i < len(steps) {
			steps[i] = max(steps[i], T(p.Value))
		}
	}
}

// memoryAt returns a minute's peaks, or zeros if there are none.
func (t *trace) memoryAt(i int) (workingSet, rss unit.Bytes) {
	const perStep = int(memoryStep / time.Minute)
	step := i / perStep
	workingSet, rss = t.workingSet[step], t.rss[step]
	if step+1 == len(t.workingSet) || t.workingSet[step+1] == 0 {
		return workingSet, rss
	}
	startedIn := slices.ContainsFunc(t.minutes[step*perStep:i], func(m minute) bool { return m.startup })
	switch next := step + 1; {
	case !t.minutes[i+1].sampled: // the last sample, as before a kill, may lie in the next step
		return max(workingSet, t.workingSet[next]), max(rss, t.rss[next])
	case startedIn && !t.minutes[i].startup: // the step's peak has gone to the start-up
		return t.workingSet[next], t.rss[next]
	}
	return workingSet, rss
}
