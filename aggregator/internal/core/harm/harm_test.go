package harm

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

func sized(cpu unit.Millicores, memory unit.Bytes) workload.Requirements {
	r := unit.Resources{CPU: cpu, Memory: memory * unit.Mi}
	return workload.Requirements{Requests: r, Limits: r}
}

var large, small, lessCPU, rescued = sized(1000, 1000), sized(500, 500), sized(500, 1000), sized(1000, 2000)

type story struct {
	Watch
	now time.Time
}

// run has pods of these sizes report each minute.
func (s *story) run(span time.Duration, sizes ...workload.Requirements) *story {
	s.now = cmp.Or(s.now, time.Unix(1e9, 0).UTC())
	for end := s.now.Add(span); s.now.Before(end); s.now = s.now.Add(time.Minute) {
		for _, size := range sizes {
			s.Size(s.now, size)
		}
	}
	return s
}

func (s *story) saw(sign Sign, size workload.Requirements) bool {
	return s.Saw(sign, s.now, "web-0", size)
}

func lowered(to workload.Requirements) *story {
	return new(story).run(time.Hour, large).run(time.Hour, large, to)
}

func TestOnlyANewSignInALoweredPodIsHarm(t *testing.T) {
	for sign := range Throttling {
		assert.True(t, lowered(small).saw(sign, small), sign)
		assert.False(t, lowered(small).saw(sign, large), "this pod was not lowered")
		assert.False(t, lowered(small).run(day, small).saw(sign, small), "the decrease is a day old")
		assert.False(t, lowered(rescued).saw(sign, rescued), "an increase")
		assert.False(t, lowered(rescued).run(time.Hour, rescued).run(time.Minute, large).saw(sign, large), "a rescued pod was replaced")

		for to, harmed := range map[workload.Requirements]bool{lessCPU: false, small: sign <= Warning} {
			s := new(story).run(time.Hour, large)
			s.saw(sign, large)
			assert.Equal(t, harmed, s.run(time.Hour, to).saw(sign, to), "%s had happened before", sign)
		}
	}
}

func TestTheEarlierSizeIsNotThatOfARescuedPod(t *testing.T) {
	s := lowered(rescued).run(time.Hour, rescued, large, small)
	require.True(t, s.saw(Kill, small))
	assert.Equal(t, annotation.Harm{Time: s.now, Sign: "an OOM kill in pod web-0", Earlier: annotation.Size(large), Lowered: annotation.Size(small), Until: s.now.Add(day)},
		*s.Holding(s.now))
	assert.False(t, s.saw(Kill, small), "one decrease does harm once")
}

func TestThrottlingCountsAboveWhatWasUsual(t *testing.T) {
	s := new(story).run(time.Hour, large)
	s.Throttled(s.now, "web-0", large, 600, 60)
	s.run(time.Minute, lessCPU)
	assert.False(t, s.Throttled(s.now, "web-0", lessCPU, 10, 9), "few periods")
	assert.False(t, s.Throttled(s.now, "web-0", lessCPU, 6000, 800))
	assert.True(t, s.Throttled(s.now, "web-0", lessCPU, 600, 400))
}

func TestTheHoldDoubles(t *testing.T) {
	s := new(story).run(time.Hour, large)
	for _, days := range []int{1, 2, 4, 8, 16, 32, 32} {
		require.True(t, s.run(time.Hour, small).saw(Warning, small))
		assert.False(t, s.run(2*time.Hour, large).run(time.Minute, small).saw(Warning, small), "a straggler is no new try")
		assert.Equal(t, time.Duration(days)*day, s.Harm.Until.Sub(s.Harm.Time))
		s.run(s.Harm.Until.Sub(s.now), large)
		assert.Nil(t, s.Holding(s.now))
	}
	assert.True(t, s.Expire(s.now.Add(remembered+time.Hour)))
}
