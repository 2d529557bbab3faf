package plan

import (
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Without returns the plan with some containers left as they are, to report a change that could not reach them.
func (p Plan) Without(containers []string, constraints workload.Constraints) Plan {
	rest := planner{Plan: p, constraints: constraints}
	rest.Containers = slices.Clone(p.Containers)
	for i, c := range p.Containers {
		if slices.Contains(containers, c.Name) {
			rest.Containers[i].After, rest.Containers[i].will = c.Before, c.was
		}
	}
	rest.After = rest.podTotal(after)
	return rest.Plan
}
