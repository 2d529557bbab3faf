package commands

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/savings"
)

// shownChanges is the limit for formats that people read.
const shownChanges = 50

type savingsFlags struct {
	selection
	since, by, order string
	limit            int
	noHeaders        bool
	output           *outputFlag
}

func newSavings(env *env) *cobra.Command {
	var f savingsFlags
	cmd := &cobra.Command{
		Use:   "savings [TYPE[/NAME] ...]",
		Short: "List changes of size, and what each has saved",
		Long: `List each change of a container's requests, by whatever route it was made, with the requests that it has freed
since and the kills and throttling before and after. Increases count against the total. Scaling and deleting save nothing.
It reaches the aggregator by port-forward.`,
		Example: `  snug savings -A
  snug savings -A --since 2026-01-01 --by label:team -o markdown
  snug savings deploy/web --since 13mo
  snug savings -n shop --by day -o csv`,
		ValidArgsFunction: env.completeWorkloads,
	}
	f.addFlags(cmd)
	f.output = addOutputFlag(cmd, "json", "yaml", "csv", "markdown")
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "30d", "Count the changes since then: an age such as 12h, 30d, 6w or 13mo, a date in UTC, or an RFC 3339 time")
	flags.StringVar(&f.by, "by", "", "Add up by namespace or label:KEY; or with day, show what was requested, advised and used each day")
	flags.StringVar(&f.order, "sort-by", string(savings.Newest), "What to put first: time for the newest, or saved for the largest either way")
	flags.IntVar(&f.limit, "limit", 0, fmt.Sprintf("Most changes to list, or 0 for all; totals always cover all (default %d in a table or Markdown)", shownChanges))
	flags.BoolVar(&f.noHeaders, "no-headers", false, "Leave out the header and the totals")
	completeWith(cmd, "by", "namespace", "label:", "day")
	completeWith(cmd, "sort-by", string(savings.Newest), string(savings.Largest))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query, err := f.query(cmd, env, args)
		if err != nil {
			return err
		}
		aggregator, err := env.aggregator()
		if err != nil {
			return err
		}
		found, err := aggregator.Savings(cmd.Context(), query)
		if err != nil {
			return err
		}
		return f.print(env, savingsReport{found, query, f.allNamespaces})
	}
	return cmd
}

func (f *savingsFlags) query(cmd *cobra.Command, env *env, args []string) (q api.SavingsQuery, err error) {
	if q.Since, err = api.ParseSince(f.since, time.Now()); err != nil {
		return q, fmt.Errorf("--%w", err)
	}
	if q.Days = f.by == "day"; !q.Days {
		if q.By, err = group.Parse(f.by); err != nil {
			return q, fmt.Errorf("%w; or day", err)
		}
	}
	if q.Order, q.Limit = savings.Order(f.order), f.limit; !cmd.Flags().Changed("limit") && !f.output.isData() {
		switch {
		case f.by != "":
			q.Limit = 1 // none is shown
		case f.output.format != "csv":
			q.Limit = shownChanges
		}
	}
	if err := cmp.Or(q.Check(), f.parse(env, args)); err != nil {
		return q, err
	}
	q.Namespace, q.Selector, q.Kinds = f.selection.query.Namespace, f.selection.query.Selector, f.selection.query.Kinds
	for _, ref := range f.named { // a workload is not looked up, since it may be gone
		if ref.Kind == "Pod" || ref.IsIntermediate() {
			client, err := env.workloads()
			if err == nil {
				ref, err = client.Owner(cmd.Context(), ref)
			}
			if err != nil {
				return q, err
			}
		}
		q.Workloads = append(q.Workloads, ref)
	}
	return q, nil
}

func (f *savingsFlags) print(env *env, r savingsReport) error {
	if r.Unreadable > 0 {
		env.printWarning(fmt.Sprintf("the figures lack %s that could not be read: see `snug status`", format.Counted(r.Unreadable, "stored value")))
	}
	if cut := r.cut(); cut != "" && (f.output.format == "csv" || f.output.isData() || f.noHeaders) {
		env.printWarning(cut)
	}
	switch {
	case f.output.isData():
		return printer.Data(env.Out, f.output.format, r.Savings)
	case f.output.format == "csv":
		return r.printCSV(env.Out, !f.noHeaders)
	case f.output.format == "markdown":
		r.printMarkdown(env.Out)
	default:
		r.printTable(env.Out, !f.noHeaders)
	}
	return nil
}
