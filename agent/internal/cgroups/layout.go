package cgroups

import (
	"fmt"
	"path/filepath"
	"slices"
)

// Version is how a node has mounted its cgroups.
type Version string

// In a hybrid layout the controllers are v1, beside an empty v2 hierarchy.
const (
	V1     Version = "v1"
	Hybrid Version = "hybrid"
	V2     Version = "v2"
)

// hierarchy is one mount.
type hierarchy struct {
	root       string
	containers map[string]directory // by ID
}

type directory struct {
	Identity
	path string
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
