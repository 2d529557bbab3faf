package cgroups

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Version is how a node has mounted its cgroups.
type Version string

// In a hybrid layout the controllers are v1, beside an empty v2 hierarchy.
const (
	V1     Version = "v1"
	Hybrid Version = "hybrid"
	V2     Version = "v2"
)

// Place is where one container's cgroup is in each controller's hierarchy. Under v2 the three are one.
type Place struct {
	Identity
	unified              bool
	memory, cpu, cpuacct string
}

// Tree knows the container cgroups on a node. It learns of new ones through inotify, which costs
// nothing while nothing starts, where walking the tree each second would cost more than all sampling.
type Tree struct {
	version              Version
	memory, cpu, cpuacct *hierarchy
	hierarchies          []*hierarchy // those above, each once
	watcher              *watcher
	changed              chan struct{}

	mu       sync.Mutex // guards appeared and the hierarchies
	appeared []string
}

// hierarchy is one mount.
type hierarchy struct {
	root       string
	containers map[string]directory // by ID
}

type directory struct {
	Identity
	path string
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
	if t.watcher, err = newWatcher(); err != nil {
		// By default root has 128 instances, and containerd takes one for each container.
		slog.Warn("Scanning for new containers instead, so the shortest-lived go unseen", "error", err)
	}
	if err := t.scanAll(); err != nil {
		return nil, errors.Join(err, t.watcher.close())
	}
	t.appeared = nil
	return t, nil
}

func (t *Tree) findHierarchies(root string) error {
	var err error
	if exists(filepath.Join(root, "cgroup.controllers")) {
		t.version = V2
		t.memory, err = t.mount(root)
		t.cpu, t.cpuacct = t.memory, t.memory
		return err
	}
	t.version = V1
	if exists(filepath.Join(root, "unified", "cgroup.controllers")) {
		t.version = Hybrid
	}
	for _, controller := range []struct {
		name      string
		hierarchy **hierarchy
	}{{"memory", &t.memory}, {"cpu", &t.cpu}, {"cpuacct", &t.cpuacct}} {
		if *controller.hierarchy, err = t.mount(filepath.Join(root, controller.name)); err != nil {
			return fmt.Errorf("%s holds neither cgroup v2 nor the v1 %s controller: %w", root, controller.name, err)
		}
	}
	return nil
}

// mount resolves links, because cpu and cpuacct usually point to one hierarchy.
func (t *Tree) mount(path string) (*hierarchy, error) {
	root, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(t.hierarchies, func(h *hierarchy) bool { return h.root == root }); i >= 0 {
		return t.hierarchies[i], nil
	}
	h := &hierarchy{root: root}
	t.hierarchies = append(t.hierarchies, h)
	return h, nil
}

// Version returns the node's layout.
func (t *Tree) Version() Version { return t.version }

// Locate returns where a container is, if it is in every hierarchy.
func (t *Tree) Locate(containerID string) (Place, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.locate(containerID)
}

func (t *Tree) locate(id string) (Place, bool) {
	memory, cpu, cpuacct := t.memory.containers[id], t.cpu.containers[id], t.cpuacct.containers[id]
	place := Place{Identity: memory.Identity, unified: t.version == V2, memory: memory.path, cpu: cpu.path, cpuacct: cpuacct.path}
	return place, memory.path != "" && cpu.path != "" && cpuacct.path != ""
}

// Changed receives when Appeared has something new.
func (t *Tree) Changed() <-chan struct{} { return t.changed }

// Appeared returns the containers whose cgroups were made since the last call, or since the tree was opened.
func (t *Tree) Appeared() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	ids := t.appeared
	t.appeared = nil
	return ids
}

// Run keeps the tree up to date until ctx ends, then releases it.
func (t *Tree) Run(ctx context.Context) error {
	if t.watcher == nil {
		t.poll(ctx)
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = t.watcher.close() })()
	for {
		changes, err := t.watcher.next()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		t.apply(changes)
	}
}

func (t *Tree) poll(ctx context.Context) {
	for tick := time.NewTicker(2 * time.Second); ; {
		select {
		case <-tick.C:
			t.apply([]change{{kind: missed}})
		case <-ctx.Done():
			return
		}
	}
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
		case missed:
			err = t.scanAll()
		}
		if err != nil {
			slog.Warn("Some containers may go unseen", "error", err)
		}
	}
	if len(t.appeared) > 0 {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

func (t *Tree) scanAll() error {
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
	if err := t.watcher.watch(h, path); err != nil {
		return unlessGone(err)
	}
	entries, err := os.ReadDir(path)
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

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
