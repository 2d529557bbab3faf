package commands

import (
	"fmt"
	"maps"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/pkg/unit"
)

// printDiff shows each amount that a change sets, exactly as the pods will get it.
func (e *env) printDiff(name string, change *apply.Change) {
	p := change.Plan
	if !p.Changed() {
		fmt.Fprintf(e.Out, "%s unchanged\n", name)
		e.printPlanWarnings(p)
		return
	}
	var rows [][]string
	for _, c := range p.Containers {
		label := containerSummary{Name: c.Name, Role: c.Role}.label()
		for _, row := range [][]string{
			diffRow("cpu request", c.Before.Requests.CPU, c.After.Requests.CPU),
			diffRow("cpu limit", c.Before.Limits.CPU, c.After.Limits.CPU),
			diffRow("memory request", c.Before.Requests.Memory, c.After.Requests.Memory),
			diffRow("memory limit", c.Before.Limits.Memory, c.After.Limits.Memory),
		} {
			if row != nil {
				rows, label = append(rows, append([]string{label}, row...)), ""
			}
		}
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(p.NodeSelector)), p.DropSelector) {
		rows = append(rows, []string{"node selector", key, labelValue(change.Selector, key), "→", labelValue(p.NodeSelector, key)})
	}

	fmt.Fprintln(e.Out, e.styled(bold, name))
	printColumns(e.Out, "  ", rows)
	pods := int64(change.Item.Replicas)
	from, to := p.Before.Requests, p.After.Requests
	if from != to && pods > 0 {
		fmt.Fprintf(e.Out, "  Over %s: CPU %s, memory %s\n", counted(change.Item.Replicas, "pod"),
			outcome((from.CPU-to.CPU)*unit.Millicores(pods), from.CPU*unit.Millicores(pods), cpuText),
			outcome((from.Memory-to.Memory)*unit.Bytes(pods), from.Memory*unit.Bytes(pods), memoryText))
	}
	e.printPlanWarnings(p)
	fmt.Fprintln(e.Out)
}

func (e *env) printPlanWarnings(p plan.Plan) {
	for _, warning := range p.Warnings {
		fmt.Fprintf(e.Out, "  %s %s\n", e.styled(yellow, "!"), inert(warning))
	}
}

func diffRow[T interface {
	~int64
	String() string
}](what string, from, to T) []string {
	if from == to {
		return nil
	}
	row := []string{what, orNone(from, T.String), "→", orNone(to, T.String), ""}
	if from > 0 && to > 0 {
		row[4] = fmt.Sprintf("%+.0f%%", 100*float64(to-from)/float64(from))
	}
	return row
}

func labelValue(labels map[string]string, key string) string {
	value, found := labels[key]
	if !found {
		return "none"
	}
	return `"` + value + `"`
}
