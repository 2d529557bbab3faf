package savings

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A run is some pods at a number of cores, from one minute up to another.
type run struct{ cores, pods, from, to int64 }

func cores(n int64) unit.Resources { return unit.Resources{CPU: unit.Millicores(n) * unit.Core} }

func at(minutes int64) int64 { return epoch.UnixMilli() + minutes*minute }

// usageOf is a Span for each run and minute, in the order of time.
func usageOf(runs []run) (usage []Span) {
	for _, r := range runs {
		for m := r.from; m < r.to; m++ {
			usage = append(usage, Span{Requests: cores(r.cores), First: at(m), Last: at(m + 1), PodMillis: uint64(r.pods * minute)})
		}
	}
	slices.SortStableFunc(usage, func(a, b Span) int { return int(a.First - b.First) })
	return usage
}

func containerOf(usage []Span) *Container {
	c := &Container{}
	for _, u := range usage {
		c.Add(u)
	}
	return c
}

func describe(changes []Change) string {
	var texts []string
	for _, c := range changes {
		text := fmt.Sprintf("%v>%v at %.0f saves %.4g", c.From.CPU, c.To.CPU, c.Time.Sub(epoch).Minutes(), c.Saved.CoreHours)
		if c.Reverted {
			text += " reverted"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

func TestWhatIsAChangeAndWhatItSaves(t *testing.T) {
	for name, c := range map[string]struct {
		runs []run
		want string
	}{
		"scaling":                        {[]run{{4, 2, 0, 60}, {4, 10, 60, 120}, {4, 1, 120, 180}}, ""},
		"mixed sizes from the start":     {[]run{{4, 2, 0, 120}, {2, 2, 1, 120}}, ""},
		"a decrease":                     {[]run{{4, 2, 0, 60}, {2, 2, 60, 180}}, "4>2 at 60 saves 8"},
		"an increase":                    {[]run{{2, 2, 0, 60}, {3, 2, 60, 180}}, "2>3 at 60 saves -4"},
		"a first request":                {[]run{{0, 1, 0, 60}, {1, 1, 60, 120}}, "0>1 at 60 saves -1"},
		"a slow rollout":                 {[]run{{4, 1, 0, 60}, {4, 1, 0, 240}, {2, 1, 60, 300}, {2, 1, 240, 300}}, "4>2 at 60 saves 10"},
		"a rollout's surge":              {[]run{{4, 2, 0, 90}, {2, 2, 60, 120}}, "4>2 at 60 saves 4"},
		"steps of one resize":            {[]run{{8, 1, 0, 60}, {6, 1, 60, 90}, {5, 1, 90, 120}, {4, 1, 120, 180}}, "8>4 at 60 saves 6.5"},
		"two changes":                    {[]run{{8, 1, 0, 60}, {6, 1, 60, 180}, {5, 1, 180, 240}}, "8>6 at 60 saves 6; 6>5 at 180 saves 1"},
		"a quick turn":                   {[]run{{4, 1, 0, 60}, {2, 1, 60, 90}, {5, 1, 90, 150}}, "4>2 at 60 saves 3; 2>5 at 90 saves -3"},
		"an undo":                        {[]run{{4, 1, 0, 60}, {2, 1, 60, 180}, {4, 1, 180, 240}}, "4>2 at 60 saves 6; 2>4 at 180 saves -2"},
		"a canary that is taken back":    {[]run{{4, 9, 0, 240}, {2, 1, 60, 120}}, "4>2 at 60 saves 2 reverted"},
		"a change after one pod's raise": {[]run{{4, 9, 0, 240}, {8, 1, 60, 240}, {2, 10, 240, 300}}, "4>8 at 60 saves -12; 4>2 at 240 saves 20"},
		"a daily job":                    {[]run{{4, 1, 0, 30}, {4, 1, 1440, 1470}, {2, 1, 2880, 2910}, {2, 1, 4320, 4350}}, "4>2 at 2880 saves 2"},
	} {
		assert.Equal(t, c.want, describe(containerOf(usageOf(c.runs)).Changes(time.Time{})), name)
	}
}

func TestAnEarlierChangeIsLeftOutWithItsSaving(t *testing.T) {
	c := containerOf(usageOf([]run{{8, 1, 0, 60}, {6, 1, 60, 180}, {5, 1, 180, 240}}))
	assert.Equal(t, "6>5 at 180 saves 1", describe(c.Changes(epoch.Add(2*time.Hour))))
}

func TestKillsAndThrottlingGoToTheSizeThatHadThem(t *testing.T) {
	c := &Container{}
	for key, k := range []run{{cores: 4, from: 10}, {cores: 4, from: 70}, {cores: 2, from: 65}} { // ahead of any usage
		kill := Kill{Key: uint64(key), Requests: cores(k.cores), Time: at(k.from)}
		assert.True(t, c.AddKill(kill))
		assert.False(t, c.AddKill(kill))
	}
	c.Add(Span{Requests: cores(4), First: at(0), Last: at(120), PodMillis: uint64(4 * hour), Periods: 100, Throttled: 1})
	c.Add(Span{Requests: cores(2), First: at(60), Last: at(240), PodMillis: uint64(9 * hour), Periods: 100, Throttled: 25})
	for key := range 2 * mostKills {
		c.AddKill(Kill{Key: uint64(100 + key), Requests: cores(2), Time: at(200)})
	}
	require.Len(t, c.Kills, mostKills)
	change := c.Changes(time.Time{})[0]
	assert.Equal(t, Stretch{Hours: 2, Pods: 2, Kills: 2, Throttled: 0.01}, change.Before)
	assert.Equal(t, Stretch{Hours: 3, Pods: 3, Kills: 1 + 2*mostKills, Throttled: 0.25}, change.After)
}

func TestAContainerHoldsABoundedNumberOfSizesAndLosesNoTime(t *testing.T) {
	var runs []run
	for n := range int64(100) {
		runs = append(runs, run{n + 1, 1, 0, 10})
	}
	c, total := containerOf(usageOf(runs)), Span{}
	require.Len(t, c.Spans, mostSpans)
	for _, s := range c.Spans {
		total.merge(s)
	}
	assert.EqualValues(t, 1000*minute, total.PodMillis)
}

// However the sizes follow each other, are retired and are stored twice, the changes add up to the first size less those that ran.
func TestChangesAddUp(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		runs, want := []run{{4, 2, 0, 30}}, 0.0
		for range 12 {
			from := 10 + random.Int64N(600)
			r := run{1 + random.Int64N(6), 1 + random.Int64N(3), from, from + 1 + random.Int64N(120)}
			runs, want = append(runs, r), want+float64((4-r.cores)*r.pods*(r.to-r.from))/60
		}
		c, past := &Container{}, []Span{}
		for _, u := range usageOf(runs) {
			if c.Add(u); random.IntN(50) == 0 {
				retired := c.Retire(time.UnixMilli(u.First-hour), time.Time{})
				past = slices.Concat(past, retired.Spans, retired.Spans)
			}
		}
		c.Spans = append(c.Spans, past...)
		var sum Sum
		for _, change := range c.Changes(time.Time{}) {
			require.NotEqual(t, change.From, change.To, "seed %d", seed)
			sum.Add(change)
		}
		require.InDelta(t, want, sum.Saved.CoreHours, 1e-9, "seed %d", seed)
		require.InDelta(t, want, sum.Decreases.CoreHours+sum.Increases.CoreHours, 1e-9, "seed %d", seed)
	}
}

func TestThereIsNoMoneyWithoutAPrice(t *testing.T) {
	r := unit.Resources{CPU: 500, Memory: 2 * unit.Gi}
	assert.Nil(t, Monthly(r, annotation.Prices{Currency: "$"}))
	assert.InDelta(t, 730*(0.5*0.04+2*0.005), *Monthly(r, annotation.Prices{CPU: 0.04, Memory: 0.005}), 1e-9)
}
