package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
)

// shownNodes keeps the findings of a large cluster on the screen.
const shownNodes = 20

func newStatus(env *env) *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether snug is working, and what to do if not",
		Long: `Show which nodes report and how lately, their cgroup versions and OOM sources, the backlog, and what was set aside.
It warns before the aggregator runs out of memory or disk. It reaches the aggregator by port-forward.`,
		Example: "  snug status\n  snug status --check -o json",
		Args:    cobra.NoArgs,
	}
	output := addOutputFlag(cmd, "wide", "json", "yaml")
	cmd.Flags().BoolVar(&check, "check", false, "Exit with status 1 if there is a fault")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		aggregator, err := env.aggregator()
		if err != nil {
			return err
		}
		status, err := aggregator.Status(cmd.Context())
		if err != nil {
			return err
		}
		nodes, err := env.nodeNames(cmd.Context())
		if err != nil {
			env.printWarning("nodes that have never reported are not shown: " + err.Error())
		}
		h := diagnose(status, nodes)
		if output.isData() {
			err = printer.Data(env.Out, output.format, h)
		} else {
			env.printHealth(h, output.format == "wide")
		}
		if err == nil && check && !h.Healthy {
			return errReported
		}
		return err
	}
	return cmd
}

// nodeNames lists the cluster's nodes with their labels, and without their bulk.
func (e *env) nodeNames(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	config, err := e.config()
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // the API server may be what is wrong
	defer cancel()
	list, err := client.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (e *env) printHealth(h health, wide bool) {
	state, checkpoint := "ready", "none yet"
	if h.NotReady != "" {
		state = "not ready"
	}
	if !h.LastCheckpoint.IsZero() {
		checkpoint = format.Ago(h.LastCheckpoint, h.Now)
	}
	reporting := 0
	for _, node := range h.Nodes {
		if node.State == nodeReporting {
			reporting++
		}
	}
	unknownOwners := uint64(0)
	if i := slices.IndexFunc(h.Problems, func(p api.Problem) bool { return p.Kind == api.UnknownOwner }); i >= 0 {
		unknownOwners = h.Problems[i].Count
	}
	printer.Columns(e.Out, "", append([][]string{
		{"Aggregator:", fmt.Sprintf("%s, version %s, up %s", state, h.Version, duration.HumanDuration(h.Now.Sub(h.Started)))},
		{"Nodes:", fmt.Sprintf("%d of %d reporting", reporting, len(h.Nodes))},
		{"Workloads:", fmt.Sprintf("%d, with %d of at most %d series", h.Workloads, h.Series, h.MaxSeries)},
		{"Backlog:", fmt.Sprintf("%s to read, %s to write", format.Counted(h.Backlog, "message"), format.Counted(h.Unpublished, "workload"))},
		{"Unknown owners:", format.Counted(unknownOwners, "report")},
		{"Checkpoint:", checkpoint},
	}, spaceRows(h.Status)...))
	if len(h.Nodes) > 0 {
		fmt.Fprintln(e.Out)
		e.printNodeHealth(h, wide)
	}

	fmt.Fprintln(e.Out)
	e.printFindings(h.Findings)
}

// spaceRows are none for an aggregator of the first release.
func spaceRows(status api.Status) [][]string {
	if status.Memory.Used == 0 {
		return nil
	}
	var disk api.Space
	for _, stream := range status.Disk {
		disk.Used, disk.Limit = disk.Used+stream.Used, disk.Limit+stream.Limit
	}
	return [][]string{{"Memory:", spaceText(status.Memory)}, {"Disk:", spaceText(disk)}}
}

func (e *env) printFindings(findings []finding) {
	if len(findings) == 0 {
		fmt.Fprintln(e.Out, e.styled(green, "Nothing is wrong."))
	}
	for _, f := range findings {
		lead := e.styled(yellow, "Note: ")
		if f.Fault {
			lead = e.styled(red, "Fault:")
		}
		fmt.Fprintln(e.Out, lead, format.Printable(f.What))
		printer.Prose(e.Out, "       ", f.Remedy)
	}
}

func (e *env) printNodeHealth(h health, wide bool) {
	nodes := slices.Clone(h.Nodes)
	slices.SortStableFunc(nodes, func(a, b nodeHealth) int { return cmp.Compare(b.concern(), a.concern()) })
	if !wide {
		nodes = nodes[:min(len(nodes), shownNodes)]
	}
	rows := [][]string{{"NODE", "STATE", "LAST REPORT", "CGROUP", "OOM SOURCE", "CONTAINERS", "BACKLOG", "AGENT", "CPU USED", "MEMORY USED",
		"KERNEL", "SWAP", "PRESSURE", "NEW CONTAINERS"}}
	for _, n := range nodes {
		if n.LastReport.IsZero() {
			rows = append(rows, append([]string{n.Name, n.State, "never"}, slices.Repeat([]string{"-"}, len(rows[0])-3)...))
			continue
		}
		rows = append(rows, []string{
			n.Name, n.State, format.Ago(n.LastReport, h.Now), n.CgroupVersion, n.OOMSource, strconv.Itoa(n.Containers), strconv.Itoa(n.Backlog),
			n.AgentVersion, format.CPU(n.Used.CPU), format.Memory(n.Used.Memory),
			cmp.Or(n.Kernel, "-"), format.OrNone(n.Swap, format.Memory), cmp.Or(n.MemoryPressureSource, "-"), n.discovery(),
		})
	}
	if !wide {
		for i := range rows {
			rows[i] = rows[i][:slices.Index(rows[0], "BACKLOG")+1]
		}
	}
	printer.Columns(e.Out, "", rows)
	if more := len(h.Nodes) - len(nodes); more > 0 {
		fmt.Fprintf(e.Out, "and %d more: -o wide lists all\n", more)
	}
}

// discovery is how the agent learns of new containers.
func (n nodeHealth) discovery() string {
	if n.Unavailable["inotify"] != "" {
		return "polled"
	}
	return "watched"
}
