package cgroups

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/report"
)

// Place is where one container's cgroup is in each controller's hierarchy. Under v2 the three are one.
type Place struct {
	Identity
	unified              bool
	pressure             report.PressureSource
	memory, cpu, cpuacct string
}

// MemoryCgroupID returns the number by which the kernel knows the container's memory cgroup.
func (p Place) MemoryCgroupID() (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(p.memory, &stat)
	return stat.Ino, err
}

// Tree knows the container cgroups on a node. It learns of new ones through inotify, which costs
// nothing while nothing starts, where walking the tree each second would cost more than all sampling.
type Tree struct {
	version              Version
	pressure             report.PressureSource
	memory, cpu, cpuacct *hierarchy
	hierarchies          []*hierarchy // those above, each once
	changed              chan struct{}

	mu         sync.Mutex // guards the rest, and the hierarchies
	appeared   []string
	killedPods []string
	// watcher is nil once inotify has failed, and watchErr says why. The tree is then polled.
	watcher  *watcher
	watchErr error
	// sought is set when Locate has failed since the last scan.
	sought bool
	// warned is the last failure to list a directory, which is not logged again at each scan.
	warned string
}

// OpenTree finds the containers under root, which is laid out as /sys/fs/cgroup is.
func OpenTree(root string) (*Tree, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	t := &Tree{changed: make(chan struct{}, 1)}
	if err := t.findHierarchies(root); err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(t.memory.root); err != nil {
		return nil, fmt.Errorf("list cgroups: %w%s", err, selinuxHint(err))
	}
	t.pressure = findPressureSource(t.memory.root, t.version == V2)
	if t.watcher, err = newWatcher(); err != nil {
		t.stopWatching(err)
	}
	t.warn(t.scanAll())
	t.appeared = nil
	return t, nil
}

// PressureSource returns what Counters.MemoryPressure comes from.
func (t *Tree) PressureSource() report.PressureSource { return t.pressure }

// Locate returns where a container is, if it is in every hierarchy.
func (t *Tree) Locate(containerID string) (Place, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place, found := t.locate(containerID)
	t.sought = t.sought || !found
	return place, found
}

func (t *Tree) locate(id string) (Place, bool) {
	memory, cpu, cpuacct := t.memory.containers[id], t.cpu.containers[id], t.cpuacct.containers[id]
	place := Place{
		Identity: memory.Identity, unified: t.version == V2, pressure: t.pressure,
		memory: memory.path, cpu: cpu.path, cpuacct: cpuacct.path,
	}
	return place, memory.path != "" && cpu.path != "" && cpuacct.path != ""
}

// Changed receives when Appeared or KilledPods has something new.
func (t *Tree) Changed() <-chan struct{} { return t.changed }

// Appeared returns the containers whose cgroups were made since the last call, or since the tree was opened.
func (t *Tree) Appeared() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	ids := t.appeared
	t.appeared = nil
	return ids
}

// KilledPods returns the UIDs of the pods whose own cgroup.kill was written since the last call. Talos's OOM handler
// does that. A runtime that stops a container writes that of the container, which does not count.
func (t *Tree) KilledPods() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	uids := t.killedPods
	t.killedPods = nil
	return uids
}

func (t *Tree) apply(changes []change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range changes {
		var err error
		switch c.kind {
		case made:
			err = t.add(c.hierarchy, c.path)
		case removed:
			t.remove(c.hierarchy, c.path)
		case killed:
			uid, _ := podUID(filepath.Base(c.path))
			t.killedPods = append(t.killedPods, uid)
		case missed:
			err = t.scanAll()
		}
		t.warn(err)
	}
	if len(t.appeared)+len(t.killedPods) > 0 {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

func (t *Tree) warn(err error) {
	if err != nil && err.Error() != t.warned {
		t.warned = err.Error()
		slog.Warn("Some containers may go unseen", "error", err)
	}
}

func (t *Tree) scanAll() error {
	t.sought = false
	known := t.memory.containers
	pending := len(t.appeared)
	t.watcher.forgetAll()
	for _, h := range t.hierarchies {
		h.containers = map[string]directory{}
	}
	var err error
	for _, h := range t.hierarchies {
		err = errors.Join(err, t.add(h, h.root))
	}
	fresh := slices.DeleteFunc(t.appeared[pending:], func(id string) bool { return known[id].path != "" })
	t.appeared = t.appeared[:pending+len(fresh)]
	return err
}

// add takes in a directory and all below it. It does not look inside containers, which so count once.
func (t *Tree) add(h *hierarchy, path string) error {
	if identity, ok := identifyPath(path); ok {
		id := identity.ContainerID
		_, before := t.locate(id)
		h.containers[id] = directory{identity, path}
		if _, now := t.locate(id); now && !before {
			t.appeared = append(t.appeared, id)
		}
		return nil
	}
	// Watching comes before listing, so that no child falls between the two.
	watchErr := unlessGone(t.watcher.watch(h, path))
	entries, err := os.ReadDir(path)
	// Polling would see no more than inotify of a directory that cannot be listed either.
	if watchErr != nil && err == nil {
		t.stopWatching(watchErr)
	}
	err = unlessGone(err)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, t.add(h, filepath.Join(path, entry.Name())))
		}
	}
	return err
}

func (t *Tree) remove(h *hierarchy, path string) {
	identity, ok := identifyPath(path)
	if !ok {
		t.watcher.forget(path)
	} else if h.containers[identity.ContainerID].path == path {
		delete(h.containers, identity.ContainerID)
	}
}

func identifyPath(path string) (Identity, bool) {
	return Identify(filepath.Base(filepath.Dir(path)), filepath.Base(path))
}
