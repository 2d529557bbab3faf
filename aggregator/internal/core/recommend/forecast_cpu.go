package recommend

import (
	"math"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/pkg/histogram"
)

// The constants of the CPU forecast were fitted by backtest. docs/backtest.md says on what.
const (
	cpuPrice     = 0.35
	cpuFlatBelow = 1
	// Each point is blurred by cpuWidth × (1 + cpuYouth ÷ days of history), and by cpuJitter millicores, which is at
	// most mostCPUJitter of it.
	cpuWidth      = 0.015
	cpuYouth      = 4
	cpuJitter     = 4
	mostCPUJitter = 0.06
	// The last hour or two count again, more blurred, since a change of level tends to last.
	recentWeight = 0.04
	recentBlur   = 4
	// A container that idles below idleCPU millicores may wake to about awakeCPU. That weighs too little to
	// move a request at the default risk, and counts for those who ask for a far lower one.
	idleCPU     = 25
	awakeCPU    = 100
	awakeWeight = 0.005
	awakeWidth  = 0.3
)

// logBucket is the width of one bucket.
var logBucket = math.Log(histogram.Bucket(2).Upper())

// ofCPU forecasts minute means. A minute weighs 1 ÷ (1 + its age in days): yesterday counts most,
// and last week's peak is not forgotten.
func (f *forecast) ofCPU(days []history.Day) {
	f.points, f.price, f.flatBelow = f.points[:0], cpuPrice, cpuFlatBelow
	var last, before history.Hour
	var lastHour int64
	for number, h := range history.Hours(days[max(len(days)-2, 0):]) {
		before, last, lastHour = last, *h, number
	}

	first, end := math.MaxInt, 0
	for i := range days {
		c := &days[i].CPUMinutes
		first, end = min(first, c.First), max(end, c.First+len(c.N))
	}
	f.weights = slices.Grow(f.weights[:0], end-first)[:end-first]
	clear(f.weights)
	var total, hours, peaks float64
	for i := range days {
		d := &days[i]
		var sampled, age float64
		var high histogram.Bucket
		for j := range d.Hours {
			if h := &d.Hours[j]; h.Seconds > 0 {
				sampled, age, high = sampled+1, age+float64(lastHour-d.Number*24-int64(j)), max(high, h.CPUHigh)
			}
		}
		hours, peaks = hours+sampled, peaks+sampled*high.Value()
		weight := 1 / (1 + max(age, 0)/max(sampled, 1)/24)
		into := f.weights[d.CPUMinutes.First-first:]
		for j, n := range d.CPUMinutes.N {
			into[j] += weight * float64(n)
			total += weight * float64(n)
		}
	}
	f.usual = max(peaks/max(hours, 1), 1)

	width := cpuWidth * (1 + cpuYouth/max(hours/24, float64(len(days)-1), 1))
	f.addBuckets(first, total, width)
	recent := float64(last.CPUMillis+before.CPUMillis) / float64(max(last.Seconds+before.Seconds, 1))
	f.points = append(f.points, point{math.Log(max(recent, 1)), recentWeight, recentBlur * width})
	if recent < idleCPU {
		f.points = append(f.points, point{math.Log(awakeCPU), awakeWeight, awakeWidth})
	}
}

// addBuckets turns f.weights, which start at bucket first, into a few dozen points. It keeps the upper tail,
// where the request will lie, in detail, and pools more buckets the further down it gets.
func (f *forecast) addBuckets(first int, total, width float64) {
	var above, weight, moment float64
	top := 0
	for i, w := range slices.Backward(f.weights) {
		if w > 0 {
			if weight == 0 {
				top = i
			}
			weight, moment = weight+w/total, moment+w/total*float64(i)
		}
		if weight == 0 || i > 0 && weight <= 0.3*above+0.0001 && top-i < 3+int(20*above) {
			continue
		}
		at := max(math.Log(histogram.Bucket(1).Value())+(float64(first-1)+moment/weight)*logBucket, 0)
		f.points = append(f.points, point{at, weight, width + math.Log1p(min(cpuJitter*math.Exp(-at), mostCPUJitter))})
		above, weight, moment = above+weight, 0, 0
	}
}
