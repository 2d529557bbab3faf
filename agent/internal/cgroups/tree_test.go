package cgroups

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/node/sandbox"
)

const podID = "0f0e0d0c-0b0a-4908-8706-050403020100"

func containerID(n int) string { return fmt.Sprintf("%064x", n) }

func makeContainer(t testing.TB, box *sandbox.Sandbox, layout node.Layout, id string) *sandbox.Cgroup {
	_, path := layout.Paths(podID, id)
	cgroup, err := box.Make(path)
	require.NoError(t, err)
	return cgroup
}

func openTree(t testing.TB, root string) *Tree {
	tree, err := OpenTree(root)
	require.NoError(t, err)
	done := make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { tree.Run(ctx); close(done) }()
	t.Cleanup(func() { cancel(); <-done })
	return tree
}

func awaitAppeared(t *testing.T, tree *Tree) []string {
	select {
	case <-tree.Changed():
	case <-time.After(cluster.Patience):
		require.Fail(t, "no container appeared")
	}
	return tree.Appeared()
}

func TestEveryLayoutIsFoundOnceAndRead(t *testing.T) {
	for name, layout := range node.Layouts {
		t.Run(name, func(t *testing.T) {
			box := sandbox.New(t)
			makeContainer(t, box, layout, containerID(1))
			tree := openTree(t, box.Root)
			_, found := tree.Locate(containerID(1))
			assert.True(t, found, "the container from before")

			cgroup := makeContainer(t, box, layout, containerID(2))
			assert.Equal(t, []string{containerID(2)}, awaitAppeared(t, tree))
			place, _ := tree.Locate(containerID(2))
			assert.Equal(t, Identity{containerID(2), podID, layout != node.MixedDriver}, place.Identity)

			require.NoError(t, cgroup.Limit(unit.Resources{Memory: 64 * unit.Mi}))
			startLoad(t, cgroup, "hold=16Mi")
			group := openGroup(t, tree, containerID(2))
			assert.InDelta(t, int64(17*unit.Mi), int64(sample(t, group).WorkingSet), float64(4*unit.Mi))
			counters, err := group.Counters(new(Buffer))
			require.NoError(t, err)
			assert.Equal(t, 64*unit.Mi, counters.MemoryLimit)
		})
	}
}

func TestOnlyKubernetesContainersAreIdentified(t *testing.T) {
	id, pod := containerID(1), "kubepods-pod"+strings.ReplaceAll(podID, "-", "_")+".slice"
	for _, names := range [][2]string{
		{pod, "crio-conmon-" + id + ".scope"},
		{pod, "crio-conmon-" + id},
		{pod, id[1:]},
		{"system.slice", "docker-" + id + ".scope"},
		{"containerd.service", "system.slice:docker:" + id},
		{"crio-" + id + ".scope", "container"},
	} {
		_, ok := Identify(names[0], names[1])
		assert.False(t, ok, names)
	}
	const hash = "0123456789abcdef0123456789abcdef"
	static, ok := Identify("kubepods-burstable-pod"+hash+".slice", "cri-containerd-"+id+".scope")
	assert.True(t, ok)
	assert.Equal(t, hash, static.PodUID)
}

// Plain directories do here, since inotify treats them as it does cgroups.
func TestV1ControllersMayBeMountedTogetherAndDifferInPath(t *testing.T) {
	root := t.TempDir()
	_, path := node.Cgroupfs.Paths(podID, containerID(1))
	require.NoError(t, os.MkdirAll(filepath.Join(root, "memory", "elsewhere", path), 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(root, "cpu,cpuacct"), 0o755))
	require.NoError(t, os.Symlink("cpu,cpuacct", filepath.Join(root, "cpu")))
	require.NoError(t, os.Symlink("cpu,cpuacct", filepath.Join(root, "cpuacct")))
	tree := openTree(t, root)
	assert.Equal(t, V1, tree.Version())
	_, found := tree.Locate(containerID(1))
	assert.False(t, found, "it is not in every hierarchy yet")

	require.NoError(t, os.MkdirAll(filepath.Join(root, "cpu", path), 0o755))
	assert.Equal(t, []string{containerID(1)}, awaitAppeared(t, tree))
}

func TestMissedEventsAreMadeUpForByAScan(t *testing.T) {
	box := sandbox.New(t)
	makeContainer(t, box, node.Systemd, containerID(1))
	gone := makeContainer(t, box, node.Systemd, containerID(2))
	tree, err := OpenTree(box.Root)
	require.NoError(t, err)
	defer tree.watcher.close()
	makeContainer(t, box, node.Systemd, containerID(3))
	require.NoError(t, gone.Remove())

	tree.apply([]change{{kind: missed}})
	assert.Equal(t, []string{containerID(3)}, tree.Appeared())
	_, found := tree.Locate(containerID(2))
	assert.False(t, found)
}

func TestWithoutInotifyContainersAreFoundByScans(t *testing.T) {
	box := sandbox.New(t)
	tree, err := OpenTree(box.Root)
	require.NoError(t, err)
	require.NoError(t, tree.watcher.close())
	go tree.Run(t.Context())

	first := makeContainer(t, box, node.Systemd, containerID(1))
	assert.Equal(t, []string{containerID(1)}, awaitAppeared(t, tree))
	assert.ErrorIs(t, tree.WatchError(), os.ErrClosed)

	// A restart leaves as many cgroups as there were.
	require.NoError(t, first.Remove())
	makeContainer(t, box, node.Systemd, containerID(2))
	tree.Locate(containerID(2))
	assert.Equal(t, []string{containerID(2)}, awaitAppeared(t, tree))
}

func TestRemovedPodsLeaveNothingBehind(t *testing.T) {
	box := sandbox.New(t)
	tree := openTree(t, box.Root)
	makeContainer(t, box, node.Guaranteed, containerID(1))
	awaitAppeared(t, tree)
	pods, err := box.Make("kubepods")
	require.NoError(t, err)
	require.NoError(t, pods.Remove())

	assert.Eventually(t, func() bool {
		tree.mu.Lock()
		defer tree.mu.Unlock()
		return len(tree.memory.containers) == 0 && len(tree.watcher.watched) == len(tree.hierarchies)
	}, cluster.Patience, 10*time.Millisecond)
}

// Plain directories again, so that this runs under v1 too.
func TestOnlyAPodsOwnCgroupKillCounts(t *testing.T) {
	root := t.TempDir()
	pod, container := node.Systemd.Paths(podID, containerID(1))
	require.NoError(t, os.MkdirAll(filepath.Join(root, container), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(root, "cgroup.controllers"), nil, 0o644))
	tree := openTree(t, root)
	for _, file := range []string{container + "/cgroup.kill", "kubepods.slice/cgroup.kill", pod + "/memory.max", pod + "/cgroup.kill"} {
		require.NoError(t, os.WriteFile(filepath.Join(root, file), []byte("1"), 0o644))
	}
	assert.Empty(t, awaitAppeared(t, tree))
	assert.Equal(t, []string{podID}, tree.KilledPods())
}
