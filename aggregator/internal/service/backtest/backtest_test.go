package backtest

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/pkg/unit"
)

var epoch = time.Date(2026, 3, 2, 13, 40, 0, 0, time.UTC)

// service has a daily cycle, noise, and a level that wanders from day to day.
func service(seed uint64, days int) Trace {
	random, trace, level := rand.New(rand.NewPCG(seed, 1)), Trace{Name: "web"}, 0.0
	for i := range days * 288 {
		level += 0.003 * random.NormFloat64()
		load := level + 0.4*math.Sin(2*math.Pi*float64(i)/288) + 0.15*random.NormFloat64()
		trace.Samples = append(trace.Samples, Sample{epoch.Add(time.Duration(i) * 5 * time.Minute), math.Exp(load), (1 << 30) * math.Exp(load/3)})
	}
	return trace
}

func TestAdviceNeverSeesTheFuture(t *testing.T) {
	for _, every := range []time.Duration{Day, time.Hour} {
		trace := service(1, 6)
		whole := Run(trace, policy.Default(), every)
		require.Len(t, whole.Advice, 5)

		trace.Samples = trace.Samples[:3*288+1]
		trace.Samples[3*288].Cores, trace.Samples[3*288].Bytes = 100, 1<<40
		assert.Equal(t, whole.Advice[:3], Run(trace, policy.Default(), every).Advice)
	}
}

func TestOnlyDaysWithSamplesAreScoredAndAdviceOutlastsAGap(t *testing.T) {
	trace := service(1, 2)
	trace.Samples = append(trace.Samples, Sample{epoch.Add(40*Day + time.Hour), 1, 1 << 30})
	advice := Run(trace, policy.Default(), Day).Advice
	require.Len(t, advice, 2)
	assert.Equal(t, epoch.Add(Day), advice[0].Time)
	assert.Equal(t, Advice{epoch.Add(40 * Day), advice[0].Requests}, advice[1])
}

func TestALimitThatIsSetOnceIsHeldAgainstAllThatFollows(t *testing.T) {
	withPeak := func(day int, peak unit.Bytes) Replay {
		var trace Trace
		for hour := range 20 * 24 {
			trace.Samples = append(trace.Samples, Sample{epoch.Add(time.Duration(hour) * time.Hour), 1, float64(1000 * unit.Mi)})
		}
		trace.Samples[day*24].Bytes = float64(peak)
		return Run(trace, policy.Default(), Day)
	}
	late, early := withPeak(18, 2500*unit.Mi), withPeak(3, 4000*unit.Mi)
	assert.Equal(t, []Limit{{Day, 3000 * unit.Mi, false}, {7 * Day, 2000 * unit.Mi, true}, {14 * Day, 1500 * unit.Mi, true}}, late.Limits)
	assert.Equal(t, []Limit{{Day, 3000 * unit.Mi, true}, {7 * Day, 8000 * unit.Mi, false}, {14 * Day, 6000 * unit.Mi, false}}, early.Limits)
	assert.Equal(t, []LimitFigures{{1, 3, 1.0 / 3}, {7, 3, 2.0 / 3}, {14, 3, 2.0 / 3}}, Summarise([]Replay{late, late, early}).Limits)
}

func TestFiguresFollowTheirDefinitions(t *testing.T) {
	p := policy.Default()
	p.CPUMin, p.CPUMax, p.MemMin, p.MemMax = 2000, 2000, 4*unit.Gi, 4*unit.Gi
	at := func(hours int, cores, gi float64) Sample {
		return Sample{epoch.Add(time.Duration(hours) * time.Hour), cores, gi * (1 << 30)}
	}
	replay := Run(Trace{Samples: []Sample{at(0, 9, 9), at(24, 1, 1), at(25, 3, 5), at(48, 1, 1), at(49, 2, 4)}}, p, Day)
	assert.Equal(t, Figures{Reserved: 1, Risk: 0.25}, replay.CPU)
	assert.Equal(t, Figures{Reserved: 1, Risk: 0.5}, replay.Memory)

	var s score
	for _, request := range []float64{2, 2, 8} {
		s.startDay(request)
		s.add(1)
	}
	assert.Equal(t, Figures{Reserved: 4, Churn: 0.5}, s.figures(0, anySample))

	summary := Summarise([]Replay{
		{Advice: make([]Advice, 2), CPU: Figures{1, 0.1, 1}}, {Advice: make([]Advice, 4), CPU: Figures{4, 0.3, 0}}, {},
	})
	assert.InDeltaSlice(t, []float64{2, 0.2, 0.25}, []float64{summary.CPU.Reserved, summary.CPU.Risk, summary.CPU.Churn}, 1e-9)
	assert.Equal(t, []int{2, 6, 1}, []int{summary.Series, summary.Days, summary.TooShort})
}

func TestAFleetMeetsTheRiskAskedAndPaysForLessOfIt(t *testing.T) {
	var riskier Summary
	for _, risk := range []float64{0.2, 0.05, 0.01} {
		p := policy.Default()
		p.CPU.Risk, p.Memory.Risk = risk, risk
		var replays []Replay
		for seed := range uint64(8) {
			replays = append(replays, Run(service(seed, 20), p, Day))
		}
		s := Summarise(replays)
		assert.True(t, s.CPU.Risk <= risk*1.25 && s.CPU.Risk > risk/10, "asked %v, CPU %+v", risk, s.CPU)
		assert.LessOrEqual(t, s.Memory.Risk, risk)
		assert.Greater(t, s.CPU.Reserved, riskier.CPU.Reserved)
		assert.Greater(t, s.Memory.Reserved, riskier.Memory.Reserved)
		riskier = s
	}
}

func TestAdviceIsWrittenAsCSVWithNamesAsText(t *testing.T) {
	var out strings.Builder
	advice := []Advice{{time.Unix(1700000000, 0), unit.Resources{CPU: 1250, Memory: 125 * unit.Mi}}}
	require.NoError(t, WriteAdvice(&out, []Replay{{Name: "a,b", Advice: advice}, {Name: "=1+1", Advice: advice}}))
	assert.Equal(t, "series,timestamp,cpu_cores,memory_bytes\n\"a,b\",1700000000,1.25,131072000\n'=1+1,1700000000,1.25,131072000\n", out.String())
}
