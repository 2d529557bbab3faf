package warning

import (
	"time"

	"github.com/snug-dev/snug/pkg/unit"
)

// shortestPause is the least time without a new peak that ends a run of growth.
const shortestPause = 30 * time.Second

// growth follows a run of ever higher peaks, which is how a leak looks even under a garbage collector.
type growth struct {
	since, peakAt time.Time
	base, peak    unit.Bytes
}

func (g *growth) observe(now time.Time, used unit.Bytes) {
	if used <= g.peak {
		return
	}
	// A jump larger than all growth before it is a spike, whatever crept along earlier.
	step := used - g.peak
	spike := step > g.peak-g.base && step > used/4
	if spike || g.paused(now) {
		g.since, g.base = now, used
	}
	g.peakAt, g.peak = now, used
}

// paused allows a long run longer pauses, since a slow leak makes new peaks rarely.
func (g *growth) paused(now time.Time) bool {
	return now.Sub(g.peakAt) > max(shortestPause, g.peakAt.Sub(g.since)/4)
}

func (g *growth) duration(now time.Time) time.Duration {
	// A few pages now and then are not growth.
	if g.paused(now) || g.peak-g.base < g.peak/10 {
		return 0
	}
	return g.peakAt.Sub(g.since)
}
