package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	shownKills = 10
	// leastOutline is the number of hours below which a timeline says nothing.
	leastOutline = 3
)

// explanation is one workload's advice with the history behind it, if the aggregator could be reached.
type explanation struct {
	workloadSummary
	History []api.ContainerHistory `json:"history,omitempty"`
}

func newExplain(env *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain TYPE/NAME",
		Short: "Show how a workload's advice came about",
		Long: `Show how each number came about, with the distribution of usage and the OOM kills.
The history comes from the aggregator by port-forward. Without that right, the numbers and reasons are still shown.`,
		Example:           "  snug explain deploy/web\n  snug explain pod/db-0 -o json",
		ValidArgsFunction: env.completeWorkloads,
	}
	output := addOutputFlag(cmd, "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var selected selection
		if err := selected.parse(env, args); err != nil {
			return err
		}
		if len(selected.named) != 1 {
			return errors.New("name one workload, as in deploy/web")
		}
		client, err := env.workloads()
		if err != nil {
			return err
		}
		items, err := selected.items(cmd.Context(), env, client)
		if err != nil {
			return err
		}
		x := explanation{workloadSummary: summarizeWorkload(items[0])}
		history, err := env.history(cmd.Context(), items[0].Ref)
		if err != nil {
			env.printWarning("no usage to show: " + err.Error())
		}
		x.History, x.Notes = history.Containers, slices.Concat(x.Notes, history.Notes)
		if output.isData() {
			return printer.Data(env.Out, output.format, x)
		}
		env.printExplanation(x, time.Now())
		return nil
	}
	return cmd
}

func (e *env) history(ctx context.Context, ref workload.Ref) (api.History, error) {
	aggregator, err := e.aggregator()
	if err != nil {
		return api.History{}, err
	}
	return aggregator.History(ctx, ref)
}

func (e *env) printExplanation(x explanation, now time.Time) {
	fmt.Fprintf(e.Out, "%s in %s, %s\n", e.styled(bold, apply.Name(x.item.Ref)), x.Namespace, podsText(x.item))
	switch wait := x.SettlesAt.Sub(now); {
	case x.NoAdvice != "":
		printer.Prose(e.Out, "", "No advice: "+x.NoAdvice+".")
	case x.item.RequestsOnly:
		printer.Prose(e.Out, "", "The advice is in Crane's format, which has requests and no reasons. Limits keep their ratio to the requests.")
	case x.Provisional && wait > 0:
		printer.Prose(e.Out, "", "The advice is provisional for "+duration.HumanDuration(wait)+" more: it rests on little history.")
	case x.Provisional:
		printer.Prose(e.Out, "", "The advice is provisional: it rests on little history.")
	}

	for _, note := range x.Notes {
		printer.Prose(e.Out, "! ", note)
	}
	for _, c := range x.Containers {
		var h api.ContainerHistory
		if i := slices.IndexFunc(x.History, func(h api.ContainerHistory) bool { return h.Name == c.Name }); i >= 0 {
			h = x.History[i]
		}
		fmt.Fprintf(e.Out, "\n%s%s\n", e.styled(bold, "Container "+printer.Inert(c.label())), sampled(c, h, now))
		e.printCPU(c, h)
		e.printMemory(c, h)
		e.printKills(c, h.Kills, now)
	}

	e.printScaling(x)
	if len(x.Warnings) > 0 || x.Blocked != "" {
		fmt.Fprintf(e.Out, "\n%s\n", e.styled(bold, "When it is applied"))
		for _, warning := range x.Warnings {
			printer.Prose(e.Out, "  ! ", warning)
		}
		if x.Blocked != "" {
			printer.Prose(e.Out, "  ! ", "refused: "+x.Blocked)
		}
	}
}

func sampled(c containerSummary, h api.ContainerHistory, now time.Time) (text string) {
	if c.Injected {
		text = ", injected"
	}
	if c.Template != nil {
		text += ", resized in place from " + plan.Describe(*c.Template)
	}
	if h.FirstSample.IsZero() {
		return text
	}
	return fmt.Sprintf("%s: %s of history, last sampled %s", text, duration.HumanDuration(h.LastSample.Sub(h.FirstSample)), printer.Ago(h.LastSample, now))
}

func (e *env) printCPU(c containerSummary, h api.ContainerHistory) {
	pick := func(r unit.Resources) unit.Millicores { return r.CPU }
	marks := printAmounts(e, "CPU", c, c.Reason.CPU, pick, printer.CPU)
	if len(h.CPUMinutes) == 0 {
		return
	}
	text := func(value float64) string { return printer.CPU(unit.Millicores(value + 0.5)) }
	marks = append(marks, mark{max(quantileOf(h.CPUMinutes, 0.5), 1), "median " + text(quantileOf(h.CPUMinutes, 0.5))})
	all := slices.Concat(h.CPUMinutes, h.CPUSeconds)
	slices.SortFunc(all, func(a, b api.Bin) int { return cmp.Compare(a.Value, b.Value) })
	axis := newLogAxis(all, marks, 1)

	fmt.Fprintln(e.Out)
	facts := "Minutes: p99 " + text(quantileOf(h.CPUMinutes, 0.99)) + ", highest about " + text(quantileOf(h.CPUMinutes, 1)) + "."
	if len(h.CPUSeconds) > 0 {
		e.printChart("seconds", axis.bars(h.CPUSeconds, chartHeight/2))
		facts += " Seconds: p99 " + text(quantileOf(h.CPUSeconds, 0.99)) + ", highest about " + text(quantileOf(h.CPUSeconds, 1)) + "."
	}
	e.printChart("minutes", axis.bars(h.CPUMinutes, chartHeight))
	e.printRuler(axis.ruler(marks))
	e.printTimeline(h.Hours, func(hour api.Hour) int64 { return hour.CPUHighMillicores }, nil)
	if h.Startup.CPU > 0 {
		facts += " Start-up: " + printer.CPU(h.Startup.CPU) + "."
	}
	if h.Throttled > 0 {
		facts += fmt.Sprintf(" Throttled in %.2g%% of periods.", min(100*h.Throttled, 99))
	}
	printer.Prose(e.Out, chartMargin, facts)
}

