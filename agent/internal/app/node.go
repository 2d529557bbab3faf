package app

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/google/cadvisor/lib/machine"
	"github.com/google/cadvisor/lib/utils/sysfs"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/agent/internal/cgroups"
	"github.com/snug-dev/snug/agent/internal/collect"
	"github.com/snug-dev/snug/agent/internal/oom"
	"github.com/snug-dev/snug/agent/internal/runtimes"
	"github.com/snug-dev/snug/pkg/report"
)

var errTurnedOff = errors.New("turned off by --ebpf=false")

// addMachineFacts reads them once, and as the kubelet does for the node's capacity.
func addMachineFacts(info *report.Node) {
	_, cores, coresErr := machine.GetTopology(sysfs.NewRealSysFs())
	memory, memoryErr := machine.GetMachineMemoryCapacity()
	swap, swapErr := machine.GetMachineSwapCapacity()
	if err := errors.Join(coresErr, memoryErr, swapErr); err != nil {
		slog.Warn("Cannot read all of the node's size", "error", err)
	}
	info.KernelVersion, info.Cores, info.MemoryBytes, info.SwapBytes = machine.KernelVersion(), uint32(cores), int64(memory), int64(swap)
}

// attachProbe returns a nil probe if there is no eBPF.
func attachProbe(enabled bool) (probe *oom.Probe, unavailable []*report.Unavailable) {
	if !enabled {
		for _, source := range oom.Sources {
			unavailable = append(unavailable, newUnavailable(collect.Label(source), errTurnedOff))
		}
		return nil, unavailable
	}
	// Decoding the kernel's types leaves megabytes of garbage.
	defer debug.FreeOSMemory()
	probe, refusals := oom.Attach()
	for _, source := range oom.Sources {
		if err := refusals[source]; err != nil {
			slog.Info("Skipped a source of OOM kills", "source", collect.Label(source), "error", err)
			unavailable = append(unavailable, newUnavailable(collect.Label(source), err))
		}
	}
	if probe == nil {
		slog.Warn("No eBPF: OOM kills come from cgroup counters and pod status, a second or more later")
	}
	return probe, unavailable
}

// attachRuntimes has nothing to fall back on: outside the host's PID namespace, /proc and the cgroups name no other
// container's processes.
func attachRuntimes(enabled bool) (*runtimes.Probe, error) {
	if !enabled {
		return nil, errTurnedOff
	}
	defer debug.FreeOSMemory()
	probe, err := runtimes.Attach()
	if err != nil {
		return nil, oom.Explain(err)
	}
	return probe, nil
}

// describe adds what can change while the agent runs to a copy of info.
func describe(info *report.Node, tree *cgroups.Tree) *report.Node {
	info = proto.CloneOf(info)
	if err := tree.WatchError(); err != nil {
		info.Unavailable = append(info.Unavailable, newUnavailable("inotify", err))
	}
	return info
}

// newUnavailable keeps the reason short, since it is in every report.
func newUnavailable(feature string, reason error) *report.Unavailable {
	return &report.Unavailable{Feature: feature, Reason: strings.ToValidUTF8(fmt.Sprintf("%.300s", reason), "?")}
}
