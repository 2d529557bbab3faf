package resize

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

func TestDecreasesGoInBatches(t *testing.T) {
	var s States
	now := time.Unix(1e9, 0)
	take := func(pod string) bool { return s.takeTurn(podKey{name: pod}, 20, now, time.Minute) }
	assert.Equal(t, []bool{true, true, false, true}, []bool{take("a"), take("b"), take("c"), take("a")})
	now = now.Add(time.Minute)
	assert.True(t, take("c"))
	assert.Len(t, s.halt(workload.Ref{}, now, time.Hour), 3)
}

func TestStatesAreStoredInAnyOrderAndEnd(t *testing.T) {
	var before, after States
	web, now := workload.Ref{Kind: "Deployment", Name: "web"}, time.Date(2026, 3, 27, 12, 0, 0, 0, time.UTC)
	before.takeTurn(podKey{web, "a", ""}, 1, now, time.Hour)
	older := before.Entries()
	before.halt(web, now, time.Hour)
	before.suspectLeak(web, "app", now)
	for _, entry := range slices.Concat(before.Unsaved(), older) {
		value, err := entry.Encode()
		require.NoError(t, err)
		require.NoError(t, after.Restore(entry.Key, value))
	}
	assert.True(t, after.hasTurn(podKey{web, "b", ""}, 1, now))
	assert.Equal(t, now.Add(time.Hour), after.remembered(web, now).NoDecreasesUntil)
	later := after.remembered(web, now.Add(time.Hour))
	assert.Zero(t, later.NoDecreasesUntil)
	assert.Equal(t, []string{"app"}, later.Leaks)
	after.expire(now.Add(leakLifetime + time.Second))
	assert.Empty(t, after.Entries())
}

func TestAnInfeasibleResizeIsBlamedOnItsCause(t *testing.T) {
	now := time.Unix(1e9, 0)
	memory, cpu := target.Avoid{MemoryRequest: now.Add(avoidForSettings)}, target.Avoid{CPU: now.Add(avoidForSettings)}
	lowers, raises := change{cpu: true, lowerMemoryRequest: true}, change{cpu: true, higherRequest: true}
	for _, c := range []struct {
		message string
		change  change
		want    target.Avoid
	}{
		{"In-place resize of containers with swap is not supported.", lowers, memory},
		{"In-place resize of containers with swap is not supported.", raises, memory},
		{`Resize is infeasible for Guaranteed Pods alongside Memory Manager policy "Static"`, lowers, memory},
		{`Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"`, lowers, cpu},
		{"Node didn't have enough capacity: memory", raises, target.Avoid{HigherRequests: now.Add(avoidForRoom)}},
		{"in other words", lowers, memory},
		{"in other words", change{cpu: true}, cpu},
	} {
		got, takeBack := answer{corev1.PodReasonInfeasible, c.message}.blame(c.change, true, target.Avoid{}, now)
		assert.True(t, takeBack)
		assert.Equal(t, c.want, got, c)
	}
}

func TestOnlyAQuotaOfCPUOrMemoryMakesRaisesGiveWay(t *testing.T) {
	for requested, want := range map[string]string{
		"cpu=500m": "requests.cpu", "limits.memory=256Mi,pods=1,requests.memory=128Mi": "limits.memory,requests.memory", "pods=1": "", "requests.example.com/cpu=1": "",
	} {
		s, found := refusalIn(&corev1.Event{Message: `Error creating: pods "a" is forbidden: exceeded quota: team, requested: ` + requested + ", used: cpu=4, limited: cpu=4"})
		assert.Equal(t, []any{want, want != ""}, []any{s.amounts, found})
	}
}
