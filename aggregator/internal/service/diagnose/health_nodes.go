package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// judgeNodes adds the nodes that have never reported, and drops those that have left the cluster.
func judgeNodes(status api.Status, cluster []metav1.PartialObjectMetadata) (nodes []Node, agentless []string) {
	created := map[string]time.Time{}
	for _, node := range cluster {
		if takesAgent(&corev1.Node{ObjectMeta: node.ObjectMeta}) {
			created[node.Name] = node.CreationTimestamp.Time
		} else {
			agentless = append(agentless, node.Name)
		}
	}
	nodes = []Node{}
	for _, node := range status.Nodes {
		_, exists := created[node.Name]
		delete(created, node.Name)
		patience := max(time.Duration(missedWindows*node.WindowSeconds*float64(time.Second)), 30*time.Second)
		if status.Now.Sub(node.LastReport) <= patience {
			nodes = append(nodes, Node{node, Reporting})
		} else if exists || len(cluster) == 0 {
			nodes = append(nodes, Node{node, Silent})
		}
	}
	for name, since := range created {
		state := Silent
		if min(status.Now.Sub(since), status.Now.Sub(status.Started)) < firstReport {
			state = Starting
		}
		nodes = append(nodes, Node{api.Node{Name: name}, state})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, agentless
}

// takesAgent agrees with the chart's DaemonSet.
func takesAgent(node *corev1.Node) bool {
	return node.Labels[corev1.LabelOSStable] != string(corev1.Windows) && !workload.IsVirtual(node)
}

func notMeasurable(nodes []string) Finding {
	return Finding{false, "Pods are not measurable on " + format.Some(nodes),
		"No agent can run on Windows, Fargate or virtual nodes. A workload gets its advice from its pods on other nodes, if it has any."}
}

type nodeCheck struct {
	fault        bool
	holds        func(Node) bool
	what, remedy string
	// cause, if set, is the agent's own word on why.
	cause func(Node) string
}

// findings are one for each cause, since the nodes of a pool share theirs.
func (c nodeCheck) findings(nodes []Node) (findings []Finding) {
	const mostCauses = 3
	names := map[string][]string{}
	for _, node := range nodes {
		if !c.holds(node) {
			continue
		}
		cause := ""
		if c.cause != nil && c.cause(node) != "" {
			cause = ": " + c.cause(node)
		}
		if names[cause] == nil && len(names) >= mostCauses {
			cause = ""
		}
		names[cause] = append(names[cause], node.Name)
	}
	for _, cause := range slices.Sorted(maps.Keys(names)) {
		findings = append(findings, Finding{c.fault, c.what + " " + format.Some(names[cause]) + cause, c.remedy})
	}
	return findings
}

const allowSELinux = "Under SELinux, set the chart's agent.securityContext.seLinuxOptions.type=spc_t."

// nodeChecks are in the order of their weight.
var nodeChecks = []nodeCheck{
	{
		fault: true, what: "No reports from", holds: func(n Node) bool { return n.State == Silent },
		remedy: "See whether the node is Ready and its agent runs, with " + agentPods + ". The agent's log says if it cannot reach NATS or log in.",
	},
	{
		fault: true, what: "The clock is hours behind on", holds: func(n Node) bool { return n.ClockBehindSeconds > 2*time.Hour.Seconds() },
		remedy: "Its usage and kills are filed in the past, and its pods are not resized. Set the node's clock, as by NTP.",
	},
	{
		what: "No report yet from", holds: func(n Node) bool { return n.State == Starting },
		remedy: "The node or the aggregator has just started. Reports come once a minute.",
	},
	{
		what: "Usage was lost in a long outage on", holds: func(n Node) bool { return n.DroppedWindows > 0 },
		remedy: "The agent's outbox filled while NATS was out of reach. Advice goes on from the rest of the history.",
	},
	{
		what: "Reports are waiting on", holds: func(n Node) bool { return n.Backlog > missedWindows },
		remedy: "The agent is catching up. If its backlog does not fall, check the network between it and NATS.",
	},
	{
		what: "OOM kills are seen without eBPF on", holds: func(n Node) bool { return n.OOMSource == "counter" || n.OOMSource == "pod-status" },
		cause: func(n Node) string { return n.Unavailable["tracepoint"] }, // the source that asks least of a kernel
		remedy: "They still count, a little later. eBPF needs agent.ebpf=true, and Linux 5.11 with BTF. " + allowSELinux +
			" agent.securityContext also takes another seccompProfile.",
	},
	{
		what: "Runtimes cannot be told on", holds: func(n Node) bool { return n.Unavailable["runtimes"] != "" },
		cause:  func(n Node) string { return n.Unavailable["runtimes"] },
		remedy: "That needs eBPF. Any container there may size a heap from its memory limit, so the limit is not lowered.",
	},
	{
		what: "The agent polls for new containers on", holds: Node.Polls,
		cause:  func(n Node) string { return n.Unavailable["inotify"] },
		remedy: "It can miss a container's first 2 seconds. Raise the sysctl, if one is named, and restart the agent. " + allowSELinux,
	},
	{
		what: "Memory pressure cannot be read on", holds: func(n Node) bool { return n.MemoryPressureSource == "none" },
		remedy: "The kernel has neither PSI nor counts of refaults, so advice may leave too little page cache. Boot it with psi=1 and cgroup v2.",
	},
	{
		what: "Some containers cannot be measured on", holds: func(n Node) bool { return n.Unmeasurable > 0 },
		remedy: "Sandboxes such as gVisor and Kata hide their cgroups, so those containers get no advice. If there are none, check the agent's --cgroup-root.",
	},
}

// Concern ranks a node by the weightiest check that it meets.
func (n Node) Concern() int {
	for i, check := range nodeChecks {
		if check.holds(n) {
			return len(nodeChecks) - i
		}
	}
	return 0
}

// Polls says that the agent cannot watch for new containers.
func (n Node) Polls() bool { return n.Unavailable["inotify"] != "" }
