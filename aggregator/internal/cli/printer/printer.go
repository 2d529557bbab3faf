// Package printer writes tables, prose, amounts and CSV cells. Text from the cluster stays text in each.
package printer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// proseWidth is where sentences wrap.
const proseWidth = 100

// Inert keeps text from the cluster from steering the terminal or breaking a table.
func Inert(text string) string {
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

// Columns aligns rows as kubectl does.
func Columns(out io.Writer, indent string, rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Inert(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	columns.Flush()
	buffered := bufio.NewWriterSize(out, 64<<10)
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(buffered, indent+strings.TrimRight(line, " \n"))
	}
	buffered.Flush()
}

// Prose wraps text after a lead, and indents the later lines to match.
func Prose(out io.Writer, lead, text string) {
	line, indent := lead, strings.Repeat(" ", utf8.RuneCountInString(lead))
	for i, word := range strings.Fields(Inert(text)) {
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

// Data writes a value as "json" or "yaml".
func Data(out io.Writer, format string, value any) error {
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
