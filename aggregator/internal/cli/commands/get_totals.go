package commands

import (
	"fmt"
	"io"
	"math"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/pkg/annotation"
)

func (s getReport) printTotal(out io.Writer) {
	t := s.Total
	fmt.Fprintf(out, "Total of %s, %d with advice:\n", format.Counted(t.Workloads, "workload"), t.Advised)
	rows := [][]string{
		{"CPU", format.Shift(t.Requested.CPU, t.Recommended.CPU, format.CPU), outcome(t.Freed.CPU, t.Requested.CPU, format.CPU)},
		{"Memory", format.Shift(t.Requested.Memory, t.Recommended.Memory, format.Memory), outcome(t.Freed.Memory, t.Requested.Memory, format.Memory)},
	}
	if t.Monthly != nil {
		rows = append(rows, s.moneyRow())
	}
	printer.Columns(out, "  ", rows)
	if t.Monthly != nil {
		printer.Prose(out, "", pricesNote(s.Prices))
	}
	if more := t.FreedWithHPA; more != (waste.Amounts{}) {
		fmt.Fprintf(out, "With --with-hpa, snug apply changes HPAs too: CPU %s, memory %s.\n",
			outcome(more.CPU, t.Requested.CPU, format.CPU), outcome(more.Memory, t.Requested.Memory, format.Memory))
	}
	if extra := t.TemplateExtra; extra != (waste.Amounts{}) {
		printer.Prose(out, "", fmt.Sprintf("Pods were resized in place. Made anew from their templates, they would request %s CPU and %s memory; snug apply mends that.",
			signed(extra.CPU, format.CPU), signed(extra.Memory, format.Memory)))
	}
	s.printHeld(out)
	s.printUnadvised(out)
}

func (s getReport) printUnadvised(out io.Writer) {
	u := s.Unadvised
	if u == nil || len(u.Causes) == 0 {
		return
	}
	fmt.Fprintf(out, "\nNo advice, of what running pods request: CPU %s, memory %s\n", shareOf(u.Amount.CPU, u.Of.CPU, format.CPU), shareOf(u.Amount.Memory, u.Of.Memory, format.Memory))
	rows := [][]string{{"CAUSE", "CPU", "MEMORY", "WHAT WOULD BRING ADVICE"}}
	for _, c := range u.Causes {
		rows = append(rows, []string{c.What, format.CPU(c.Amount.CPU), format.Memory(c.Amount.Memory), c.Remedy})
	}
	if printer.Columns(out, "  ", rows); u.Unread != "" {
		printer.Prose(out, "  ", "Bare pods and Jobs are not counted: "+u.Unread)
	}
}

func (s getReport) printHeld(out io.Writer) {
	t := s.Total
	if len(t.Held) == 0 {
		return
	}
	all := t.TotalHeld()
	fmt.Fprintf(out, "\nHeld back besides: CPU %s, memory %s", shareOf(all.CPU, t.Requested.CPU, format.CPU), shareOf(all.Memory, t.Requested.Memory, format.Memory))
	if t.Monthly != nil {
		fmt.Fprintf(out, ", worth %s a month", format.Money(t.Monthly.Held, s.Prices.Currency))
	}
	fmt.Fprintln(out)
	rows := [][]string{{"BY", "CPU", "MEMORY", "WHAT WOULD FREE IT"}}
	for _, h := range t.Held {
		rows = append(rows, []string{h.What, format.CPU(h.Amount.CPU), format.Memory(h.Amount.Memory), h.FreedBy})
	}
	printer.Columns(out, "  ", rows)
}

func (s getReport) moneyRow() []string {
	money := func(c cents) string { return format.Money(float64(c)/100, s.Prices.Currency) }
	requested, freed := cents(math.Round(100*s.Total.Monthly.Requested)), cents(math.Round(100*s.Total.Monthly.Freed))
	return []string{"A month", format.Shift(requested, requested-freed, money), outcome(freed, requested, money)}
}

type cents int64

// pricesNote says what the money rests on, or how to get any.
func pricesNote(p annotation.Prices) string {
	price := func(value float64) string { return format.Price(value, p.Currency) }
	switch {
	case p.CPU > 0 && p.Memory > 0:
		return fmt.Sprintf("At %s a core-hour and %s a GiB-hour.", price(p.CPU), price(p.Memory))
	case p.CPU > 0:
		return fmt.Sprintf("At %s a core-hour. Memory is not counted, since the policy has no mem-price.", price(p.CPU))
	case p.Memory > 0:
		return fmt.Sprintf("At %s a GiB-hour. CPU is not counted, since the policy has no cpu-price.", price(p.Memory))
	}
	return "To see money, set the policy keys cpu-price, mem-price and currency."
}

func shareOf[T ~int64](part, whole T, text func(T) string) string {
	if part == 0 {
		return "0"
	}
	return withShare(text(part), part, whole)
}

func signed[T ~int64](amount T, text func(T) string) string {
	switch {
	case amount < 0:
		return text(-amount) + " less"
	case amount == 0:
		return "the same"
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
