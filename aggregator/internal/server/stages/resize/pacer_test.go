package resize

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

func TestDecreasesGoInBatches(t *testing.T) {
	p, now := pacer{lowered: map[workload.Ref]map[podKey]lowering{}}, time.Unix(1e9, 0)
	take := func(pod string) bool { return p.take(podKey{name: pod}, 20, lowering{now, time.Minute}) }
	assert.Equal(t, []bool{true, true, false, true}, []bool{take("a"), take("b"), take("c"), take("a")})
	now = now.Add(time.Minute)
	assert.True(t, take("c"))
	assert.Len(t, p.end(workload.Ref{}), 3)
}

func TestStopsAreStoredAndEnd(t *testing.T) {
	var before, after Stops
	web, now := workload.Ref{Kind: "Deployment", Name: "web"}, time.Unix(1e9, 0)
	before.halt(web, now.Add(time.Hour))
	before.suspectLeak(web, "app", now)
	for _, entry := range before.Unsaved() {
		value, err := entry.Encode()
		require.NoError(t, err)
		require.NoError(t, after.Restore(entry.Key, value))
	}
	assert.Equal(t, []bool{true, false}, []bool{after.halted(web, now.Add(59*time.Minute)), after.halted(web, now.Add(time.Hour))})
	assert.Equal(t, []bool{true, false}, []bool{after.leaks(web, "app", now.Add(leakLifetime/2)), after.leaks(web, "proxy", now)})
	after.expire(now.Add(leakLifetime + time.Second))
	assert.Empty(t, after.Entries())
}
