// Package diagnose judges whether snug works in a cluster, or would: the rules behind `snug status` and `snug doctor`.
package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// The states of a Node.
const (
	Reporting = "reporting"
	Starting  = "starting"
	Silent    = "silent"
)

const (
	// missedWindows is how many reports in a row a node may miss, and firstReport how long a new one may take.
	missedWindows = 3
	firstReport   = 3 * time.Minute
	// recentProblem is how long after its last case a problem counts as a fault.
	recentProblem = 10 * time.Minute

	agentPods = "`kubectl get pods -A -l app.kubernetes.io/name=snug -o wide`"
)

// Health is the aggregator's status, judged against the cluster's nodes.
type Health struct {
	Healthy bool `json:"healthy"`
	api.Status
	Nodes []Node `json:"nodes"`
	// NotMeasurable are the nodes on which no agent can run.
	NotMeasurable []string  `json:"notMeasurable,omitempty"`
	Findings      []Finding `json:"findings"`
	// Warnings say what could not be read.
	Warnings []string `json:"-"`
}

// Node is what an agent last reported, if it ever has.
type Node struct {
	api.Node
	State string `json:"state"`
}

// Finding is something to know, with what to do about it. A fault loses data or holds advice back.
type Finding struct {
	Fault  bool   `json:"fault"`
	What   string `json:"what"`
	Remedy string `json:"remedy"`
}

// Status asks the aggregator, and goes on without the cluster if that does not answer.
func Status(ctx context.Context, clients *kube.Clients, aggregator *apiclient.Client) (Health, error) {
	status, err := aggregator.Status(ctx)
	if err != nil {
		return Health{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // the API server may be what is wrong
	defer cancel()
	nodes, err := clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{})
	if err != nil {
		h := HealthOf(status, nil)
		h.Warnings = []string{"nodes that have never reported are not shown: " + err.Error()}
		return h, nil
	}
	return HealthOf(status, nodes.Items), nil
}

// HealthOf takes no nodes where the cluster's are not known.
func HealthOf(status api.Status, cluster []metav1.PartialObjectMetadata) Health {
	h := Health{Status: status, Findings: []Finding{}}
	h.Nodes, h.NotMeasurable = judgeNodes(status, cluster)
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
	if r := status.Resizing; r != nil && r.Pause.On {
		h.find(false, r.Pause.String(), "Advice goes on meanwhile.")
	}
	for _, check := range nodeChecks {
		h.Findings = append(h.Findings, check.findings(h.Nodes)...)
	}
	if len(h.NotMeasurable) > 0 {
		h.Findings = append(h.Findings, notMeasurable(h.NotMeasurable))
	}
	h.Findings = append(h.Findings, spaceFindings(status)...)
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
			fmt.Sprintf("%s, %s, last %s: %s", p.Kind, format.Counted(p.Count, "time"), format.Ago(p.Last, status.Now), p.Example), p.Remedy)
	}
	h.Healthy = faultsFirst(h.Findings)
	return h
}

// faultsFirst orders findings, and says whether they are free of faults.
func faultsFirst(findings []Finding) (healthy bool) {
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(findings, func(a, b Finding) int { return rank[a.Fault] - rank[b.Fault] })
	return len(findings) == 0 || !findings[0].Fault
}

func (h *Health) find(fault bool, what, remedy string) {
	h.Findings = append(h.Findings, Finding{fault, what, remedy})
}

// spaceFindings warn while there is still time to act.
func spaceFindings(status api.Status) (findings []Finding) {
	warn := func(space api.Space, what, remedy string) {
		if space.Limit > 0 && space.Used > space.Limit/5*4 {
			findings = append(findings, Finding{false, fmt.Sprintf("%s is nearly full: %s", what, space), remedy})
		}
	}
	warn(status.Memory, "The aggregator's memory",
		"At its limit it is killed, and a start needs more than a run. Raise the chart's aggregator.sizeForNodes or aggregator.resources.")
	for _, stream := range status.Disk {
		warn(stream, "The share of --max-disk for "+stream.Name,
			"A full log or checkpoint holds reports back, and a full record of savings loses its oldest days. "+
				"Raise the chart's aggregator.maxDisk, and persistence.size with it.")
	}
	warn(status.Volume, "The aggregator's volume", "On a full volume it stops. Expand the claim, and keep it a quarter larger than aggregator.maxDisk.")
	return findings
}
