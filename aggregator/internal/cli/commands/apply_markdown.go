package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback"
	"github.com/snug-dev/snug/pkg/unit"
)

// longestDescription leaves room under the 65,536 characters that GitHub takes for a pull request.
const longestDescription = 60_000

// printDescription prints a pull request's description.
func (a *applyCommand) printDescription(proposals []writeback.Proposal) {
	slices.SortStableFunc(proposals, func(x, y writeback.Proposal) int {
		return cmp.Or(y.Rescue().Time.Compare(x.Rescue().Time), cmp.Compare(y.Planned().Waste(), x.Planned().Waste()))
	})
	var text, left strings.Builder
	fmt.Fprintf(&text, "## Right-size %s\n\n%s\n", format.Counted(len(proposals), "workload"), totalText(proposals))
	for i, refused := range a.refused {
		if left.Len() > longestDescription/4 {
			fmt.Fprintf(&left, "- And %d more.\n", len(a.refused)-i)
			break
		}
		fmt.Fprintf(&left, "- %s: %s\n", printer.Code(refused[0]), printer.Markdown(refused[1]))
	}
	for i, p := range proposals {
		section := markdownOf(p)
		if text.Len()+left.Len()+len(section) > longestDescription {
			fmt.Fprintf(&text, "\nThe diff has %d more, for which there is no room here.\n", len(proposals)-i)
			break
		}
		text.WriteString(section)
	}
	if left.Len() > 0 {
		fmt.Fprintf(&text, "\n## Left as they are\n\n%s", &left)
	}
	fmt.Fprint(a.Out, &text)
}

func totalText(proposals []writeback.Proposal) string {
	var freed, of unit.Resources
	for _, p := range proposals {
		if of = workload.Plus(of, p.Planned().Requested()); !p.Resumed {
			freed = workload.Plus(freed, p.Planned().Freed())
		}
	}
	return fmt.Sprintf("In all: CPU %s, memory %s.", outcome(freed.CPU, of.CPU, format.CPU), outcome(freed.Memory, of.Memory, format.Memory))
}

func markdownOf(p writeback.Proposal) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n### %s in %s\n\n", printer.Code(workloads.Name(p.Item.Ref)), printer.Code(p.Item.Namespace))
	if at := p.Rescue().Time; !at.IsZero() {
		fmt.Fprintf(&text, "**OOM-killed** at %s.\n\n", at.UTC().Format("2006-01-02 15:04 MST"))
	}
	rows := [][]string{{"Container", "Value", "From", "To", "Change"}}
	for _, d := range p.Diff() {
		rows = append(rows, []string{d.Container, d.Label, cmp.Or(d.Before, "none"), cmp.Or(d.After, "none"), d.Percent})
	}
	if len(p.Edits) > 0 {
		rows = [][]string{{"Value", "From", "To", "Where"}}
	}
	for _, e := range p.Edits {
		rows = append(rows, []string{e.What, cmp.Or(e.Old, "none"), e.New, e.String()})
	}
	printer.MarkdownTable(&text, rows)
	text.WriteString("\n")
	for _, reason := range reasonsFor(p) {
		fmt.Fprintf(&text, "- %s\n", printer.Markdown(reason))
	}
	for _, warning := range notes(p) {
		fmt.Fprintf(&text, "- **Note:** %s\n", printer.Markdown(warning))
	}
	return text.String()
}

func reasonsFor(p writeback.Proposal) (reasons []string) {
	if p.Resumed {
		return []string{"This completes the change of an earlier run."}
	}
	if joint := p.Item.Advice.WithHPA; joint != nil && len(p.Plan.Retargets) > 0 {
		reasons = append(reasons, "HPA: "+joint.Reason)
	}
	for _, c := range p.Plan.Containers {
		advice := p.Item.Advice.Container(c.Name)
		if advice == nil {
			continue
		}
		// The plain advice's reason for what an HPA holds is that it stays.
		explained := func(resource corev1.ResourceName) bool {
			return slices.ContainsFunc(p.Plan.Retargets, func(r plan.Retarget) bool { return r.Target.Resource == resource && r.Target.Covers(c.Name, c.Role) })
		}
		requests, limits := workload.Minus(c.After.Requests, c.Before.Requests), workload.Minus(c.After.Limits, c.Before.Limits)
		if advice.Reason.CPU != "" && (requests.CPU != 0 || limits.CPU != 0) && !explained(corev1.ResourceCPU) {
			reasons = append(reasons, "CPU of "+c.Name+": "+advice.Reason.CPU)
		}
		if advice.Reason.Memory != "" && (requests.Memory != 0 || limits.Memory != 0) && !explained(corev1.ResourceMemory) {
			reasons = append(reasons, "Memory of "+c.Name+": "+advice.Reason.Memory)
		}
	}
	return reasons
}
