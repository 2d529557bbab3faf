package publish

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFightCostsAFewWritesADay(t *testing.T) {
	r, start, writes := rewrites{last: map[target]written{}}, time.Unix(1e9, 0), 0
	now := start
	for ; now.Sub(start) < 72*time.Hour; now = now.Add(time.Minute) {
		r.expire(now)
		if r.wait(1, 1, now) <= 0 {
			r.record(1, 1, now)
			writes++
		}
	}
	assert.Equal(t, 14, writes)
	assert.Positive(t, r.wait(1, 1, now))
	assert.Zero(t, r.wait(1, 2, now), "new advice does not wait")
	assert.Zero(t, r.wait(2, 1, now), "nor does another target")
	assert.Equal(t, firstPause, r.record(1, 1, now.Add(48*time.Hour)), "a write that stood ends the fight")
}
