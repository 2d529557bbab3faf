package cgroups

import (
	"io/fs"
	"path/filepath"

	"github.com/containerd/cgroups/v3/cgroup1"
	v1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"

	"github.com/snug-dev/snug/pkg/unit"
)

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

func statMemoryV1(dir string) (*v1.MemoryStat, error) {
	ignored := []string{"kmem", "kmem.tcp"}
	if !exists(filepath.Join(dir, "memory.memsw.failcnt")) {
		ignored = append(ignored, "memsw")
	}
	var metrics v1.Metrics
	// The library puts a controller's name after the root; ".." takes it off again.
	err := cgroup1.NewMemory("/", cgroup1.IgnoreModules(ignored...)).Stat(".."+dir, &metrics)
	return metrics.GetMemory(), err
}
