package cgroups

import (
	"bytes"
	"cmp"
	"os"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// waitPerRefaultedMi turns refaults into the time that PSI would have shown. See "Memory pressure" in docs/agent.md.
const waitPerRefaultedMi = 25 * time.Millisecond

// Counters are the figures that change slowly or only add up, so that reading them once a window is enough.
type Counters struct {
	// MemoryLimit is zero when there is none.
	MemoryLimit      unit.Bytes
	Periods          uint64
	ThrottledPeriods uint64
	// Pressure is the time in which some task waited. Without PSI, that for CPU is zero and that for memory an estimate.
	CPUPressure, MemoryPressure time.Duration
}

// Limit turns the kernel's ways of saying "no limit", all of them huge, into zero.
func Limit(bytes uint64) unit.Bytes {
	if bytes >= 1<<60 {
		return 0
	}
	return unit.Bytes(bytes)
}

// Counters reads the group's counters, and brings its breakdown of memory up to date.
func (g *Group) Counters(buffer *Buffer) (Counters, error) {
	memoryDir := leaf(g.place.memory)
	cpuDir := memoryDir
	if !g.place.unified {
		cpuDir = leaf(g.place.cpu)
		if memoryDir != g.place.memory {
			g.kills.close() // Kills opens it again, in crun's child, which may have appeared since
		}
	}
	var counters Counters
	var errs [5]error
	counters.MemoryLimit, errs[0] = g.readLimit(memoryDir, buffer)
	counters.Periods, counters.ThrottledPeriods, errs[1] = readThrottling(cpuDir, buffer)
	if g.place.pressure == report.PressureSource_PRESSURE_SOURCE_PSI {
		counters.CPUPressure, errs[2] = readPressure(cpuDir, "cpu.pressure", buffer)
		counters.MemoryPressure, errs[3] = readPressure(memoryDir, "memory.pressure", buffer)
	}
	// Some of those files are optional, so it takes an open descriptor to show that the cgroup is still there.
	usage, err := g.usage.readNumber(buffer)
	if err == nil {
		errs[4] = g.readBreakdown(usage, buffer)
	}
	if g.place.pressure == report.PressureSource_PRESSURE_SOURCE_REFAULTS {
		counters.MemoryPressure = refaultWait(g.breakdown.refaults)
	}
	return counters, cmp.Or(err, cmp.Or(errs[:]...))
}

func refaultWait(pages int64) time.Duration {
	return time.Duration(pages) * (waitPerRefaultedMi * time.Duration(os.Getpagesize()) / time.Duration(unit.Mi))
}

func (g *Group) readLimit(dir string, buffer *Buffer) (unit.Bytes, error) {
	name := "memory.limit_in_bytes"
	if g.place.unified {
		name = "memory.max"
	}
	text, err := readFile(dir, name, buffer)
	// v1 says "no limit" by a number near the largest there is.
	if err != nil || string(text) == "max\n" || len(text) > len("999999999999999999\n") {
		return 0, err
	}
	limit, err := parseNumber(text)
	return unit.Bytes(limit), err
}

// readThrottling gives zeros where the kernel or the cgroup has no CPU limits, and so no such counters.
func readThrottling(dir string, buffer *Buffer) (periods, throttled uint64, err error) {
	text, err := readFile(dir, "cpu.stat", buffer)
	if err != nil || !bytes.Contains(text, []byte("nr_periods ")) {
		return 0, 0, unlessGone(err)
	}
	all, allErr := parseField(text, "nr_periods ")
	some, someErr := parseField(text, "nr_throttled ")
	return uint64(all), uint64(some), cmp.Or(allErr, someErr)
}

// readPressure gives zero for a cgroup that has turned PSI off, which hides the file.
func readPressure(dir, name string, buffer *Buffer) (time.Duration, error) {
	text, err := readFile(dir, name, buffer)
	if err != nil {
		return 0, unlessGone(err)
	}
	// The first line is that of "some".
	_, total, _ := bytes.Cut(text, []byte("total="))
	micros, err := parseNumber(total)
	return time.Duration(micros) * time.Microsecond, err
}

// findPressureSource looks at the root of the memory controller's hierarchy.
func findPressureSource(root string, unified bool) report.PressureSource {
	var buffer Buffer
	// With psi=0 the file is missing, or on older kernels cannot be read.
	if _, err := readFile(root, "memory.pressure", &buffer); err == nil {
		return report.PressureSource_PRESSURE_SOURCE_PSI
	}
	if stat, _ := readFile(root, "memory.stat", &buffer); unified || bytes.Contains(stat, []byte("workingset_refault")) {
		return report.PressureSource_PRESSURE_SOURCE_REFAULTS
	}
	return report.PressureSource_PRESSURE_SOURCE_NONE
}
