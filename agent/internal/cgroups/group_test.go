package cgroups

import (
	"slices"
	"testing"
	"time"

	"github.com/google/cadvisor/lib/container"
	"github.com/google/cadvisor/lib/container/libcontainer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/node/sandbox"
)

// startLoad returns once the last step is done.
func startLoad(t testing.TB, cgroup *sandbox.Cgroup, steps ...string) *sandbox.Load {
	load, err := cgroup.Start(t.Context(), steps...)
	require.NoError(t, err)
	require.NoError(t, load.AwaitStep(t.Context(), steps[len(steps)-1]))
	return load
}

func openGroup(t testing.TB, tree *Tree, id string) *Group {
	place, found := tree.Locate(id)
	require.True(t, found)
	group, err := place.Open()
	require.NoError(t, err)
	t.Cleanup(group.Close)
	return group
}

func sample(t testing.TB, group *Group) Sample {
	s, err := group.sampleAfresh(new(Buffer))
	require.NoError(t, err)
	return s
}

func oneContainer(t testing.TB, limits unit.Resources) (*sandbox.Cgroup, *Group) {
	box := sandbox.New(t)
	cgroup := makeContainer(t, box, node.Systemd, containerID(1))
	require.NoError(t, cgroup.Limit(limits))
	return cgroup, openGroup(t, openTree(t, box.Root), containerID(1))
}

// cAdvisorFor returns cAdvisor's reader for CPU and memory alone.
func cAdvisorFor(t testing.TB, group *Group) *libcontainer.Handler {
	paths := map[string]string{"memory": group.place.memory, "cpu": group.place.cpu, "cpuacct": group.place.cpuacct}
	if group.place.unified {
		paths = map[string]string{"": group.place.memory}
	}
	manager, err := libcontainer.NewCgroupManager(group.place.ContainerID, paths)
	require.NoError(t, err)
	return libcontainer.NewHandler(manager, "/", 0, container.MetricSet{container.CpuUsageMetrics: {}, container.MemoryUsageMetrics: {}})
}

func TestWorkingSetAndCPUAgreeWithCAdvisor(t *testing.T) {
	cgroup, group := oneContainer(t, unit.Resources{Memory: 256 * unit.Mi})
	startLoad(t, cgroup, "hold=32Mi", "cache=48Mi,/var/tmp").Pause()
	peer := cAdvisorFor(t, group)

	// The kernel's counters take a moment to settle.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		theirs, err := peer.GetStats()
		require.NoError(c, err)
		ours := sample(t, group)
		assert.EqualValues(c, theirs.Memory.WorkingSet, ours.WorkingSet)
		assert.EqualValues(c, theirs.Cpu.Usage.Total, ours.CPU)
		assert.Positive(c, ours.CPU)
		assert.Greater(c, theirs.Memory.Usage, uint64(80*unit.Mi))
		assert.InDelta(c, int64(33*unit.Mi), int64(ours.Unreclaimable), float64(4*unit.Mi), "page cache can be reclaimed")
	}, cluster.Patience, 50*time.Millisecond)
}

func TestTmpfsCannotBeReclaimed(t *testing.T) {
	cgroup, group := oneContainer(t, unit.Resources{Memory: 128 * unit.Mi})
	startLoad(t, cgroup, "write=32Mi,/dev/shm")
	assert.Eventually(t, func() bool { return sample(t, group).Unreclaimable > 31*unit.Mi }, cluster.Patience, 50*time.Millisecond)
}

func TestSampleSeesAChangeAtOnceAndHeapThatDisplacesCache(t *testing.T) {
	const limit = 64 * unit.Mi
	cgroup, group := oneContainer(t, unit.Resources{Memory: limit})
	follow := func() int64 {
		s, err := group.Sample(new(Buffer), limit)
		require.NoError(t, err)
		return int64(s.Unreclaimable)
	}
	for _, steps := range [][]string{{"hold=16Mi"}, {"cache=128Mi,/var/tmp"}, {"hold=24Mi"}} {
		follow()
		startLoad(t, cgroup, steps...)
		followed := follow()
		assert.InDelta(t, int64(sample(t, group).Unreclaimable), followed, float64(4*unit.Mi), steps)
	}
	assert.Greater(t, follow(), int64(40*unit.Mi))
}

func TestSampleDoesNotAllocate(t *testing.T) {
	cgroup, group := oneContainer(t, unit.Resources{})
	startLoad(t, cgroup, "hold=1Mi")
	var buffer Buffer
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, err = group.sampleAfresh(&buffer) }))
	require.NoError(t, err)
}

func TestVanishedCgroupIsAnErrorNeverAZero(t *testing.T) {
	cgroup, group := oneContainer(t, unit.Resources{Memory: 64 * unit.Mi})
	startLoad(t, cgroup, "hold=1Mi")
	removed := make(chan error)
	go func() { removed <- cgroup.Remove() }()

	var buffer Buffer
	for {
		s, sampleErr := group.sampleAfresh(&buffer)
		counters, countersErr := group.Counters(&buffer)
		if sampleErr == nil {
			require.Positive(t, s.CPU)
		}
		if countersErr == nil {
			require.Equal(t, 64*unit.Mi, counters.MemoryLimit)
		}
		if IsGone(sampleErr) && IsGone(countersErr) {
			break
		}
	}
	require.NoError(t, <-removed)
	_, err := group.Kills(&buffer)
	assert.True(t, IsGone(err), err)
	_, err = group.place.Open()
	assert.True(t, IsGone(err), err)
}

