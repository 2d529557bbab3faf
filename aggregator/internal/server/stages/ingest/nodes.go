package ingest

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const forgetNodeAfter = 24 * time.Hour

// nodes is what is known of each agent. None of it is stored: every agent reports again within a window.
type nodes struct {
	mu    sync.Mutex
	known map[string]api.Node
}

func (n *nodes) reported(name string, at time.Time, r *report.Report) {
	agent := r.GetNode()
	status := api.Node{
		Name: name, LastReport: at, WindowSeconds: windowOf(r).Seconds(),
		AgentVersion: agent.GetAgentVersion(), CgroupVersion: agent.GetCgroupVersion(),
		OOMSource: strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(agent.GetOomSource().String(), "SOURCE_")), "_", "-"),
		Backlog:   int(agent.GetBacklog()), DroppedWindows: agent.GetDroppedWindows(), Machine: api.MachineOf(agent),
	}
	if _, end := span(r); agent.GetBacklog() == 0 && at.Sub(end) > maxAhead {
		status.ClockBehindSeconds = at.Sub(end).Round(time.Minute).Seconds()
	}
	var cpuMicros uint64
	for _, pod := range r.GetPods() {
		for i, u := range pod.GetContainers() {
			cpuMicros += u.GetCpuMicros()
			if slices.ContainsFunc(pod.GetContainers()[i+1:], func(later *report.Usage) bool {
				return later.GetContainer().GetName() == u.GetContainer().GetName()
			}) {
				continue
			}
			status.Containers++
			status.Used.Memory += unit.Bytes(u.GetWorkingSetPeakBytes())
			if u.GetUnmeasurable() {
				status.Unmeasurable++
			}
		}
	}
	status.Used.CPU = unit.Millicores(cpuMicros / uint64(max(r.GetEndUnixMillis()-r.GetStartUnixMillis(), 1)))

	n.mu.Lock()
	defer n.mu.Unlock()
	n.known[name] = status
}

// windowOf is how often the report's agent sends one.
func windowOf(r *report.Report) time.Duration {
	if millis := r.GetNode().GetWindowMillis(); millis > 0 {
		return time.Duration(millis) * time.Millisecond
	}
	return time.Minute
}

func (n *nodes) expire(now time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.known, func(_ string, node api.Node) bool { return now.Sub(node.LastReport) > forgetNodeAfter })
}

// Nodes returns what each agent last reported, by name.
func (in *Ingest) Nodes() []api.Node {
	in.nodes.mu.Lock()
	defer in.nodes.mu.Unlock()
	all := slices.AppendSeq(make([]api.Node, 0, len(in.nodes.known)), maps.Values(in.nodes.known))
	slices.SortFunc(all, func(a, b api.Node) int { return strings.Compare(a.Name, b.Name) })
	return all
}
