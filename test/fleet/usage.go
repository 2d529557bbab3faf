package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
)

// draws bounds the samples made up for one report; each stands for an equal share of its seconds.
const draws = 60

// started is long before any report, so that no sample counts as start-up.
var started = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

// Node is one agent. It is not safe for concurrent use.
type Node struct {
	Name string
	Pods []Pod

	run, sequence uint64
}

// Restart begins a new run of the agent.
func (n *Node) Restart() {
	n.run, n.sequence = rand.NewPCG(n.run, 3).Uint64(), 0
}

// Report is the node's next report, for a span of whole seconds. One that is
// longer than a minute is a merged report, and must lie within a clock hour.
// Its usage depends only on the seed and the span.
func (n *Node) Report(start, end time.Time) *report.Report {
	n.sequence++
	r := &report.Report{
		Run:             n.run,
		Sequence:        n.sequence,
		StartUnixMillis: start.UnixMilli(),
		EndUnixMillis:   end.UnixMilli(),
		Node: &report.Node{
			AgentVersion:  "fleet",
			CgroupVersion: "v2",
			OomSource:     report.Source_SOURCE_FENTRY,
			WindowMillis:  uint32(min(end.Sub(start), time.Minute).Milliseconds()),
		},
	}
	for _, pod := range n.Pods {
		usage := &report.PodUsage{Pod: pod.wire()}
		for i := range pod.Workload.Containers {
			usage.Containers = append(usage.Containers, pod.Usage(i, start, end))
		}
		r.Pods = append(r.Pods, usage)
	}
	return r
}

// Usage is what the pod's i-th container used over a span.
func (p Pod) Usage(i int, start, end time.Time) *report.Usage {
	c := &p.Workload.Containers[i]
	random := rand.New(rand.NewPCG(p.seed+uint64(i), uint64(start.Unix())))
	noise := func(sigma float64) float64 { return math.Exp(sigma*random.NormFloat64() - sigma*sigma/2) }
	swing := c.Daily * math.Cos(2*math.Pi*(float64(start.Unix()%86400)/3600-c.PeakHour)/24)
	// Memory drifts by the hour, in all replicas alike.
	drift := rand.New(rand.NewPCG(uint64(c.Usage.Memory), uint64(start.Unix()/3600))).NormFloat64()
	workingSet := float64(c.Usage.Memory) * (1 + swing/5) * (1 + drift*c.Noise/20)

	seconds := max(1, int(end.Sub(start)/time.Second))
	windows := min((seconds+59)/60, draws/4)
	u := &report.Usage{Container: p.container(i), SampledMillis: uint64(seconds) * 1000}
	var cpu, memory, means histogram.Histogram
	for window := range windows {
		level := float64(c.Usage.CPU) * (1 + swing) * noise(c.Noise/2)
		length := share(seconds, windows, window)
		samples := min(length, draws/windows)
		var micros uint64
		for sample := range samples {
			count := uint64(share(length, samples, sample))
			millicores := capped(level*noise(c.Noise), int64(c.Limits.CPU))
			bytes := capped(workingSet*(1+0.02*random.Float64()), int64(c.Limits.Memory)) &^ 4095
			cpu.Add(millicores, count)
			memory.Add(bytes, count)
			micros += count*uint64(millicores)*1000 + random.Uint64N(1000)
			u.CpuPeakMillicores = max(u.CpuPeakMillicores, millicores)
			u.WorkingSetPeakBytes = max(u.WorkingSetPeakBytes, bytes)
			if millicores == int64(c.Limits.CPU) && millicores > 0 {
				u.ThrottledPeriods += 10 * count
			}
		}
		u.CpuMicros += micros
		means.Add(int64(micros)/int64(length*1000), uint64(length)*1000)
	}
	u.CpuHistogram, u.MemoryHistogram = cpu.Encode(nil), memory.Encode(nil)
	if windows > 1 {
		u.CpuMeansHistogram = means.Encode(nil)
	}
	if c.Limits.CPU > 0 {
		u.Periods = 10 * uint64(seconds)
	}
	u.UnreclaimablePeakBytes = u.WorkingSetPeakBytes / 8 * 7 &^ 4095
	u.CpuPressureMicros = random.Uint64N(u.CpuMicros/50 + 1)
	return u
}

// share is the i-th of n nearly equal parts of total.
func share(total, n, i int) int { return total*(i+1)/n - total*i/n }

func capped(value float64, limit int64) int64 {
	if limit > 0 {
		return min(int64(value), limit)
	}
	return int64(value)
}

func (p Pod) container(i int) *report.Container {
	c := &p.Workload.Containers[i]
	return &report.Container{
		Name:                 c.Name,
		Runtimes:             []report.Runtime{c.Runtime},
		StartedUnixSeconds:   p.started.Unix(),
		CpuRequestMillicores: int64(c.Requests.CPU),
		CpuLimitMillicores:   int64(c.Limits.CPU),
		MemoryRequestBytes:   int64(c.Requests.Memory),
		MemoryLimitBytes:     int64(c.Limits.Memory),
	}
}

// Kill is news that the pod's i-th container was killed at its limit. Each
// time names another run of the container, and so another kill.
func (p Pod) Kill(i int, at time.Time) *report.Urgent {
	c := &p.Workload.Containers[i]
	id := sha256.Sum256(fmt.Append(nil, p.seed, i, at.UnixNano()))
	return &report.Urgent{
		UnixNanos: at.UnixNano(),
		Pod:       p.withUID(),
		Container: p.container(i),
		News: &report.Urgent_Kill{Kill: &report.Kill{
			ContainerId:  hex.EncodeToString(id[:]),
			Ordinal:      1,
			UnixNanos:    at.UnixNano(),
			Cause:        report.Cause_CAUSE_LIMIT,
			Source:       report.Source_SOURCE_FENTRY,
			LimitBytes:   int64(c.Limits.Memory),
			RequestBytes: int64(c.Requests.Memory),
			UsageBytes:   int64(c.Limits.Memory),
			Process:      c.Name,
		}},
	}
}
