package commands

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
)

type applyCommand struct {
	*env
	selected selection
	options  apply.Options
	all, yes bool
	dryRun   string
	output   *outputFlag

	client *apply.Client
	failed error
}

func newApply(env *env) *cobra.Command {
	a := &applyCommand{env: env}
	cmd := &cobra.Command{
		Use:   "apply (TYPE/NAME ... | -l SELECTOR | --all)",
		Short: "Write the advice into workloads' templates",
		Long: `Show what the advice would change, ask, and patch the workloads' pod templates, which rolls their pods.
A workload that would be worse off is refused and left as it is; the others go on, and the exit status is 1.`,
		Example: `  snug apply deploy/web
  snug apply -n shop --all --dry-run
  snug apply deploy/web -o patch > resources.yaml
  snug apply deploy/web --node-selector pool=small
  snug apply deploy/web --undo`,
		ValidArgsFunction: env.completeWorkloads,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args) },
	}
	a.selected.addFlags(cmd)
	a.output = addOutputFlag(cmd, "patch")
	flags := cmd.Flags()
	flags.BoolVar(&a.all, "all", false, "Take every workload of the namespace")
	flags.BoolVarP(&a.yes, "yes", "y", false, "Do not ask")
	flags.StringVar(&a.dryRun, "dry-run", "none", "Change nothing: client only shows the diff, server also has the API server check it")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	flags.BoolVar(&a.options.Force, "force", false, "Apply even provisional advice that lowers, pods that no node could hold, and changes that a reconciler would revert")
	flags.BoolVar(&a.options.RaiseOnly, "raise-only", false, "Apply the increases and leave out the decreases")
	flags.BoolVar(&a.options.Undo, "undo", false, "Restore the values from before the last apply")
	flags.StringToStringVar(&a.options.NodeSelector, "node-selector", nil, "Also move the pods to the nodes with these labels, as key=value")
	cmd.MarkFlagsMutuallyExclusive("all", "selector")
	cmd.MarkFlagsMutuallyExclusive("undo", "node-selector")
	cmd.MarkFlagsMutuallyExclusive("undo", "raise-only")
	return cmd
}

func (a *applyCommand) run(ctx context.Context, args []string) (err error) {
	if a.dryRun != "none" && a.dryRun != "client" && a.dryRun != "server" {
		return fmt.Errorf("--dry-run is none, client or server, not %q", a.dryRun)
	}
	if err := a.selected.parse(a.env, args); err != nil {
		return err
	}
	if named := len(a.selected.named) > 0; named == (a.all || a.selected.query.Selector != "") {
		return errors.New("either name workloads, as in deploy/web, or select them with -l or --all")
	}
	if err := a.options.Validate(); err != nil {
		return err
	}
	if a.client, err = a.workloads(); err != nil {
		return err
	}
	a.options.ForSource = a.output.format == "patch"

	changes, err := a.prepare(ctx)
	switch {
	case err != nil:
	case a.options.ForSource:
		err = a.printPatches(changes)
	default:
		err = a.commit(ctx, changes)
	}
	if err != nil {
		return err
	}
	return a.failed
}

// prepare returns the changes that passed, and reports the rest.
func (a *applyCommand) prepare(ctx context.Context) ([]*apply.Change, error) {
	items, err := a.selected.items(ctx, a.env, a.client)
	if errors.Is(err, errReported) {
		a.failed = err
	} else if err != nil {
		return nil, err
	} else if len(items) == 0 {
		a.selected.printNoneFound(a.env)
	}
	var changes []*apply.Change
	batch, skipped := a.client.Batch(a.options), 0
	for _, item := range items {
		// Among many, a workload with nothing to apply is no failure.
		if len(a.selected.named) == 0 && (a.options.Undo && !item.Undoable || !a.options.Undo && item.NoAdvice != "") {
			skipped++
			continue
		}
		change, err := batch.Prepare(ctx, item.Ref)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			a.report(item, err)
			continue
		}
		changes = append(changes, change)
	}
	if skipped > 0 && a.options.Undo {
		fmt.Fprintf(a.ErrOut, "Skipped %s with nothing to undo.\n", printer.Counted(skipped, "workload"))
	} else if skipped > 0 {
		fmt.Fprintf(a.ErrOut, "Skipped %s with no advice: `snug get` says why.\n", printer.Counted(skipped, "workload"))
	}
	return changes, nil
}

func (a *applyCommand) report(item apply.Item, err error) {
	a.failed = errReported
	name := a.selected.name(item.Ref)
	switch refusal, refused := errors.AsType[*plan.Refusal](err); {
	case !refused:
		err = fmt.Errorf("%s: %w", name, err)
	case !refusal.Forceable:
		err = fmt.Errorf("%s refused: %w", name, err)
	case item.Advice.Provisional && !a.options.RaiseOnly && !a.options.Undo:
		err = fmt.Errorf("%s refused: %w (--force overrides this; --raise-only leaves out the decreases)", name, err)
	default:
		err = fmt.Errorf("%s refused: %w (--force overrides this)", name, err)
	}
	a.printError(err)
}

// printPatches keeps all else off the standard output, so that it can be saved or piped.
func (a *applyCommand) printPatches(changes []*apply.Change) error {
	for i, change := range changes {
		name := a.selected.name(change.Item.Ref)
		for _, warning := range change.Plan.Warnings {
			a.printWarning(name + ": " + warning)
		}
		patch, err := change.Patch()
		if err != nil {
			return err
		}
		if i > 0 {
			fmt.Fprintln(a.Out, "---")
		}
		if !change.Strategic() {
			fmt.Fprintf(a.Out, "# A JSON patch of %s: use `kubectl patch --type=json`, or give it a target in Kustomize.\n", name)
		}
		if _, err := a.Out.Write(patch); err != nil {
			return err
		}
	}
	return nil
}

func (a *applyCommand) commit(ctx context.Context, changes []*apply.Change) error {
	var pending []*apply.Change
	for _, change := range changes {
		a.printDiff(a.selected.name(change.Item.Ref), change)
		if change.Plan.Changed() {
			pending = append(pending, change)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	if a.dryRun == "none" && !a.yes {
		if err := a.confirm(ctx, fmt.Sprintf("Change %s? Pods will be replaced. [y/N] ", printer.Counted(len(pending), "workload"))); err != nil {
			return err
		}
	}
	done := "patched"
	if a.options.Undo {
		done = "restored"
	}
	for _, change := range pending {
		var err error
		var suffix string
		switch a.dryRun {
		case "client":
			suffix = " (dry run)"
		case "server":
			suffix, err = " (server dry run)", a.client.Try(ctx, change)
		default:
			err = a.client.Commit(ctx, change)
		}
		if err != nil {
			a.report(change.Item, err)
		} else {
			fmt.Fprintf(a.Out, "%s %s%s\n", a.selected.name(change.Item.Ref), done, suffix)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (a *applyCommand) confirm(ctx context.Context, question string) error {
	fmt.Fprint(a.ErrOut, question)
	answers := make(chan string, 1)
	go func() { // a read cannot be interrupted, and Ctrl-C must still end the program
		line, _ := bufio.NewReader(a.In).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(a.ErrOut)
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was changed (--yes skips the question)")
	}
	return nil
}
