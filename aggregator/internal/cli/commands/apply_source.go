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
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/change"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback"
)

// sourceFlags are those of writing into a checkout.
type sourceFlags struct {
	dir, minChangeText string
	sources            []string

	hints     []writeback.Hint
	minChange float64
}

func (f *sourceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "to", "", "Edit the files in this directory that produce the workloads, and leave the cluster alone")
	flags.StringArrayVar(&f.sources, "source", nil, "With --to, name a source that snug cannot find, as in workload=web,chart=charts/web,values=prod.yaml,key=resources")
	flags.StringVar(&f.minChangeText, "min-change", "10%", "With --to or -o markdown, leave out workloads in which no amount changes by this much")
	cobra.CheckErr(cmd.MarkFlagDirname("to"))
	cmd.MarkFlagsMutuallyExclusive("to", "undo")
}

func (f *sourceFlags) parse(format string) (err error) {
	switch {
	case f.dir == "" && len(f.sources) > 0:
		return errors.New("--source needs --to, the directory that its paths start from")
	case f.dir != "" && format == "patch":
		return errors.New("--to edits files and -o patch prints a patch: use one. --to with --dry-run prints the diff")
	}
	f.minChange, err = strconv.ParseFloat(strings.TrimSuffix(f.minChangeText, "%"), 64)
	if f.minChange /= 100; err != nil || !(f.minChange >= 0) {
		return fmt.Errorf("--min-change is a percentage such as 10%%, not %q", f.minChangeText)
	}
	for _, text := range f.sources {
		hint, err := writeback.ParseHint(text)
		if err != nil {
			return fmt.Errorf("--source %s: %w", text, err)
		}
		f.hints = append(f.hints, hint)
	}
	return nil
}

// A proposal is a change that is worth a rollout, with its edits if it goes into a checkout.
type proposal struct {
	*change.Change
	writeback.Result
}

func (a *applyCommand) proposals(changes []*change.Change) (worth []proposal) {
	small := 0
	for _, ch := range changes {
		if ch.Worth(a.source.minChange) {
			worth = append(worth, proposal{Change: ch})
		} else if ch.Plan.Changed() {
			small++
		}
	}
	if small > 0 {
		fmt.Fprintf(a.ErrOut, "Skipped %s with a change below --min-change.\n", format.Counted(small, "workload"))
	}
	return worth
}

// writeSource puts the changes into the checkout.
func (a *applyCommand) writeSource(ctx context.Context, changes []*change.Change) error {
	proposals := a.proposals(changes)
	edits, err := a.prepareEdits(ctx, proposals, changes)
	if err != nil {
		return err
	}
	for _, problem := range edits.Invalid {
		a.failed = errReported
		a.printError(problem)
	}
	var edited []proposal
	for i, p := range proposals {
		if p.Result = edits.Results[i]; p.Refusal != nil {
			a.report(p.Item, p.Refusal)
		} else if len(p.Edits) > 0 {
			edited = append(edited, p)
		}
	}
	if a.dryRun == "none" {
		if err := edits.Write(); err != nil {
			return err
		}
	}
	switch {
	case a.output.format == "markdown":
		a.printDescription(edited)
	case a.dryRun == "none":
		a.printEdits(a.Out, edited)
	default:
		fmt.Fprint(a.Out, edits.Diff())
		a.printEdits(a.ErrOut, edited)
	}
	return nil
}

// prepareEdits has a result for each proposal first. The other workloads follow, since they help to tell sources apart.
func (a *applyCommand) prepareEdits(ctx context.Context, proposals []proposal, all []*change.Change) (*writeback.Plan, error) {
	options := writeback.Options{Hints: a.source.hints, Force: slices.Contains(a.options.Force, plan.Edited)}
	var err error
	if options.KubeVersion, options.APIVersions, err = a.client.Capabilities(); err != nil {
		return nil, err
	}
	var sought []writeback.Workload
	proposed := map[*change.Change]bool{}
	for _, p := range proposals {
		sought, proposed[p.Change] = append(sought, wanted(p.Change)), true
	}
	for _, ch := range all {
		if !proposed[ch] {
			sought = append(sought, writeback.Workload{Object: ch.Object})
		}
	}
	return writeback.Prepare(ctx, a.source.dir, sought, options)
}

func wanted(ch *change.Change) writeback.Workload {
	p := ch.Plan
	w := writeback.Workload{Object: ch.Object, Containers: map[string]writeback.Resources{}, Annotations: p.Annotations, NodeSelector: p.NodeSelector}
	for _, c := range p.Containers {
		if _, will := c.Written(); c.Advised && !c.Injected {
			w.Containers[c.Name] = writeback.Resources{Requests: workload.ResourcesOf(will.Requests), Limits: workload.ResourcesOf(will.Limits)}
		}
	}
	if _, will := p.Pod(); p.PodChanged() {
		w.Pod = writeback.Resources(will)
	}
	if ch.Scaler == nil {
		return w
	}
	w.Scalers = []writeback.Scaler{{Kind: ch.Scaler.Ref.Kind, Name: ch.Scaler.Ref.Name}}
	for _, r := range p.Retargets {
		t := r.Target
		w.Scalers[0].Metrics = append(w.Scalers[0].Metrics, writeback.Metric{
			Resource: string(t.Resource), Container: t.Container, From: int(cmp.Or(t.Percent, t.Suspended)), To: int(r.Utilization), AverageValue: *t.Quantity(r.ScalePoint),
		})
	}
	return w
}

func (a *applyCommand) printEdits(out io.Writer, edited []proposal) {
	files := map[string]bool{}
	for _, p := range edited {
		fmt.Fprintln(out, a.selected.name(p.Item.Ref))
		var rows [][]string
		for _, e := range p.Edits {
			rows, files[e.File] = append(rows, []string{e.String(), e.What, cmp.Or(e.Old, "none"), "→", e.New}), true
		}
		printer.Columns(out, "  ", rows)
		for _, warning := range slices.Concat(p.Plan.Warnings, p.Warnings) {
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