func TestCountersShowThrottlingAndNoLimit(t *testing.T) {
	cgroup, group := oneContainer(t, unit.Resources{CPU: 50})
	startLoad(t, cgroup, "cpu=500m")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		counters, err := group.Counters(new(Buffer))
		require.NoError(c, err)
		assert.Positive(c, counters.ThrottledPeriods)
		assert.GreaterOrEqual(c, counters.Periods, counters.ThrottledPeriods)
		assert.Zero(c, counters.MemoryLimit)
	}, cluster.Patience, 50*time.Millisecond)
}

func TestKillCounterAndWhichLimitWasHit(t *testing.T) {
	for name, hitsLimit := range map[string]bool{"container": true, "pod": true, "node": false} {
		t.Run(name, func(t *testing.T) {
			cgroup, group := oneContainer(t, unit.Resources{Memory: 128 * unit.Mi})
			limit := 128 * unit.Mi
			tight := map[string]*sandbox.Cgroup{"container": cgroup, "pod": cgroup.Parent(), "node": cgroup.Parent().Parent()}[name]
			if tight == cgroup {
				limit = 32 * unit.Mi
			}
			require.NoError(t, tight.Limit(unit.Resources{Memory: 32 * unit.Mi}))
			require.NoError(t, cgroup.KillAsOne())
			load, err := cgroup.Start(t.Context(), "bystander=4Mi", "hold=64Mi")
			require.NoError(t, err)
			require.Error(t, load.Wait())

			kills, err := group.Kills(new(Buffer))
			require.NoError(t, err)
			if group.place.unified {
				assert.EqualValues(t, 1, kills, "both processes died as one")
			} else {
				assert.EqualValues(t, 2, kills)
			}
			assert.Equal(t, hitsLimit, group.place.HitLimit(LimitHits{}, limit))
			assert.False(t, group.place.HitLimit(group.place.LimitHits(), limit), "old hits explain no new kill")
			require.NoError(t, cgroup.Remove())
			assert.Equal(t, hitsLimit, group.place.HitLimit(LimitHits{}, limit), "after the container's cgroup is gone")
		})
	}
}

func TestKillsAreCountedInAChildThatCrunMakesLater(t *testing.T) {
	scope, group := oneContainer(t, unit.Resources{Memory: 128 * unit.Mi})
	kills, err := group.Kills(new(Buffer))
	require.NoError(t, err)
	require.Zero(t, kills)

	child, err := scope.Make(crunChild)
	require.NoError(t, err)
	require.NoError(t, child.Limit(unit.Resources{Memory: 32 * unit.Mi}))
	_, err = group.Counters(new(Buffer))
	require.NoError(t, err)
	load, err := child.Start(t.Context(), "hold=64Mi")
	require.NoError(t, err)
	require.Error(t, load.Wait())
	kills, err = group.Kills(new(Buffer))
	require.NoError(t, err)
	assert.EqualValues(t, 1, kills)
}

// BenchmarkHeadlineSample reads the same cgroups in turn with snug and with cAdvisor.
func BenchmarkHeadlineSample(b *testing.B) {
	const containers, rounds = 50, 200
	box := sandbox.New(b)
	for i := range containers {
		startLoad(b, makeContainer(b, box, node.Systemd, containerID(i)), "hold=1Mi")
	}
	tree := openTree(b, box.Root)
	var groups []*Group
	var peers []*libcontainer.Handler
	for i := range containers {
		groups = append(groups, openGroup(b, tree, containerID(i)))
		peers = append(peers, cAdvisorFor(b, groups[i]))
	}
	var buffer Buffer
	sampleAll := func() {
		for _, group := range groups {
			if _, err := group.sampleAfresh(&buffer); err != nil {
				b.Fatal(err)
			}
		}
	}

	// Medians, so that a round in which another process took the core does not count.
	var ours, theirs []time.Duration
	for range rounds {
		start := time.Now()
		sampleAll()
		ours = append(ours, time.Since(start)/containers)
		start = time.Now()
		for _, peer := range peers {
			if _, err := peer.GetStats(); err != nil {
				b.Fatal(err)
			}
		}
		theirs = append(theirs, time.Since(start)/containers)
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	b.ReportMetric(float64(theirs[rounds/2])/float64(ours[rounds/2]), "sample_speedup_vs_cadvisor")
	b.ReportMetric(float64(ours[rounds/2]), "sample_ns")
	b.ReportMetric(float64(theirs[rounds/2]), "cadvisor_sample_ns")
	b.ReportMetric(testing.AllocsPerRun(10, sampleAll)/containers, "sample_allocations")
}

func (g *Group) sampleAfresh(buffer *Buffer) (Sample, error) {
	g.breakdown.valid = false
	return g.Sample(buffer, 0)
}
