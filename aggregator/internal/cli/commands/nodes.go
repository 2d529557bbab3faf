package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/service/nodes"
	"github.com/snug-dev/snug/pkg/unit"
)

// podsShown bounds each list of pods in the plain table.
const podsShown = 20

func newNodes(env *env) *cobra.Command {
	var current, schedulerConfig bool
	var output *outputFlag
	var scoring scoringFlags
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show which nodes could be emptied",
		Long: "Plan which nodes could be emptied together once the advice is applied, and where their pods would go.\n" +
			"It changes nothing.",
		Example: `  snug nodes
  snug nodes --current -o json
  snug nodes --weights cpu=1,memory=1,nvidia.com/gpu=5 --scheduler-config`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			parsed, err := scoring.parse()
			if err != nil {
				return err
			}
			if schedulerConfig {
				text, err := parsed.SchedulerConfig()
				if err == nil {
					_, err = env.Out.Write(text)
				}
				return err
			}
			config, err := env.config()
			if err != nil {
				return err
			}
			aggregator, err := env.aggregator()
			if err != nil {
				return err
			}
			result, err := nodes.Nodes(cmd.Context(), config, aggregator, packing.Options{Scoring: parsed, Current: current})
			if err != nil {
				return err
			}
			env.printWarnings(result.Warnings)
			switch {
			case cmd.Flags().Changed("current") && !current && result.Basis == "current":
				return errors.New("--current=false asks for the plan by recommended requests, and you may not read the advice")
			case output.isData():
				return printer.Data(env.Out, output.format, result)
			case len(result.Nodes) == 0:
				fmt.Fprintln(env.ErrOut, "The cluster has no nodes.")
			default:
				printNodeTable(env.Out, result.Consolidation, output.format == "wide")
				printNodeVerdicts(env.Out, result.Consolidation, output.format == "wide")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&current, "current", false, "Plan by today's requests, not the recommended ones")
	cmd.Flags().BoolVar(&schedulerConfig, "scheduler-config", false, "Print a KubeSchedulerConfiguration that packs with this shape and these weights")
	output = addOutputFlag(cmd, "wide", "json", "yaml")
	scoring.add(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("scheduler-config", "output")
	return cmd
}

type scoringFlags struct{ shape, weights []string }

func (f *scoringFlags) add(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.shape, "shape", packing.DefaultShape, "Score (0 to 10) by utilization (0 to 100), as UTILIZATION=SCORE points")
	flags.StringSliceVar(&f.weights, "weights", packing.DefaultWeights, "Weight (1 to 100) of each resource in a node's score, as RESOURCE=WEIGHT")
}

func (f *scoringFlags) parse() (packing.Scoring, error) {
	return packing.ParseScoring(f.shape, f.weights)
}

func printNodeTable(w io.Writer, plan *packing.Consolidation, wide bool) {
	rows := [][]string{{"NODE", "REMOVABLE", "CPU", "REQUESTED", "RECOMMENDED", "USED", "MEMORY", "REQUESTED", "RECOMMENDED", "USED"}}
	if wide {
		rows[0] = append(rows[0], "CPU-AFTER", "MEMORY-AFTER", "PODS")
	}
	for _, n := range plan.Nodes {
		cpu := func(a *packing.Amounts) string { return withShare(nodeCores(a.CPU), a.CPU, n.Allocatable.CPU) }
		memory := func(a *packing.Amounts) string { return withShare(nodeGi(a.Memory), a.Memory, n.Allocatable.Memory) }
		removable, usedCPU, usedMemory := "no", "-", "-"
		if n.Removable {
			removable = "yes"
		}
		if n.Used != nil {
			usedCPU, usedMemory = cpu(n.Used), memory(n.Used)
		}
		cells := []string{
			nodeCores(n.Allocatable.CPU), cpu(&n.Requested), cpu(&n.Recommended), usedCPU,
			nodeGi(n.Allocatable.Memory), memory(&n.Requested), memory(&n.Recommended), usedMemory,
		}
		if wide {
			cells = append(cells, cpu(&n.After), memory(&n.After), fmt.Sprintf("%d/%d", n.Requested.Pods, n.Allocatable.Pods))
		}
		if n.Virtual {
			cells = slices.Repeat([]string{"-"}, len(cells))
		}
		rows = append(rows, append([]string{n.Name, removable}, cells...))
	}
	addWhereAny := func(heading, otherwise string, of func(packing.Node) []string) {
		if wide || slices.ContainsFunc(plan.Nodes, func(n packing.Node) bool { return len(of(n)) > 0 }) {
			rows[0] = append(rows[0], heading)
			for i, n := range plan.Nodes {
				rows[i+1] = append(rows[i+1], cmp.Or(strings.Join(of(n), ","), otherwise))
			}
		}
	}
	addWhereAny("POOL", "-", func(n packing.Node) []string { return strings.Fields(n.Pool) })
	addWhereAny("OTHER", "-", func(n packing.Node) []string { return otherResources(n, wide) })
	addWhereAny("STATUS", "Ready", func(n packing.Node) []string { return n.Words() })
	addWhereAny("TAINTS", "-", func(n packing.Node) (taints []string) {
		for _, taint := range n.Taints {
			taints = append(taints, taint.ToString())
		}
		return taints
	})
	printer.Columns(w, "", rows)
}

