package commands

import (
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

type killsCommand struct {
	*env
	selected  selection
	query     api.KillQuery
	since     string
	noHeaders bool
}

func newKills(env *env) *cobra.Command {
	k := &killsCommand{env: env}
	cmd := &cobra.Command{
		Use:   "kills",
		Short: "List the workloads that were OOM-killed",
		Long: `List the workloads that were OOM-killed or evicted for memory, the latest first, with a count for each.
A kill of a child process counts too, though its container goes on and Kubernetes shows nothing.
The kills come from the aggregator by port-forward.`,
		Example: `  snug kills -A
  snug kills -n shop -l team=checkout --since 12h
  snug kills -A --each -o csv`,
		Args: cobra.NoArgs,
	}
	k.selected.addFlags(cmd)
	output, flags := addOutputFlag(cmd, "json", "yaml", "csv"), cmd.Flags()
	flags.StringVar(&k.since, "since", api.DefaultKillSpan, "How far to look back, such as 90m, 12h or 14d")
	flags.BoolVar(&k.query.Each, "each", false, "List each kill, in place of each workload's count and last kill")
	flags.IntVar(&k.query.Limit, "limit", 500, "Most workloads to list; 0 lists all")
	flags.BoolVar(&k.noHeaders, "no-headers", false, "Leave out the header and the total")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		kills, err := k.read(cmd.Context())
		if err != nil {
			return err
		}
		defer k.printGaps(kills)
		switch {
		case output.isData():
			return printer.Data(k.Out, output.format, kills)
		case output.format == "csv":
			return k.printCSV(kills)
		case len(kills.Items) == 0:
			fmt.Fprintf(k.ErrOut, "No OOM kills found%s in the last %s.\n", k.where(), k.since)
		default:
			k.printTable(kills)
		}
		return nil
	}
	return cmd
}

func (k *killsCommand) read(ctx context.Context) (none api.Kills, err error) {
	if k.query.Limit < 0 {
		return none, fmt.Errorf("--limit is a number of workloads, or 0 for all, not %d", k.query.Limit)
	}
	if k.query.Since, err = api.ParseKillSpan(k.since); err != nil {
		return none, fmt.Errorf("--%w", err)
	}
	if err := k.selected.parse(k.env, nil); err != nil {
		return none, err
	}
	k.query.Namespace = k.selected.query.Namespace
	k.query.Selector, _ = labels.Parse(k.selected.query.Selector) // parse has checked it
	aggregator, err := k.aggregator()
	if err != nil {
		return none, err
	}
	return aggregator.Kills(ctx, k.query)
}

func (k *killsCommand) where() string {
	if k.selected.allNamespaces {
		return ""
	}
	return " in " + k.query.Namespace + " namespace"
}

// killRow is a workload with its last kill or, under --each, one kill.
type killRow struct {
	api.Kill
	api.KillCount
	gone bool
}

func (k *killsCommand) rows(kills api.Kills) (rows []killRow) {
	for _, w := range kills.Items {
		if !k.query.Each {
			rows = append(rows, killRow{w.Last, w.KillCount, w.Gone})
		}
		for _, kill := range w.Kills {
			rows = append(rows, killRow{kill, api.KillCount{Count: 1}, w.Gone})
		}
	}
	slices.SortStableFunc(rows, func(a, b killRow) int { return b.Time.Compare(a.Time) })
	return rows
}

func (k *killsCommand) printTable(kills api.Kills) {
	var table [][]string
	add := func(namespace string, cells ...string) {
		if k.selected.allNamespaces {
			cells = append([]string{namespace}, cells...)
		}
		table = append(table, cells)
	}
	switch {
	case k.noHeaders:
	case k.query.Each:
		add("NAMESPACE", "NAME", "TIME", "AGE", "CONTAINER", "LIMIT", "CAUSE")
	default:
		add("NAMESPACE", "NAME", "KILLS", "LAST", "CONTAINER", "LIMIT", "CAUSE")
	}
	for _, row := range k.rows(kills) {
		second, cause := killCountText(row.KillCount), killText(row.Cause)
		if k.query.Each {
			second = row.Time.UTC().Format(time.RFC3339)
		}
		if row.gone {
			cause += "; since deleted"
		}
		limit := format.OrNone(row.Limit, format.ExactMemory)
		add(row.Workload.Namespace, workloads.Name(row.Workload), second, format.Ago(row.Time, kills.Now), row.Container, limit, cause)
	}
	printer.Columns(k.Out, "", table)
	if k.noHeaders {
		return
	}
	total := format.Counted(kills.Count, "kill")
	if kills.AtLeast {
		total = "At least " + total
	}
	fmt.Fprintf(k.Out, "\n%s of %s in the last %s.\n", total, format.Counted(kills.Workloads, "workload"), k.since)
}

func killCountText(c api.KillCount) string {
	if c.AtLeast {
		return strconv.Itoa(c.Count) + "+"
	}
	return strconv.Itoa(c.Count)
}

func (k *killsCommand) printCSV(kills api.Kills) error {
	var table [][]string
	if !k.noHeaders {
		table = append(table, strings.Fields("namespace kind name kills at_least time container cause limit_bytes usage_bytes gone"))
	}
	for _, row := range k.rows(kills) {
		w := row.Workload
		table = append(table, []string{
			format.CSVText(w.Namespace), format.CSVText(w.Kind), format.CSVText(w.Name), strconv.Itoa(row.Count), strconv.FormatBool(row.AtLeast),
			row.Time.UTC().Format(time.RFC3339), format.CSVText(row.Container), format.CSVText(string(row.Cause)),
			numberCell(row.Limit), numberCell(row.Usage), strconv.FormatBool(row.gone),
		})
	}
	return csv.NewWriter(k.Out).WriteAll(table)
}

// printGaps says, in every format, what the list leaves out.
func (k *killsCommand) printGaps(kills api.Kills) {
	if len(kills.Items) < kills.Workloads {
		k.printWarning(fmt.Sprintf("the list is cut: it has the %d killed last, of %s. --limit=0 lists all",
			len(kills.Items), format.Counted(kills.Workloads, "workload")))
	}
	if !kills.KeptSince.IsZero() {
		k.printWarning("kills are kept for " + duration.HumanDuration(kills.Now.Sub(kills.KeptSince)) + ", so earlier ones are missing")
	}
	var partial []string
	for _, w := range kills.Items {
		if w.AtLeast {
			partial = append(partial, k.selected.name(w.Ref))
		}
	}
	if len(partial) > 0 {
		k.printWarning(format.Some(partial) + ": there may have been more kills, which are no longer kept")
	}
}
