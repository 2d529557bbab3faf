package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/pkg/unit"
)

func (e *env) printCPU(c waste.Container, h api.ContainerHistory, now time.Time) {
	pick := func(r unit.Resources) unit.Millicores { return r.CPU }
	marks := printAmounts(e, "CPU", c, c.Reason.CPU, pick, unit.Millicores.String)
	if len(h.CPUMinutes) == 0 {
		return
	}
	text := func(value float64) string { return unit.Millicores(value + 0.5).String() }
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
	e.printTimeline(h.Hours, now, func(hour api.Hour) int64 { return hour.CPUHighMillicores }, nil)
	if h.Startup.CPU > 0 {
		facts += " Start-up: " + h.Startup.CPU.String() + "."
	}
	if h.Throttled > 0 {
		facts += fmt.Sprintf(" Throttled in %.2g%% of periods.", min(100*h.Throttled, 99))
	}
	printer.Prose(e.Out, chartMargin, facts)
}

func (e *env) printMemory(c waste.Container, h api.ContainerHistory, now time.Time) {
	pick := func(r unit.Resources) unit.Bytes { return r.Memory }
	marks := printAmounts(e, "Memory", c, c.Reason.Memory, pick, format.ExactMemory)
	if len(h.Memory) == 0 {
		return
	}
	text := func(value float64) string { return format.ExactMemory(unit.Bytes(value)) }
	marks = append(marks, mark{max(quantileOf(h.Memory, 0.5), 1), "median " + text(quantileOf(h.Memory, 0.5))})
	axis := newLogAxis(h.Memory, marks, float64(unit.Mi))

	fmt.Fprintln(e.Out)
	e.printChart("in use", axis.bars(h.Memory, chartHeight))
	e.printRuler(axis.ruler(marks))
	e.printTimeline(h.Hours, now, func(hour api.Hour) int64 { return hour.MemoryPeakBytes }, h.Kills)
	// The hours have the exact peak, start-up included. Memory without page cache is part of the working set.
	highest := int64(h.Unreclaimable)
	for _, hour := range h.Hours {
		highest = max(highest, hour.MemoryPeakBytes)
	}
	facts := "Working set: p99 " + text(min(quantileOf(h.Memory, 0.99), float64(highest))) + ", highest " + text(float64(highest)) + "."
	if h.Unreclaimable > 0 {
		facts += " Without page cache: " + format.ExactMemory(h.Unreclaimable) + "."
	}
	if h.Startup.Memory > 0 {
		facts += " Start-up: " + format.ExactMemory(h.Startup.Memory) + "."
	}
	printer.Prose(e.Out, chartMargin, facts)
}

// printAmounts prints one resource's numbers and reason, and returns the numbers as marks for its chart.
func printAmounts[T ~int64](e *env, name string, c waste.Container, reason string, pick func(unit.Resources) T, text func(T) string) (marks []mark) {
	line := fmt.Sprintf("\n  %s", e.styled(bold, fmt.Sprintf("%-8s", name)))
	for _, amount := range []struct {
		what     string
		from, to T
	}{
		{"request", pick(c.Current.Requests), pick(c.Recommended.Requests)},
		{"limit", pick(c.Current.Limits), pick(c.Recommended.Limits)},
	} {
		if c.Unknown {
			amount.from = amount.to
		}
		line += "  " + amount.what + " " + format.Shift(amount.from, amount.to, text) + " "
		if amount.from > 0 && !c.Unknown {
			marks = append(marks, mark{float64(amount.from), amount.what + " " + text(amount.from)})
		}
		if amount.to > 0 && (amount.to != amount.from || c.Unknown) {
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

func (e *env) printTimeline(hours []api.Hour, now time.Time, value func(api.Hour) int64, kills []api.Kill) {
	if len(hours) < leastOutline {
		return
	}
	outline, crosses := timeline(hours, now, value, kills)
	e.printChart("over "+duration.ShortHumanDuration(spanOf(hours, now)), []string{outline})
	if imported, _ := timeline(hours, now, oneIfImported, nil); imported != "" {
		fmt.Fprintf(e.Out, "%*s  %s\n", len(chartMargin)-2, "imported", strings.ReplaceAll(imported, "█", "─"))
	}
	if crosses != "" {
		fmt.Fprintf(e.Out, "%*s  %s\n", len(chartMargin)-2, "kills", e.styled(red, crosses))
	}
}

func oneIfImported(h api.Hour) int64 {
	if h.Imported {
		return 1
	}
	return 0
}
