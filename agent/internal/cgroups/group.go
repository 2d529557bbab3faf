package cgroups

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/snug-dev/snug/pkg/unit"
)

// Sample is a container's state at one moment.
type Sample struct {
	// CPU is all the time used since the container started.
	CPU time.Duration
	// WorkingSet is the kubelet's measure, all memory but inactive page cache, plus what is swapped out.
	WorkingSet unit.Bytes
	// Unreclaimable is the part of the working set that the kernel cannot drop: it can at most swap it out.
	Unreclaimable unit.Bytes
}

// Group is an open container cgroup. Its descriptors stay open, because finding and opening a
// file costs several times as much as reading it.
type Group struct {
	place                   Place
	cpu, usage, stat, kills descriptor
	// swap is open only under v2, where memory.stat does not have it.
	swap      descriptor
	breakdown breakdown
}

// Open opens the files that Sample reads.
func (p Place) Open() (*Group, error) {
	cpu, usage := "cpuacct.usage", "memory.usage_in_bytes"
	if p.unified {
		cpu, usage = "cpu.stat", "memory.current"
	}
	g := &Group{place: p, kills: closed, swap: closed}
	var errs [4]error
	g.cpu, errs[0] = open(p.cpuacct, cpu)
	g.usage, errs[1] = open(p.memory, usage)
	g.stat, errs[2] = open(p.memory, "memory.stat")
	if p.unified {
		g.swap, errs[3] = open(p.memory, "memory.swap.current")
		errs[3] = unlessGone(errs[3]) // the kernel does not account for swap
	}
	if err := errors.Join(errs[:]...); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Close releases the descriptors.
func (g *Group) Close() {
	for _, d := range []*descriptor{&g.cpu, &g.usage, &g.stat, &g.kills, &g.swap} {
		d.close()
	}
}

// Sample reads the group without allocating. Once the cgroup is removed, it fails.
func (g *Group) Sample(buffer *Buffer, limit unit.Bytes) (Sample, error) {
	cpu, err := g.readCPU(buffer)
	if err != nil {
		return Sample{}, err
	}
	usage, err := g.usage.readNumber(buffer)
	if err == nil && !g.breakdown.reuse(usage, int64(limit)) {
		err = g.readBreakdown(usage, buffer)
	}
	if err != nil {
		return Sample{}, err
	}
	workingSet, unreclaimable := g.breakdown.split(usage)
	return Sample{CPU: cpu, WorkingSet: workingSet, Unreclaimable: unreclaimable}, nil
}

func (g *Group) readBreakdown(usage int64, buffer *Buffer) error {
	text, err := g.stat.read(buffer)
	if err != nil {
		return err
	}
	stat, err := parseMemoryStat(text, g.place.unified)
	if err == nil && g.swap != closed {
		var swap int64
		swap, err = g.swap.readNumber(buffer)
		stat.swapped = max(swap-stat.swapCached, 0)
	}
	if err == nil {
		g.breakdown.update(stat, usage)
	}
	return err
}

func (g *Group) readCPU(buffer *Buffer) (time.Duration, error) {
	text, err := g.cpu.read(buffer)
	if err != nil {
		return 0, err
	}
	if g.place.unified {
		micros, err := parseField(text, "usage_usec ")
		return time.Duration(micros) * time.Microsecond, err
	}
	nanos, err := parseNumber(text)
	return time.Duration(nanos), err
}

// Kills returns how many OOM kills the container has had. Where the kernel kills all its processes
// as one, it counts each of them, and Kills counts one.
func (g *Group) Kills(buffer *Buffer) (int64, error) {
	if g.kills == closed {
		// The v2 counter includes child cgroups, and the v1 counter does not.
		dir, file := g.place.memory, "memory.events"
		if !g.place.unified {
			dir, file = leaf(dir), "memory.oom_control"
		}
		var err error
		if g.kills, err = open(dir, file); err != nil {
			return 0, err
		}
	}
	text, err := g.kills.read(buffer)
	if err != nil {
		return 0, err
	}
	kills, err := parseField(text, "oom_kill ")
	if kills <= 1 || !g.place.unified {
		return kills, err
	}
	for _, dir := range []string{leaf(g.place.memory), g.place.memory} {
		asOne, err := os.ReadFile(filepath.Join(dir, "memory.oom.group"))
		if err != nil {
			return 0, err
		}
		if string(asOne) == "1\n" {
			return 1, nil
		}
	}
	return kills, nil
}

// leaf returns the cgroup that holds a container's processes and limits.
func leaf(dir string) string {
	if child := filepath.Join(dir, crunChild); exists(child) {
		return child
	}
	return dir
}
