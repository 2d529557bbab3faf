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
	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// arrangement is how `snug get` groups, sorts and labels its rows.
type arrangement struct {
	byText, orderText string
	waste.Arrangement
}

func (a *arrangement) addFlags(cmd *cobra.Command) {
	var orders []string
	for _, order := range waste.Orders {
		orders = append(orders, string(order))
	}
	cmd.Flags().StringVar(&a.byText, "by", "", "Add up by namespace, or by label:KEY (the workload's label, else its namespace's)")
	cmd.Flags().StringVar(&a.orderText, "sort-by", string(waste.Waste), "What to put first: "+strings.Join(orders, ", "))
	cmd.Flags().StringSliceVarP(&a.LabelKeys, "label-columns", "L", nil, "Labels to show as columns: the workload's, else its namespace's")
	completeWith(cmd, "sort-by", orders...)
	completeWith(cmd, "by", "namespace", "label:")
}

func completeWith(cmd *cobra.Command, flag string, words ...string) {
	directive := cobra.ShellCompDirectiveNoFileComp
	if slices.Contains(words, "label:") {
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, directive)))
}

func (a *arrangement) parse() (err error) {
	if a.By, err = group.Parse(a.byText); err != nil {
		return err
	}
	if a.By != "" && len(a.LabelKeys) > 0 {
		return errors.New("-L labels workloads, and --by shows groups in their place: give one of them")
	}
	for _, key := range a.LabelKeys {
		if err := group.CheckKey(key); err != nil {
			return err
		}
	}
	a.Order, err = waste.ParseOrder(a.orderText)
	return err
}

func (a *arrangement) report(ctx context.Context, env *env, client *workloads.Client, namespace string, items []workloads.Item) (r getReport, err error) {
	var namespaces waste.Namespaces
	if a.NeedsNamespaces() {
		if namespaces, err = waste.ReadNamespaces(ctx, client, namespace); err != nil {
			env.printWarning("only the workloads' own labels count, since their namespace's cannot be read: " + err.Error())
		}
	}
	workloads.Sort(items)
	r.Report = waste.ReportOn(items, env.pause(ctx, client.Clients))
	err = r.Arrange(a.Arrangement, namespaces)
	return r, err
}

// labelHeader is as in kubectl: the key without its prefix.
func labelHeader(key string) string { return strings.ToUpper(key[strings.LastIndexByte(key, '/')+1:]) }

func groupHeader(by group.By) string { return labelHeader(cmp.Or(by.Key(), string(by))) }

// groupName is kubectl's word for the unlabelled, which no label can have for a value.
func groupName(name string) string { return cmp.Or(name, "<none>") }

func (s getReport) printGroups(out io.Writer, headers bool) {
	var rows [][]string
	add := func(lead, frees, held []string, money ...string) {
		if s.Total.Monthly != nil {
			frees, held = append(frees, money[0]), append(held, money[1])
		}
		rows = append(rows, slices.Concat(lead, frees, held))
	}
	if headers {
		add([]string{groupHeader(s.By), "WORKLOADS", "CPU", "MEMORY"}, []string{"FREES CPU", "FREES MEMORY"}, []string{"HELD CPU", "HELD MEMORY"},
			"FREES/MONTH", "HELD/MONTH")
	}
	amounts := func(a waste.Amounts) []string { return []string{format.CPU(a.CPU), format.Memory(a.Memory)} }
	for _, g := range s.Groups {
		monthly := cmp.Or(g.Monthly, &waste.Monthly{})
		add([]string{
			groupName(g.Name), strconv.Itoa(g.Workloads),
			format.Shift(g.Requested.CPU, g.Recommended.CPU, format.CPU), format.Shift(g.Requested.Memory, g.Recommended.Memory, format.Memory),
		}, amounts(g.Freed), amounts(g.TotalHeld()), format.Money(monthly.Freed, s.Prices.Currency), format.Money(monthly.Held, s.Prices.Currency))
	}
	printer.Columns(out, "", rows)
	if headers {
		fmt.Fprintln(out)
		s.printTotal(out)
	}
}