// otherResources lists a node's extended resources, and with all also any other that is requested.
func otherResources(n packing.Node, all bool) (cells []string) {
	names := n.Allocatable.Extended()
	if all {
		names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(n.Requested.Other)))))
	}
	for _, name := range names {
		cells = append(cells, fmt.Sprintf("%s=%d/%d", name, n.Requested.Other[name], n.Allocatable.Other[name]))
	}
	return cells
}

func printNodeVerdicts(w io.Writer, plan *packing.Consolidation, all bool) {
	printPods := func(indent string, lines []string) {
		for i, line := range lines {
			if i == podsShown && !all {
				fmt.Fprintf(w, "%sand %d more (-o wide lists them)\n", indent, len(lines)-i)
				break
			}
			fmt.Fprintln(w, indent+format.Printable(line))
		}
	}
	printNodes := func(removable bool) {
		for _, n := range plan.Nodes {
			if n.Removable != removable || n.Virtual {
				continue
			}
			fmt.Fprintf(w, "  %s: %s\n", n.Name, format.Printable(n.Reason))
			var moves []string
			for _, move := range n.Moves {
				moves = append(moves, move.Pod+" -> "+move.To)
			}
			if !removable && !n.Deleting && len(moves) > 0 {
				fmt.Fprintln(w, "    These no longer fit it with the recommended requests:")
			}
			printPods("    ", moves)
		}
	}

	virtual := plan.Virtual()
	if count := plan.Removable(); count == 0 {
		fmt.Fprintf(w, "\nBy %s requests, no node could be emptied.\n", plan.Basis)
	} else {
		fmt.Fprintf(w, "\nBy %s requests, %d of %d nodes could be emptied together, freeing %s:\n",
			plan.Basis, count, len(plan.Nodes)-virtual, nodeAmounts(plan.Freed))
		printNodes(true)
	}
	if plan.Removable()+virtual < len(plan.Nodes) {
		fmt.Fprintln(w, "\nNodes that stay:")
		printNodes(false)
	}
	if virtual > 0 {
		fmt.Fprintf(w, "\nVirtual nodes have no capacity of their own, so the plan leaves out %d.\n", virtual)
	}
	if len(plan.PodsWithoutRequests) > 0 {
		fmt.Fprintln(w, "\nPods without requests, which packing cannot see:")
		var lines []string
		for _, p := range plan.PodsWithoutRequests {
			missing := "no " + string(p.Missing[0])
			if len(p.Missing) > 1 {
				missing += ", no " + string(p.Missing[1])
			}
			lines = append(lines, fmt.Sprintf("%s on %s (%s)", p.Pod, p.Node, missing))
		}
		printPods("  ", lines)
	}
}

func nodeAmounts(a packing.Amounts) string {
	parts := []string{nodeCores(a.CPU) + " CPU", nodeGi(a.Memory)}
	for _, name := range a.Extended() {
		parts = append(parts, fmt.Sprintf("%d %s", a.Other[name], format.Printable(string(name))))
	}
	last := len(parts) - 1
	return strings.Join(parts[:last], ", ") + " and " + parts[last]
}

func withShare[T ~int64](text string, part, whole T) string {
	if whole == 0 {
		return text
	}
	return fmt.Sprintf("%s (%.0f%%)", text, 100*float64(part)/float64(whole))
}

// A column of nodes reads best in one unit.
func nodeCores(m unit.Millicores) string { return fmt.Sprintf("%.1f", float64(m)/float64(unit.Core)) }
func nodeGi(b unit.Bytes) string         { return fmt.Sprintf("%.1fGi", float64(b)/float64(unit.Gi)) }