func (e *env) printMemory(c containerSummary, h api.ContainerHistory) {
	pick := func(r unit.Resources) unit.Bytes { return r.Memory }
	marks := printAmounts(e, "Memory", c, c.Reason.Memory, pick, printer.Memory)
	if len(h.Memory) == 0 {
		return
	}
	text := func(value float64) string { return printer.Memory(unit.Bytes(value)) }
	marks = append(marks, mark{max(quantileOf(h.Memory, 0.5), 1), "median " + text(quantileOf(h.Memory, 0.5))})
	axis := newLogAxis(h.Memory, marks, float64(unit.Mi))

	fmt.Fprintln(e.Out)
	e.printChart("in use", axis.bars(h.Memory, chartHeight))
	e.printRuler(axis.ruler(marks))
	e.printTimeline(h.Hours, func(hour api.Hour) int64 { return hour.MemoryPeakBytes }, h.Kills)
	// The hours have the exact peak, start-up included, as the peak without page cache does.
	var highest int64
	for _, hour := range h.Hours {
		highest = max(highest, hour.MemoryPeakBytes)
	}
	facts := "Working set: p99 " + text(min(quantileOf(h.Memory, 0.99), float64(highest))) + ", highest " + printer.Memory(max(unit.Bytes(highest), h.Unreclaimable)) + "."
	if h.Unreclaimable > 0 {
		facts += " Without page cache: " + printer.Memory(h.Unreclaimable) + "."
	}
	if h.Startup.Memory > 0 {
		facts += " Start-up: " + printer.Memory(h.Startup.Memory) + "."
	}
	printer.Prose(e.Out, chartMargin, facts)
}

// printAmounts prints one resource's numbers and reason, and returns the numbers as marks for its chart.
func printAmounts[T ~int64](e *env, name string, c containerSummary, reason string, pick func(unit.Resources) T, text func(T) string) (marks []mark) {
	line := fmt.Sprintf("\n  %s", e.styled(bold, fmt.Sprintf("%-8s", name)))
	for _, amount := range []struct {
		what     string
		from, to T
	}{
		{"request", pick(c.Current.Requests), pick(c.Recommended.Requests)},
		{"limit", pick(c.Current.Limits), pick(c.Recommended.Limits)},
	} {
		if c.unknown {
			amount.from = amount.to
		}
		line += "  " + amount.what + " " + printer.Shift(amount.from, amount.to, text) + " "
		if amount.from > 0 && !c.unknown {
			marks = append(marks, mark{float64(amount.from), amount.what + " " + text(amount.from)})
		}
		if amount.to > 0 && (amount.to != amount.from || c.unknown) {
			marks = append(marks, mark{float64(amount.to), "new " + amount.what + " " + text(amount.to)})
		}
	}
	fmt.Fprintln(e.Out, strings.TrimRight(line, " "))
	printer.Prose(e.Out, chartMargin, reason)
	return marks
}

const chartMargin = "            "

// printChart puts the label beside the last row.
func (e *env) printChart(label string, rows []string) {
	for i, row := range rows {
		margin := chartMargin
		if i == len(rows)-1 {
			margin = fmt.Sprintf("%*s  ", len(chartMargin)-2, label)
		}
		fmt.Fprintln(e.Out, margin+e.styled(cyan, row))
	}
}

func (e *env) printRuler(rows []string) {
	for _, row := range rows {
		fmt.Fprintln(e.Out, chartMargin+row)
	}
}

func (e *env) printTimeline(hours []api.Hour, value func(api.Hour) int64, kills []api.Kill) {
	if len(hours) < leastOutline {
		return
	}
	outline, crosses := timeline(hours, value, kills)
	e.printChart("over "+duration.ShortHumanDuration(hours[len(hours)-1].Start.Add(time.Hour).Sub(hours[0].Start)), []string{outline})
	if crosses != "" {
		fmt.Fprintf(e.Out, "%*s  %s\n", len(chartMargin)-2, "kills", e.styled(red, crosses))
	}
}

func (e *env) printKills(c containerSummary, kills []api.Kill, now time.Time) {
	if last := c.LastOOM; len(kills) == 0 && last != nil {
		kills = []api.Kill{{Time: last.Time, Cause: last.Cause, Limit: last.Limit}}
	}
	if len(kills) == 0 {
		return
	}
	fmt.Fprintf(e.Out, "\n  %s\n", e.styled(bold, "OOM kills"))
	var rows [][]string
	for _, kill := range slices.Backward(kills[max(len(kills)-shownKills, 0):]) {
		row := []string{kill.Time.UTC().Format("2006-01-02 15:04:05 MST"), printer.Ago(kill.Time, now), killText(kill.Cause), "limit " + printer.OrNone(kill.Limit, printer.Memory)}
		if kill.Usage > 0 {
			row = append(row, "using "+printer.Memory(kill.Usage))
		}
		rows = append(rows, row)
	}
	printer.Columns(e.Out, chartMargin, rows)
	if earlier := len(kills) - shownKills; earlier > 0 {
		fmt.Fprintf(e.Out, "%sand %d earlier\n", chartMargin, earlier)
	}
}
