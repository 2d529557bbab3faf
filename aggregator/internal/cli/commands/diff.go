package commands

import (
	"cmp"
	"fmt"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/service/change"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/unit"
)

// printDiff shows each amount that a change sets, exactly as the pods will get it.
func (e *env) printDiff(name string, c *change.Change) {
	p := c.Plan
	if !p.Changed() {
		fmt.Fprintf(e.Out, "%s unchanged\n", name)
		e.printPlanWarnings(p)
		return
	}
	fmt.Fprintln(e.Out, e.styled(bold, name))
	printer.Columns(e.Out, "  ", diffRows(c.Diff()))
	if item := c.Planned(); item.Freed() != (unit.Resources{}) {
		fmt.Fprintf(e.Out, "  Over %s: CPU %s, memory %s\n", podsText(item),
			outcome(item.Freed().CPU, item.Requested().CPU, format.CPU), outcome(item.Freed().Memory, item.Requested().Memory, format.Memory))
	}
	if item := c.Planned(); item.FreedWithReplicas() != (unit.Resources{}) {
		fmt.Fprintf(e.Out, "  With %d pods: CPU frees %s more, and memory %s\n", p.MinReplicas.After,
			format.CPU(item.FreedWithReplicas().CPU), format.Memory(item.FreedWithReplicas().Memory))
	}
	e.printPlanWarnings(p)
	fmt.Fprintln(e.Out)
}

func (e *env) printPlanWarnings(p plan.Plan) {
	for _, warning := range p.Warnings {
		fmt.Fprintf(e.Out, "  %s %s\n", e.styled(yellow, "!"), format.Printable(warning))
	}
}

func podsText(item workloads.Item) string {
	if item.Advice.MeanPods > 0 {
		return fmt.Sprintf("%.2g pods on average", item.Pods())
	}
	return format.Counted(item.Replicas, "pod")
}

func diffRows(diff []change.Difference) (rows [][]string) {
	var last string
	for _, d := range diff {
		label := containerLabel(d.Container, d.Role)
		if label == last {
			label = ""
		} else {
			last = label
		}
		rows = append(rows, []string{label, d.Label, cmp.Or(d.Before, "none"), "→", cmp.Or(d.After, "none"), d.Percent})
	}
	return rows
}
