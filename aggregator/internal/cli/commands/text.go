package commands

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/unit"
)

// proseWidth is where sentences wrap.
const proseWidth = 100

// inert keeps text from the cluster from steering the terminal or breaking a table.
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return utf8.RuneError
		}
		return r
	}, text)
}

// printColumns aligns rows as kubectl does.
func printColumns(out io.Writer, indent string, rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, indent+strings.TrimRight(line, " \n"))
	}
}

// printProse wraps text after a lead, and indents the later lines to match.
func printProse(out io.Writer, lead, text string) {
	line, indent := lead, strings.Repeat(" ", utf8.RuneCountInString(lead))
	for i, word := range strings.Fields(inert(text)) {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line+word) >= proseWidth:
			fmt.Fprintln(out, line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	if line != lead {
		fmt.Fprintln(out, line)
	}
}

func printData(out io.Writer, format string, value any) error {
	text, err := json.MarshalIndent(value, "", "    ")
	text = append(text, '\n')
	if err == nil && format == "yaml" {
		text, err = yaml.JSONToYAML(text)
	}
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}

// outputFlag is -o, checked before anything is read.
type outputFlag struct {
	format  string
	allowed []string
}

func addOutputFlag(cmd *cobra.Command, allowed ...string) *outputFlag {
	flag := &outputFlag{allowed: allowed}
	cmd.Flags().VarP(flag, "output", "o", "Output format: "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return flag
}

func (f *outputFlag) String() string { return f.format }
func (f *outputFlag) Type() string   { return "string" }
func (f *outputFlag) isData() bool   { return f.format == "json" || f.format == "yaml" }

func (f *outputFlag) Set(format string) error {
	if !slices.Contains(f.allowed, format) {
		return fmt.Errorf("the formats are %s", strings.Join(f.allowed, ", "))
	}
	f.format = format
	return nil
}

// style is a terminal's code for a look. No meaning rests on one alone.
type style string

const (
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (e *env) styled(s style, text string) string {
	if !printers.AllowsColorOutput(e.Out) {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// cpuText and memoryText are exact for the amounts that people write, and rounded for the rest.
func cpuText(m unit.Millicores) string {
	if m%unit.Core != 0 && max(m, -m) > 10*unit.Core {
		return strconv.FormatFloat(float64(m)/float64(unit.Core), 'f', 1, 64)
	}
	return m.String()
}

func memoryText(b unit.Bytes) string {
	switch size := max(b, -b); {
	case size%unit.Gi == 0, size < 10*unit.Gi && size%unit.Mi == 0:
		return b.String()
	case size >= 10*unit.Gi:
		return strconv.FormatFloat(float64(b)/float64(unit.Gi), 'f', 1, 64) + "Gi"
	case size >= unit.Mi:
		return strconv.FormatFloat(float64(b)/float64(unit.Mi), 'f', 0, 64) + "Mi"
	}
	return strconv.FormatFloat(float64(b)/float64(unit.Ki), 'f', 0, 64) + "Ki"
}

func orNone[T ~int64](amount T, text func(T) string) string {
	if amount == 0 {
		return "none"
	}
	return text(amount)
}

// shift is "1 → 250m", or just "1" if that stays.
func shift[T ~int64](from, to T, text func(T) string) string {
	if from == to {
		return orNone(from, text)
	}
	return orNone(from, text) + " → " + orNone(to, text)
}

func counted[T int | uint64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func ago(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) + " ago" }
