package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
)

const (
	nodeReporting = "reporting"
	nodeStarting  = "starting"
	nodeSilent    = "silent"

	// missedWindows is how many reports in a row a node may miss, and firstReport how long a new one may take.
	missedWindows = 3
	firstReport   = 3 * time.Minute
	// recentProblem is how long after its last case a problem counts as a fault.
	recentProblem = 10 * time.Minute

	agentPods = "`kubectl get pods -A -l app.kubernetes.io/name=snug -o wide`"
)

// health is the aggregator's status, judged against the cluster's nodes.
type health struct {
	Healthy bool `json:"healthy"`
	api.Status
	Nodes    []nodeHealth `json:"nodes"`
	Findings []finding    `json:"findings"`
}

type nodeHealth struct {
	api.Node
	State string `json:"state"`
}

// finding is something to know, with what to do about it. A fault loses data or holds advice back.
type finding struct {
	Fault  bool   `json:"fault"`
	What   string `json:"what"`
	Remedy string `json:"remedy"`
}

func diagnose(status api.Status, cluster []metav1.PartialObjectMetadata) health {
	h := health{Status: status, Nodes: judgeNodes(status, cluster), Findings: []finding{}}
	if status.NotReady != "" {
		remedy := "Agents keep their reports until it is. Its log has the details: find it with " + agentPods + "."
		if strings.Contains(status.NotReady, "API server") {
			remedy = "Check the API server, and the aggregator's way to it and its RBAC. Reports are kept meanwhile, and advice is written once it answers."
		}
		h.find(true, "The aggregator is not ready: "+status.NotReady, remedy)
	}
	if len(h.Nodes) == 0 {
		h.find(status.Now.Sub(status.Started) > firstReport, "No node has reported yet",
			"An agent's first report comes a minute after it starts. If that has passed, see whether the agents run, with "+agentPods+", and read one's log.")
	}
	for _, check := range nodeChecks {
		var names []string
		for _, node := range h.Nodes {
			if check.holds(node) {
				names = append(names, node.Name)
			}
		}
		if len(names) > 0 {
			h.find(check.fault, check.what+" "+nameSome(names), check.remedy)
		}
	}
	// A few reports from each node are always on their way.
	if status.Backlog > uint64(100+5*len(h.Nodes)) {
		h.find(false, fmt.Sprintf("The aggregator is %d messages behind", status.Backlog),
			"That is normal after an outage, and OOM kills do not wait. If it does not fall, give the aggregator more CPU.")
	}
	if status.MaxSeries > 0 && status.Series > status.MaxSeries/10*9 {
		h.find(false, fmt.Sprintf("%d of at most %d series are in use", status.Series, status.MaxSeries),
			"Past the limit, workloads that are gone make room, and then new containers get no advice. Raise the aggregator's --max-series, and its memory with it.")
	}
	for _, p := range status.Problems {

		h.find(p.Kind != api.UnknownOwner && status.Now.Sub(p.Last) < recentProblem,
			fmt.Sprintf("%s, %s, last %s: %s", p.Kind, printer.Counted(p.Count, "time"), printer.Ago(p.Last, status.Now), p.Example), p.Remedy)
	}
	faults := slices.DeleteFunc(slices.Clone(h.Findings), func(f finding) bool { return !f.Fault })
	h.Findings = append(faults, slices.DeleteFunc(h.Findings, func(f finding) bool { return f.Fault })...)
	h.Healthy = len(h.Findings) == 0 || !h.Findings[0].Fault
	return h
}

func (h *health) find(fault bool, what, remedy string) {
	h.Findings = append(h.Findings, finding{fault, what, remedy})
}

// judgeNodes adds the nodes that have never reported, and drops those that have left the cluster.
func judgeNodes(status api.Status, cluster []metav1.PartialObjectMetadata) []nodeHealth {
	created := map[string]time.Time{}
	for _, node := range cluster {
		created[node.Name] = node.CreationTimestamp.Time
	}
	nodes := []nodeHealth{}
	for _, node := range status.Nodes {
		_, exists := created[node.Name]
		delete(created, node.Name)
		patience := max(time.Duration(missedWindows*node.WindowSeconds*float64(time.Second)), 30*time.Second)
		if status.Now.Sub(node.LastReport) <= patience {
			nodes = append(nodes, nodeHealth{node, nodeReporting})
		} else if exists || len(cluster) == 0 {
			nodes = append(nodes, nodeHealth{node, nodeSilent})
		}
	}
	for name, since := range created {
		state := nodeSilent
		if min(status.Now.Sub(since), status.Now.Sub(status.Started)) < firstReport {
			state = nodeStarting
		}
		nodes = append(nodes, nodeHealth{api.Node{Name: name}, state})
	}
	slices.SortFunc(nodes, func(a, b nodeHealth) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// nodeChecks are in the order of their weight.
var nodeChecks = []struct {
	fault        bool
	holds        func(nodeHealth) bool
	what, remedy string
}{
	{
		true, func(n nodeHealth) bool { return n.State == nodeSilent }, "No reports from",
		"See whether the node is Ready and its agent runs, with " + agentPods + ". The agent's log says if it cannot reach NATS or log in.",
	},
	{
		true, func(n nodeHealth) bool { return n.ClockBehindSeconds > 2*time.Hour.Seconds() }, "The clock is hours behind on",
		"Its usage and kills are filed in the past, and its pods are not resized. Set the node's clock, as by NTP.",
	},
	{
		false, func(n nodeHealth) bool { return n.State == nodeStarting }, "No report yet from",
		"The node or the aggregator has just started. Reports come once a minute.",
	},
	{
		false, func(n nodeHealth) bool { return n.DroppedWindows > 0 }, "Usage was lost in a long outage on",
		"The agent's outbox filled while NATS was out of reach. Advice goes on from the rest of the history.",
	},
	{
		false, func(n nodeHealth) bool { return n.Backlog > missedWindows }, "Reports are waiting on",
		"The agent is catching up. If its backlog does not fall, check the network between it and NATS.",
	},
	{
		false, func(n nodeHealth) bool { return n.OOMSource == "counter" || n.OOMSource == "pod-status" }, "OOM kills are seen without eBPF on",
		"They still count, a little later. eBPF is either turned off or refused by the kernel: the agent's log says which, as it starts.",
	},
	{
		false, func(n nodeHealth) bool { return n.Unmeasurable > 0 }, "Some containers cannot be measured on",
		"Sandboxes such as gVisor and Kata hide their cgroups, so those containers get no advice. If there are none, check the agent's --cgroup-root.",
	},
}

// concern ranks a node by the weightiest check that it meets.
func (n nodeHealth) concern() int {
	for i, check := range nodeChecks {
		if check.holds(n) {
			return len(nodeChecks) - i
		}
	}
	return 0
}

func nameSome(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
