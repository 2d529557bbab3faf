package ingest

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// What one node may send to each log. The burst holds all that an agent can have kept through an outage.
	messagesPerSecond = 20
	messageBurst      = 5000
	forgetNodeAfter   = 24 * time.Hour
)

// nodes is what is known of each agent. None of it is stored: every agent reports again within a window.
type nodes struct {
	mu    sync.Mutex
	known map[string]*node
}

type node struct {
	heard         time.Time
	usage, urgent allowance
	status        api.Node
}

// allowance is one node's rate in one log, by the log's clock. Only that log's reader uses it.
type allowance struct {
	limiter *rate.Limiter
	paid    store.Position
}

func newAllowance() allowance {
	return allowance{limiter: rate.NewLimiter(messagesPerSecond, messageBurst)}
}

// allows charges a message once, however often it is tried.
func (a *allowance) allows(at store.Position) bool {
	if at != a.paid && !a.limiter.AllowN(time.Unix(0, at.UnixNanos), 1) {
		return false
	}
	a.paid = at
	return true
}

// hear returns the node that sent a message.
func (n *nodes) hear(name string, at time.Time) *node {
	n.mu.Lock()
	defer n.mu.Unlock()
	known := n.known[name]
	if known == nil {
		known = &node{usage: newAllowance(), urgent: newAllowance()}
		n.known[name] = known
	}
	known.heard = at
	return known
}

func (n *nodes) reported(name string, at time.Time, r *report.Report) {
	agent := r.GetNode()
	status := api.Node{
		Name: name, LastReport: at, WindowSeconds: windowOf(r).Seconds(),
		AgentVersion: agent.GetAgentVersion(), CgroupVersion: agent.GetCgroupVersion(),
		OOMSource: strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(agent.GetOomSource().String(), "SOURCE_")), "_", "-"),
		Backlog:   int(agent.GetBacklog()), DroppedWindows: agent.GetDroppedWindows(),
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
	sender := n.hear(name, at)
	n.mu.Lock()
	defer n.mu.Unlock()
	sender.status = status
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
	maps.DeleteFunc(n.known, func(_ string, known *node) bool { return now.Sub(known.heard) > forgetNodeAfter })
}

// Nodes returns what each agent last reported, by name.
func (in *Ingest) Nodes() []api.Node {
	in.nodes.mu.Lock()
	defer in.nodes.mu.Unlock()
	all := make([]api.Node, 0, len(in.nodes.known))
	for _, known := range in.nodes.known {
		if known.status.Name != "" {
			all = append(all, known.status)
		}
	}
	slices.SortFunc(all, func(a, b api.Node) int { return strings.Compare(a.Name, b.Name) })
	return all
}
