// Package printer writes tables, prose and Markdown. Text from the cluster stays text in each.
package printer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
)

// proseWidth is where sentences wrap.
const proseWidth = 100

// Columns aligns rows as kubectl does.
func Columns(out io.Writer, indent string, rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = format.Printable(cell)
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
	for i, word := range strings.Fields(format.Printable(text)) {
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
func Data(out io.Writer, syntax string, value any) error {
	text, err := json.MarshalIndent(value, "", "    ")
	text = append(text, '\n')
	if err == nil && syntax == "yaml" {
		text, err = yaml.JSONToYAML(text)
	}
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}
