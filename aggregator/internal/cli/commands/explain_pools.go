package commands

import (
	"fmt"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// printPools shows a DaemonSet's advice for each node pool.
func (e *env) printPools(pools []annotation.Pool) {
	if len(pools) == 0 {
		return
	}
	amounts := func(r unit.Resources) []string {
		return []string{format.OrNone(r.CPU, unit.Millicores.String), format.OrNone(r.Memory, format.ExactMemory)}
	}
	rows := [][]string{{"POOL", "CONTAINER", "CPU", "MEMORY", "CPU LIMIT", "MEMORY LIMIT"}}
	for _, pool := range pools {
		for _, c := range pool.Containers {
			rows = append(rows, slices.Concat([]string{pool.Name, c.Name}, amounts(c.Requests), amounts(c.Limits)))
		}
	}
	fmt.Fprintf(e.Out, "\n%s\n", e.styled(bold, "Node pools"))
	printer.Columns(e.Out, "  ", rows)
	printer.Prose(e.Out, "  ", workloads.PoolsRemark)
}
