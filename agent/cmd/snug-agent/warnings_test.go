package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

func TestPageCacheFillingTheLimitIsNoWarning(t *testing.T) {
	// /tmp is often a tmpfs, whose pages are not cache.
	const disk = "/var/tmp"
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs(disk, &fs))
	require.NotEqualValues(t, unix.TMPFS_MAGIC, fs.Type)

	f := newFixture(t, node.Options{})
	f.startAgent()
	pod := f.deploy(limited(64*unit.Mi, "hold=10Mi", "cache=200Mi,"+disk))
	require.NoError(t, f.load(pod, "app").AwaitStep(t.Context(), "cache=200Mi,"+disk))
	f.awaitUsage("app", func(u *report.Usage) bool { return u.WorkingSetPeakBytes > u.UnreclaimablePeakBytes+int64(8*unit.Mi) })
	f.awaitOnly(0, isWarning)
	for _, span := range f.usage("app") {
		assert.Less(t, span.UnreclaimablePeakBytes, int64(20*unit.Mi))
	}
}

func TestSteadyNearTheLimitWarnsOnceForEachLimit(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	pod := f.deploy(limited(128*unit.Mi, "hold=116Mi", "await", "hold=58Mi"))
	message := f.awaitOnly(1, isWarning)[0]
	assert.EqualValues(t, 128*unit.Mi, message.Container.MemoryLimitBytes)
	assert.Greater(t, message.GetWarning().UnreclaimableBytes, int64(64*unit.Mi))

	f.resize(pod, 16*unit.Mi, 192*unit.Mi)
	f.awaitUsage("app", func(u *report.Usage) bool { return u.Container.MemoryLimitBytes == int64(192*unit.Mi) })
	f.load(pod, "app").GoOn()
	assert.EqualValues(t, 192*unit.Mi, f.awaitOnly(2, isWarning)[1].Container.MemoryLimitBytes)
	assert.Empty(t, f.urgent(isKill))
}

func TestGrowthWarnsBeforeMemoryIsNearTheLimit(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent()
	f.deploy(limited(256*unit.Mi, "hold=100Mi", "grow=8Mi,215Mi"))
	warning := f.awaitUrgent(1, isWarning)[0].GetWarning()
	assert.Less(t, warning.UnreclaimableBytes, int64(256*unit.Mi*9/10))
	assert.Positive(t, warning.GrowthBytesPerSecond)
}
