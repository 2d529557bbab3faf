package warning

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

var epoch = time.Unix(1_800_000_000, 0)

// curve gives Mi at a time in seconds.
type curve func(seconds float64) float64

type outcome struct {
	at          []float64
	warnings    []*report.Warning
	fastSamples int
	growingFor  time.Duration
}

// follow samples as the agent does: each second, and faster while the detector asks for it.
func follow(seconds int, used, limit curve) (o outcome) {
	var d Detector
	end := time.Duration(seconds) * time.Second
	for at := time.Duration(0); at <= end; at += FastInterval {
		now := epoch.Add(at)
		if at%time.Second != 0 {
			if !d.AtRisk(now) {
				continue
			}
			o.fastSamples++
		}
		u, l := unit.Bytes(used(at.Seconds())*float64(unit.Mi)), unit.Bytes(limit(at.Seconds()))*unit.Mi
		d.Observe(now, u)
		if d.Due(now, u, l) {
			o.at, o.warnings = append(o.at, at.Seconds()), append(o.warnings, d.Warn(now, u, l))
		}
	}
	o.growingFor = d.GrowingFor(epoch.Add(end))
	return o
}

func flat(mi float64) curve { return func(float64) float64 { return mi } }

func TestSteadyGrowthWarnsAHorizonAhead(t *testing.T) {
	for name, used := range map[string]curve{
		"smooth":   func(s float64) float64 { return 2 * s },
		"in steps": func(s float64) float64 { return 2 * math.Floor(s) },
	} {
		o := follow(63, used, flat(128))
		require.Len(t, o.at, 1, name)
		assert.InDelta(t, 64-horizon.Seconds(), o.at[0], 1, name)
		assert.InEpsilon(t, int64(2*unit.Mi), o.warnings[0].GrowthBytesPerSecond, 0.05, name)
		assert.InDelta(t, o.at[0], o.warnings[0].GrowingSeconds, 3, name)
	}
}

func TestFastGrowthIsCaughtBetweenSeconds(t *testing.T) {
	o := follow(12, func(s float64) float64 { return 20 + 200*max(s-10, 0) }, flat(512))
	require.Len(t, o.at, 1)
	assert.Less(t, o.at[0], 11.5)
}

func TestWhatIsNoDangerGivesNoWarning(t *testing.T) {
	for name, used := range map[string]curve{
		"one allocation at start": func(s float64) float64 { return min(s*1000, 80) },
		"one allocation later":    func(s float64) float64 { return 20 + 60*math.Floor(min(s/30, 1)) },
		"slow creep":              func(s float64) float64 { return 50 + s/100 },
		"fast growth, far below":  func(s float64) float64 { return min(s*10, 45) },
		"heap under an old peak":  func(s float64) float64 { return 80 - 10*math.Mod(400-s, 4)*min(s, 1) - min(s, 1) },
	} {
		assert.Empty(t, follow(300, used, flat(100)).at, name)
	}
	assert.Empty(t, follow(60, func(s float64) float64 { return s * 100 }, flat(0)).at, "no limit")
}

func TestSteadyNearTheLimitWarnsOnceAndIsLeftInPeace(t *testing.T) {
	o := follow(3600, func(s float64) float64 { return 90 + 3*math.Sin(s) }, flat(100))
	assert.Len(t, o.at, 1)
	assert.Less(t, o.fastSamples, 1000)
}

func TestWarnsAgainAtANewLimitOrAfterCalm(t *testing.T) {
	raised := func(s float64) float64 { return 128 + 64*math.Floor(min(s/55, 1)) }
	assert.Len(t, follow(90, func(s float64) float64 { return 2 * s }, raised).at, 2)

	dip := func(length float64) curve {
		return func(s float64) float64 {
			if s > 10 && s < 10+length {
				return 30
			}
			return 95
		}
	}
	assert.Len(t, follow(200, dip(20), flat(100)).at, 1)
	assert.Len(t, follow(200, dip(100), flat(100)).at, 2)
}

func TestOnlyALeakCountsAsGrowing(t *testing.T) {
	growing := func(used curve) float64 { return follow(3600, used, flat(0)).growingFor.Seconds() }
	assert.InDelta(t, 3600, growing(func(s float64) float64 { return 100 + s/10 }), 5)
	assert.InDelta(t, 3600, growing(func(s float64) float64 { return 100 + s/10 + math.Mod(s, 20) }), 30, "under a collector")
	assert.Zero(t, growing(func(s float64) float64 { return min(s*10, 500) }), "after start-up")
	assert.Zero(t, growing(func(s float64) float64 { return 500 + s/1000 }), "a few pages")
	assert.Zero(t, growing(func(s float64) float64 { return 100 + s/1000 + 400*math.Floor(s/3599) }), "a spike")
}
