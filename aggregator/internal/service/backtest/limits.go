package backtest

import (
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/unit"
)

// Limit is a memory limit that was advised once and then left alone.
type Limit struct {
	// History is how much of the trace it was advised from.
	History time.Duration
	Memory  unit.Bytes
	// Passed says that a later sample was above it, which would have been an OOM kill.
	Passed bool
}

// LimitFigures judge the memory limits that were advised after one length of history.
type LimitFigures struct {
	HistoryDays int `json:"historyDays"`
	// Series counts those that went on for longer.
	Series int `json:"series"`
	// Passed is the share of them that passed the limit in the rest of their trace.
	Passed float64 `json:"passed"`
}

// limitSteps are the lengths of history at which a limit is lowest for its margin.
var limitSteps = append([]time.Duration{Day}, recommend.MarginSteps()...)

// lowestLimit is what a container is advised whose memory request equals its limit, and is far too high.
func (r *replayer) lowestLimit() unit.Bytes {
	in, w := r.in, *r.in.Workload
	w.Containers = []workload.Container{w.Containers[0]}
	w.Containers[0].Limits.Memory, in.Workload = histogram.MaxValue, &w
	if c := recommend.Advise(in).Container(container); c != nil {
		return c.Limits.Memory
	}
	return histogram.MaxValue
}

func summariseLimits(replays []Replay) (all []LimitFigures) {
	for _, step := range limitSteps {
		f := LimitFigures{HistoryDays: int(step / Day)}
		for _, r := range replays {
			if i := slices.IndexFunc(r.Limits, func(l Limit) bool { return l.History == step }); i >= 0 {
				if f.Series++; r.Limits[i].Passed {
					f.Passed++
				}
			}
		}
		if f.Series > 0 {
			f.Passed /= float64(f.Series)
			all = append(all, f)
		}
	}
	return all
}
