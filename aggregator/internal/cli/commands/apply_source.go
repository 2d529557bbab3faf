package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/service/change"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback"
)

// sourceFlags are those of writing into a checkout.
type sourceFlags struct {
	dir, minChangeText string
	sources            []string
	writeback.Request
}

func (f *sourceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "to", "", "Edit the files in this directory that produce the workloads, and leave the cluster alone")
	flags.StringArrayVar(&f.sources, "source", nil, "With --to, name a source that snug cannot find, as in workload=web,chart=charts/web,values=prod.yaml,key=resources")
	flags.BoolVar(&f.Fetch, "fetch", false, "With --to, get the charts that the checkout names from their repositories, with your helm and its logins")
	flags.StringVar(&f.Environment, "helmfile", "", "With --to, run the checkout's helmfiles, with their hooks and commands; the value is this cluster's environment, such as default")
	flags.StringVar(&f.minChangeText, "min-change", "10%", "With --to or -o markdown, leave out workloads in which no amount changes by this much")
	cobra.CheckErr(cmd.MarkFlagDirname("to"))
	cmd.MarkFlagsMutuallyExclusive("to", "undo")
}

func (f *sourceFlags) parse(format string) (err error) {
	switch {
	case f.dir == "" && len(f.sources) > 0:
		return errors.New("--source needs --to, the directory that its paths start from")
	case f.dir == "" && (f.Fetch || f.Environment != ""):
		return errors.New("--fetch and --helmfile need --to, the checkout that they are for")
	case f.dir != "" && format == "patch":
		return errors.New("--to edits files and -o patch prints a patch: use one. --to with --dry-run prints the diff")
	}
	f.MinChange, err = strconv.ParseFloat(strings.TrimSuffix(f.minChangeText, "%"), 64)
	if f.MinChange /= 100; err != nil || !(f.MinChange >= 0) {
		return fmt.Errorf("--min-change is a percentage such as 10%%, not %q", f.minChangeText)
	}
	for _, text := range f.sources {
		hint, err := writeback.ParseHint(text)
		if err != nil {
			return fmt.Errorf("--source %s: %w", text, err)
		}
		f.Hints = append(f.Hints, hint)
	}
	return nil
}

// proposals returns the changes that are worth a rollout.
func (a *applyCommand) proposals(changes []*change.Change) []writeback.Proposal {
	worth, small := writeback.Propose(changes, a.source.MinChange)
	a.printSmall(small)
	return worth
}

func (a *applyCommand) printSmall(count int) {
	if count > 0 {
		fmt.Fprintf(a.ErrOut, "Skipped %s with a change below --min-change.\n", format.Counted(count, "workload"))
	}
}

// writeSource puts the changes into the checkout.
func (a *applyCommand) writeSource(ctx context.Context, changes []*change.Change) error {
	request := a.source.Request
	request.Dir, request.DryRun, request.Force = a.source.dir, a.dryRun != "none", slices.Contains(a.options.Force, plan.Edited)
	report, err := writeback.Apply(ctx, a.client, changes, request)
	if err != nil {
		return err
	}
	a.printSmall(report.Small)
	for _, problem := range report.Skipped {
		fmt.Fprintf(a.ErrOut, "Skipped %s.\n", format.Printable(problem.Error()))
	}
	for _, problem := range report.Invalid {
		a.failed = errReported
		a.printError(problem)
	}
	a.reportLeft(report.Left)
	switch {
	case a.output.format == "markdown":
		a.printDescription(report.Edited)
	case request.DryRun:
		fmt.Fprint(a.Out, report.Diff())
		a.printEdits(a.ErrOut, report.Edited)
	default:
		a.printEdits(a.Out, report.Edited)
	}
	for _, p := range report.Waiting {
		fmt.Fprintf(a.ErrOut, "%s waits: %s.\n", a.selected.name(p.Item.Ref), format.Printable(p.Later))
	}
	a.printCounts(report.Left)
	return nil
}

// reportLeft gives a refusal a line of its own if the workload was named, or if its count would not say enough.
func (a *applyCommand) reportLeft(groups []writeback.Group) {
	for _, group := range groups {
		for _, p := range group.Proposals {
			if len(a.selected.named) > 0 || !group.IsAlike() {
				a.report(p.Item, p.Refusal)
			} else if !group.IsElsewhere() {
				a.failed, a.refused = errReported, append(a.refused, [2]string{a.selected.name(p.Item.Ref), p.Refusal.Error()})
			}
		}
	}
}

func (a *applyCommand) printCounts(groups []writeback.Group) {
	const mostNames = 3
	if len(a.selected.named) > 0 {
		return
	}
	for _, group := range groups {
		var names []string
		for _, p := range group.Proposals[:min(mostNames, len(group.Proposals))] {
			names = append(names, a.selected.name(p.Item.Ref))
		}
		if len(group.Proposals) > mostNames {
			names = append(names, "…")
		}
		fmt.Fprintf(a.ErrOut, "Left %s %s (%s): %s.\n", format.Counted(len(group.Proposals), "workload"), group.Cause, strings.Join(names, ", "), group.Remedy)
	}
}

// notes are what a reader must know beside the edits.
func notes(p writeback.Proposal) []string {
	return slices.DeleteFunc(slices.Concat(p.Plan.Warnings, p.Warnings, []string{p.Later}), func(note string) bool { return note == "" })
}

func (a *applyCommand) printEdits(out io.Writer, edited []writeback.Proposal) {
	files := map[string]bool{}
	for _, p := range edited {
		fmt.Fprintln(out, a.selected.name(p.Item.Ref))
		var rows [][]string
		for _, e := range p.Edits {
			rows, files[e.File] = append(rows, []string{e.String(), e.What, cmp.Or(e.Old, "none"), "→", e.New}), true
		}
		printer.Columns(out, "  ", rows)
		for _, warning := range notes(p) {
			fmt.Fprintln(out, "  !", format.Printable(warning))
		}
	}
	done := map[bool]string{true: "Edited", false: "Would edit"}[a.dryRun == "none"]
	if len(edited) == 0 {
		fmt.Fprintln(out, "No file changed.")
	} else {
		fmt.Fprintf(out, "\n%s %s for %s. %s\n", done, format.Counted(len(files), "file"), format.Counted(len(edited), "workload"), totalText(edited))
	}
}
