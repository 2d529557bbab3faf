package commands

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/diagnose"
)

func newDoctor(env *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a cluster before and after snug is installed",
		Long: `Check the cluster's version, its kinds of node, Pod Security, storage, VPAs and your rights. Once snug is installed, also
check its pods, and what each agent could attach. Each finding has its remedy, and a fault gives exit status 1.
It changes nothing: the one pod that it asks for is a dry run.
-n names the namespace. Without it, that is the one where snug is installed, or else "snug".`,
		Example: "  snug doctor\n  snug doctor -n sizing -o json",
		Args:    cobra.NoArgs,
	}
	output := addOutputFlag(cmd, "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := env.config()
		if err != nil {
			return err
		}
		x, err := diagnose.Doctor(cmd.Context(), config, cmp.Or(env.aggregatorNamespace, *env.flags.Namespace), env.aggregatorIn)
		if err != nil {
			return err
		}
		if output.isData() {
			err = printer.Data(env.Out, output.format, x)
		} else {
			env.printExamination(x)
		}
		if err == nil && !x.Healthy {
			return errReported
		}
		return err
	}
	return cmd
}

func (e *env) printExamination(x *diagnose.Examination) {
	rows := [][]string{{"snug:", "not installed in namespace " + x.Namespace}}
	if x.Installed {
		rows[0][1] = "installed in namespace " + x.Namespace
	}
	for _, c := range x.Checks {
		rows = append(rows, []string{c.Name + ":", c.Saw})
	}
	printer.Columns(e.Out, "", rows)
	e.printAgents(x.Agents)
	fmt.Fprintln(e.Out)
	e.printFindings(x.Findings)
}

// printAgents has a row for each kind of node, and below them why any lacks a feature.
func (e *env) printAgents(agents []diagnose.Node) {
	kinds, lacks := map[[5]string][]string{}, map[string][]string{}
	for _, n := range agents {
		if n.LastReport.IsZero() {
			continue
		}
		kind := [5]string{cmp.Or(n.Kernel, "-"), n.CgroupVersion, n.OOMSource, cmp.Or(n.MemoryPressureSource, "-"), discovery(n)}
		kinds[kind] = append(kinds[kind], n.Name)
		for feature, reason := range n.Unavailable {
			lacks[feature+": "+reason] = append(lacks[feature+": "+reason], n.Name)
		}
	}
	if len(kinds) == 0 {
		return
	}
	rows := [][]string{{"NODES", "SUCH AS", "KERNEL", "CGROUP", "OOM SOURCE", "PRESSURE", "NEW CONTAINERS"}}
	for _, kind := range slices.SortedFunc(maps.Keys(kinds), func(a, b [5]string) int { return slices.Compare(a[:], b[:]) }) {
		rows = append(rows, append([]string{strconv.Itoa(len(kinds[kind])), kinds[kind][0]}, kind[:]...))
	}
	fmt.Fprintln(e.Out)
	printer.Columns(e.Out, "", rows)
	for _, lack := range slices.Sorted(maps.Keys(lacks)) {
		feature, reason, _ := strings.Cut(lack, ": ")
		fmt.Fprintln(e.Out, format.Printable(fmt.Sprintf("No %s on %s: %s", feature, format.Some(lacks[lack]), reason)))
	}
}
