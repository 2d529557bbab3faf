package harm

import (
	"math"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

const (
	// Throttling is new in this many more of the periods than at its worst on the day before.
	newThrottling = 0.05
	// A container that seldom wakes has few periods, and a share of few says nothing.
	leastThrottled = 20
	// fading is the time over which the share is taken, so that one busy minute does not decide.
	fading = 10 * time.Minute
)

// A meter counts CFS periods over all pods, and lets old ones fade.
type meter struct {
	at                 int64
	periods, throttled float32
}

func (m *meter) add(at time.Time, periods, throttled uint64) (share float64) {
	left := float32(math.Exp(-float64(max(at.Unix()-m.at, 0)) / fading.Seconds()))
	*m = meter{max(m.at, at.Unix()), left*m.periods + float32(periods), left*m.throttled + float32(throttled)}
	if m.throttled < leastThrottled {
		return 0
	}
	return float64(m.throttled / m.periods)
}

// Throttled takes a pod's CFS periods, and says whether its throttling is put down to the Decrease.
func (w *Watch) Throttled(at time.Time, pod string, has workload.Requirements, periods, throttled uint64) (harmed bool) {
	if w.lowered(at, has) {
		d := w.Decrease
		lessCPU := has.Requests.CPU < d.Earlier.Requests.CPU || has.Limits.CPU < d.Earlier.Limits.CPU
		return d.throttled.add(at, periods, throttled) > w.Usual.Throttled+newThrottling && lessCPU && w.harm(Throttling, at, pod)
	}
	share := w.throttled.add(at, periods, throttled)
	if share >= w.Usual.Throttled || at.Sub(time.Unix(w.Usual.Last[Throttling], 0)) > watchFor {
		w.Usual.Throttled, w.Usual.Last[Throttling] = share, at.Unix()
	}
	return false
}
