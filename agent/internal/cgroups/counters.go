package cgroups

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/containerd/cgroups/v3/cgroup1"
	v1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"

	"github.com/snug-dev/snug/pkg/unit"
)

// Counters are the figures that change slowly or only add up, so that reading them once a window is enough.
type Counters struct {
	// MemoryLimit is zero when there is none.
	MemoryLimit      unit.Bytes
	Periods          uint64
	ThrottledPeriods uint64
	// Pressure is the time in which some task waited. Only v2 has it.
	CPUPressure, MemoryPressure time.Duration
}

// Limit turns the kernel's ways of saying "no limit", all of them huge, into zero.
func Limit(bytes uint64) unit.Bytes {
	if bytes >= 1<<60 {
		return 0
	}
	return unit.Bytes(bytes)
}

// Counters reads the group's counters by path.
func (g *Group) Counters(buffer *Buffer) (Counters, error) {
	read := g.place.countersV1
	if g.place.unified {
		read = g.place.countersV2
	} else {
		g.kills.close() // Kills opens it again, in crun's child if that has appeared since
	}
	counters, err := read()
	if err != nil {
		return Counters{}, fmt.Errorf("read counters: %w", err)
	}
	// The library answers with zeros for a cgroup that has been removed. An open descriptor does not.
	if _, err := g.usage.read(buffer); err != nil {
		return Counters{}, err
	}
	return counters, nil
}

func (p Place) countersV1() (Counters, error) {
	memory, err := statMemoryV1(leaf(p.memory))
	if err != nil {
		return Counters{}, err
	}
	metrics := v1.Metrics{CPU: &v1.CPUStat{Throttling: &v1.Throttle{}}}
	// The library puts a controller's name after the root; ".." takes it off again.
	if err := cgroup1.NewCpu("/").Stat(".."+leaf(p.cpu), &metrics); err != nil {
		return Counters{}, err
	}
	return Counters{
		MemoryLimit:      Limit(memory.GetUsage().GetLimit()),
		Periods:          metrics.GetCPU().GetThrottling().GetPeriods(),
		ThrottledPeriods: metrics.GetCPU().GetThrottling().GetThrottledPeriods(),
	}, nil
}

func statMemoryV1(dir string) (*v1.MemoryStat, error) {
	ignored := []string{"kmem", "kmem.tcp"}
	if !exists(filepath.Join(dir, "memory.memsw.failcnt")) {
		ignored = append(ignored, "memsw")
	}
	var metrics v1.Metrics
	err := cgroup1.NewMemory("/", cgroup1.IgnoreModules(ignored...)).Stat(".."+dir, &metrics)
	return metrics.GetMemory(), err
}

func (p Place) countersV2() (Counters, error) {
	group, err := cgroup2.Load("/", cgroup2.WithMountpoint(leaf(p.memory)))
	if err != nil {
		return Counters{}, err
	}
	metrics, err := group.StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory)
	if err != nil {
		return Counters{}, err
	}
	cpu, memory := metrics.GetCPU(), metrics.GetMemory()
	return Counters{
		MemoryLimit:      Limit(memory.GetUsageLimit()),
		Periods:          cpu.GetNrPeriods(),
		ThrottledPeriods: cpu.GetNrThrottled(),
		CPUPressure:      time.Duration(cpu.GetPSI().GetSome().GetTotal()) * time.Microsecond,
		MemoryPressure:   time.Duration(memory.GetPSI().GetSome().GetTotal()) * time.Microsecond,
	}, nil
}

// LimitHits is how often a container and its pod have met their memory limits. The counts last as long
// as the cgroups do, and under v1 reclaiming page cache adds to them, so only their growth says anything.
type LimitHits struct{ Container, Pod uint64 }

// LimitHits reads the counts. One that cannot be read is zero.
func (p Place) LimitHits() LimitHits {
	own, _ := p.readLimitCounters(p.memory)
	pod, _ := p.readPodLimitCounters()
	return LimitHits{Container: own.hits, Pod: pod.hits}
}

// HitLimit judges whether a kill in the container was at its own or its pod's limit, and not for
// the node's sake. The container's cgroup may be gone; limit is the one that it had, or zero.
func (p Place) HitLimit(before LimitHits, limit unit.Bytes) bool {
	own, ownErr := p.readLimitCounters(p.memory)
	pod, podErr := p.readPodLimitCounters()
	if own.hits > before.Container || pod.hits > before.Pod {
		return true
	}
	// A v1 pod does not count its containers' hits, but its peak shows whether one was possible.
	return ownErr != nil && limit > 0 && (podErr != nil || pod.peak >= limit/10*9)
}

type limitCounters struct {
	hits uint64
	peak unit.Bytes // v1 only
}

func (p Place) readPodLimitCounters() (limitCounters, error) {
	if !p.InPod {
		return limitCounters{}, fs.ErrNotExist
	}
	return p.readLimitCounters(filepath.Dir(p.memory))
}

func (p Place) readLimitCounters(dir string) (limitCounters, error) {
	if !p.unified {
		// Where swap is accounted, that limit is tried first and takes the hits.
		memory, err := statMemoryV1(leaf(dir))
		hits := memory.GetUsage().GetFailcnt() + memory.GetSwap().GetFailcnt()
		return limitCounters{hits: hits, peak: unit.Bytes(memory.GetUsage().GetMax())}, err
	}
	group, err := cgroup2.Load("/", cgroup2.WithMountpoint(dir))
	if err != nil {
		return limitCounters{}, err
	}
	metrics, err := group.StatFiltered(cgroup2.StatMemoryEvents)
	if err == nil && metrics.GetMemoryEvents() == nil {
		err = fs.ErrNotExist
	}
	return limitCounters{hits: metrics.GetMemoryEvents().GetOom()}, err
}
