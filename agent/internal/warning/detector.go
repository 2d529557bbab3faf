// Package warning tells when a container is about to run out of memory.
package warning

import (
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// FastInterval is the time between samples of a container that is at risk.
const FastInterval = 100 * time.Millisecond

const (
	// Shares of the limit. Growth below half is a start-up like any other.
	nearShare, rearmShare, growthShare = 0.9, 0.7, 0.5
	// horizon leaves time for a resize to pass through the API server and the kubelet.
	horizon = 15 * time.Second
	// atRiskFor is how long fast sampling goes on after the last sign of danger.
	atRiskFor = 5 * time.Second
	// rearmAfter is how long a container must be out of danger before it can warn again at one limit.
	rearmAfter = time.Minute
)

// Detector follows one container's memory that cannot be reclaimed. The zero value is ready to use.
type Detector struct {
	// Slopes over two time scales: the slow one bridges growth in steps, the fast one answers sooner.
	slow, fast slope
	growth     growth

	atRiskUntil time.Time
	warnedAt    unit.Bytes // the limit that has had its warning
	lastDanger  time.Time
}

// Observe takes a sample.
func (d *Detector) Observe(now time.Time, used unit.Bytes) {
	d.slow.observe(now, used, 900*time.Millisecond)
	d.fast.observe(now, used, 2*FastInterval-FastInterval/2)
	d.growth.observe(now, used)
}

// Due reports whether the last sample calls for a warning at this limit.
func (d *Detector) Due(now time.Time, used, limit unit.Bytes) bool {
	if limit == 0 {
		return false
	}
	share := float64(used) / float64(limit)
	reaches := func(perSecond float64) bool {
		return perSecond > 0 && float64(used)+perSecond*horizon.Seconds() >= float64(limit)
	}
	// A heap that climbs back to where it has been before is only between two collections.
	newPeak := used >= d.growth.peak
	if newPeak && reaches(max(d.slow.latest, d.fast.latest)) {
		d.atRiskUntil = now.Add(atRiskFor)
	}

	danger := share >= nearShare || share >= growthShare && newPeak && reaches(d.rate())
	if danger || share >= rearmShare {
		d.lastDanger = now
	} else if now.Sub(d.lastDanger) > rearmAfter {
		d.warnedAt = 0
	}
	return danger && d.warnedAt != limit
}

// Warn returns the warning that is due, and gives no other at this limit until the danger has passed.
func (d *Detector) Warn(now time.Time, used, limit unit.Bytes) *report.Warning {
	d.warnedAt, d.atRiskUntil = limit, now.Add(atRiskFor)
	return &report.Warning{
		UnreclaimableBytes:   int64(used),
		GrowthBytesPerSecond: int64(d.rate()),
		GrowingSeconds:       uint32(d.GrowingFor(now).Seconds()),
	}
}

// AtRisk reports whether the container should be sampled every FastInterval.
func (d *Detector) AtRisk(now time.Time) bool { return now.Before(d.atRiskUntil) }

// GrowingFor returns for how long memory has been growing steadily.
func (d *Detector) GrowingFor(now time.Time) time.Duration { return d.growth.duration(now) }

// rate is in bytes a second.
func (d *Detector) rate() float64 { return max(d.slow.sustained(), d.fast.sustained(), 0) }

// slope is the growth, in bytes a second, over each of the last two steps.
type slope struct {
	at             time.Time
	used           unit.Bytes
	latest, before float64
}

func (s *slope) observe(now time.Time, used unit.Bytes, step time.Duration) {
	if !s.at.IsZero() {
		elapsed := now.Sub(s.at)
		if elapsed < step {
			return
		}
		s.before, s.latest = s.latest, float64(used-s.used)/elapsed.Seconds()
	}
	s.at, s.used = now, used
}

// sustained takes the lesser step, so that one allocation is not mistaken for a trend.
func (s *slope) sustained() float64 { return min(s.latest, s.before) }
