package oom

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/agent/internal/cgroups"
	"github.com/snug-dev/snug/bpf"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// interpret finds the container among the victim's cgroups, and which limit was hit.
// It needs nothing but the event, because the cgroup may be gone by now.
func interpret(event *bpf.OOMEvent) (Kill, bool) {
	levels := event.Levels[:min(int(event.Depth), len(event.Levels))]
	name := func(i int) string { return unix.ByteSliceToString(levels[i].Name[:]) }

	for container := range len(levels) - 1 {
		identity, ok := cgroups.Identify(name(container+1), name(container))
		if !ok {
			continue
		}
		// The limits that Kubernetes sets for this container are on levels[first:last+1].
		first, last := container, container
		if container > 0 && cgroups.IsRuntimeChild(name(container-1)) {
			first--
		}
		if identity.InPod {
			last++
		}
		kill := Kill{
			ContainerID: identity.ContainerID,
			PodUID:      identity.PodUID,
			Ordinal:     ordinal(levels[:container+1]),
			Cause:       report.Cause_CAUSE_NODE,
			Limit:       tightestLimit(levels[first : last+1]),
			Usage:       unit.Bytes(pagesToBytes(levels[container].UsagePages)),
			// The kernel cuts a name at 15 bytes, even inside a character.
			Process: strings.ToValidUTF8(unix.ByteSliceToString(event.Process[:]), "?"),
		}
		short := slices.IndexFunc(levels[:last+1], func(level bpf.OOMLevel) bool { return ranShort(event, &level) })
		if short >= 0 {
			kill.Cause, kill.Inner = report.Cause_CAUSE_LIMIT, short < first
		}
		// The tracepoint also fires for a task that was exiting anyway, which the kernel does not count.
		return kill, kill.Ordinal > 0
	}
	return Kill{}, false
}

// ordinal is the container's kill counter. Under v1 only the victim's own cgroup counts.
func ordinal(levels []bpf.OOMLevel) uint32 {
	var kills uint64
	for _, level := range levels {
		kills = max(kills, level.Kills)
	}
	// A container that is killed as one dies once, though the kernel counts each process.
	if slices.ContainsFunc(levels, func(level bpf.OOMLevel) bool { return level.KillsGroup != 0 }) {
		kills = min(kills, 1)
	}
	return uint32(kills)
}

func ranShort(event *bpf.OOMEvent, level *bpf.OOMLevel) bool {
	if event.SawShortage != 0 {
		return level.RanShort != 0
	}
	// The counter may be from an earlier kill, so the cgroup must be full as well.
	return level.Shortages > 0 && level.UsagePages >= level.LimitPages/10*9
}

func tightestLimit(levels []bpf.OOMLevel) unit.Bytes {
	pages := levels[0].LimitPages
	for _, level := range levels {
		pages = min(pages, level.LimitPages)
	}
	return cgroups.Limit(pagesToBytes(pages))
}

func pagesToBytes(pages uint64) uint64 { return pages * uint64(os.Getpagesize()) }
