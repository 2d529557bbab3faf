package commands

import (
	"fmt"
	"io"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
)

func (t totals) print(out io.Writer) {
	fmt.Fprintf(out, "Total of %s, %d with advice:\n", printer.Counted(t.Workloads, "workload"), t.Advised)
	printer.Columns(out, "  ", [][]string{
		{"CPU", printer.Shift(t.Requested.CPU, t.Recommended.CPU, printer.CPU), outcome(t.Freed.CPU, t.Requested.CPU, printer.CPU)},
		{"Memory", printer.Shift(t.Requested.Memory, t.Recommended.Memory, printer.Memory), outcome(t.Freed.Memory, t.Requested.Memory, printer.Memory)},
	})
	if more := t.FreedWithHPA; more != (amounts{}) {
		fmt.Fprintf(out, "With --with-hpa, snug apply changes HPAs too: CPU %s, memory %s besides.\n",
			outcome(more.CPU, t.Requested.CPU, printer.CPU), outcome(more.Memory, t.Requested.Memory, printer.Memory))
	}
	if extra := t.TemplateExtra; extra != (amounts{}) {
		printer.Prose(out, "", fmt.Sprintf("Pods were resized in place. Made anew from their templates, they would request %s CPU and %s memory; snug apply mends that.",
			signed(extra.CPU, printer.CPU), signed(extra.Memory, printer.Memory)))
	}
	if len(t.Held) == 0 {
		return
	}
	all := t.totalHeld()
	fmt.Fprintf(out, "\nHeld back besides: CPU %s, memory %s\n", shareOf(all.CPU, t.Requested.CPU, printer.CPU), shareOf(all.Memory, t.Requested.Memory, printer.Memory))
	rows := [][]string{{"BY", "CPU", "MEMORY", "WHAT WOULD FREE IT"}}
	for _, h := range t.Held {
		rows = append(rows, []string{h.What, printer.CPU(h.Amount.CPU), printer.Memory(h.Amount.Memory), h.FreedBy})
	}
	printer.Columns(out, "  ", rows)
}

func shareOf[T ~int64](part, whole T, text func(T) string) string {
	if part == 0 {
		return "0"
	}
	return withShare(text(part), part, whole)
}

func signed[T ~int64](amount T, text func(T) string) string {
	if amount < 0 {
		return text(-amount) + " less"
	}
	return text(amount) + " more"
}

func outcome[T ~int64](freed, of T, text func(T) string) string {
	switch {
	case freed > 0:
		return fmt.Sprintf("frees %s (%.0f%%)", text(freed), 100*float64(freed)/float64(of))
	case freed < 0:
		return "takes " + text(-freed) + " more"
	}
	return "no change"
}
