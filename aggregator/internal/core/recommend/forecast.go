package recommend

import "math"

// A forecast is the distribution of the coming day's usage: CPU by the minute, or the day's peak of memory.
// It is what was seen, with each point blurred by how far usage may stray from it.
// Values are natural logarithms, so a width is a share of the value.
type forecast struct {
	points []point
	// usual is the mean of the daily peaks, the yardstick for what a reservation costs.
	usual float64
	// price is how much reservation one unit of the asked risk is worth.
	price float64
	// flatBelow, times usual, is the request below which cost is about linear. Above, it is about logarithmic.
	flatBelow float64

	// Kept between uses, for their memory.
	weights []float64
	peaks   []dailyPeak
}

type point struct{ at, weight, width float64 }

const (
	// resolution is the step between the requests that are tried: half a percent.
	resolution = 0.005
	// stride is how many steps the first, coarse search takes at a time.
	stride = 32
	// riskCeiling, times the asked risk, is never passed, however much a lower request would free.
	riskCeiling = 2
	// reach is how far above its highest point a forecast is searched: 20 times.
	reach = 3
)

// above is the chance that usage exceeds e^x. Each point's tail falls off exponentially at first and as the
// fourth power further out, which is what lets a risk smaller than the history can show be extrapolated.
func (f *forecast) above(x float64) float64 {
	var chance, total float64
	for _, p := range f.points {
		z := math.Abs(x-p.at) / p.width
		u := 1 + z + z*z/2
		tail := 0.5 / (u * u)
		if x < p.at {
			tail = 1 - tail
		}
		chance, total = chance+p.weight*tail, total+p.weight
	}
	return chance / total
}

// request returns the request that minimises reservation plus priced risk.
//
// One price for all is what makes a fleet cheap: a container whose safety costs little gets more of it than was
// asked, one whose rare peaks tower over its usage gets less, and the mean comes out near the asked risk.
func (f *forecast) request(risk float64) float64 {
	lowest, highest := math.Inf(1), math.Inf(-1)
	for _, p := range f.points {
		lowest, highest = min(lowest, p.at), max(highest, p.at)
	}
	least, most := int(math.Floor(lowest/resolution)), int((highest+reach)/resolution)
	for end, ceiling := most, min(riskCeiling*risk, 0.5); least < end; {
		if middle := least + (end-least)/2; f.above(float64(middle)*resolution) <= ceiling {
			end = middle
		} else {
			least = middle + 1
		}
	}

	// At a risk of one half the price is nil, and the request is the median.
	price := f.price * (1 - 2*risk) / risk
	best, bestCost := least, math.Inf(1)
	try := func(step int) (worthGoingOn bool) {
		x := float64(step) * resolution
		reserved := (1 + f.flatBelow) * math.Log1p(math.Exp(x)/(f.flatBelow*f.usual))
		if reserved >= bestCost {
			return false
		}
		if cost := reserved + price*f.above(x); cost < bestCost {
			best, bestCost = step, cost
		}
		return true
	}
	// The cost dips after each cluster of usage, so the search looks everywhere before it looks closely.
	for step := least; step <= most && try(step); {
		step += stride
	}
	for span := stride / 2; span > 0; span /= 2 {
		around := best
		try(max(around-span, least))
		try(around + span)
	}
	return math.Exp(float64(best) * resolution)
}
