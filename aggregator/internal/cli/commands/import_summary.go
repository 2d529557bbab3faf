package commands

import (
	"fmt"
	"io"
	"math"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/promimport"
)

func (c *importCommand) printSummary(s promimport.Summary) {
	verb := "Imported"
	if c.dryRun {
		verb = "Would import"
	}
	if s.Workloads > 0 {
		fmt.Fprintf(c.Out, "%s %s of %s, with %s and %s.\n", verb, lengthOfImport(s),
			format.Counted(s.Workloads, "workload"), format.Counted(s.Containers, "container"), format.Counted(s.Kills, "OOM kill"))
	}
	if s.Reported > 0 {
		fmt.Fprintf(c.Out, "Left out %d of the containers' %d hours, because the agents have them.\n", s.Reported, s.Reported+s.Taken)
	}
	list := func(pattern string, findings []promimport.Finding) {
		for _, f := range findings {
			example := f.Example
			if f.Count > 1 {
				example = "such as " + example
			}
			fmt.Fprintln(c.Out, format.Printable(fmt.Sprintf(pattern, format.Counted(f.Count, f.Noun), example, f.Why)))
		}
	}
	list("Skipped %s (%s): %s.", s.Skipped)
	list("For %s (%s), %s.", s.Notes)
	if s.Workloads > 0 && !c.dryRun {
		fmt.Fprintln(c.Out, "See the advice with `snug get -A`. No limit is lowered until the agents have seen a whole warm-up.")
	}
}

func lengthOfImport(s promimport.Summary) string {
	hours := s.To.Sub(s.From).Hours()
	if hours < 48 {
		return format.Counted(int(hours), "hour")
	}
	return format.Counted(int(math.Round(hours/24)), "day")
}

// A progressBar is one line on a terminal, and a line for each tenth in a log.
type progressBar struct {
	out      io.Writer
	terminal bool
	percent  int
}

func newProgressBar(out io.Writer) *progressBar {
	bar := &progressBar{out: out, terminal: printers.IsTerminal(out)}
	bar.show(0)
	return bar
}

func (b *progressBar) show(share float64) {
	const width = 40
	percent := int(math.Round(100 * share))
	if filled := percent * width / 100; b.terminal {
		fmt.Fprintf(b.out, "\r[%s%s] %3d%%", strings.Repeat("=", filled), strings.Repeat(" ", width-filled), percent)
	} else if percent/10 > b.percent/10 {
		fmt.Fprintf(b.out, "read %d%%\n", percent)
	}
	b.percent = percent
}

func (b *progressBar) clear() {
	if b.terminal {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}
