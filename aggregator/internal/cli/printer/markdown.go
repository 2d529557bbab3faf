package printer

import (
	"fmt"
	"io"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
)

// markup is what starts emphasis, code, a link, HTML or a cell, and what mentions someone or an issue on a Git host.
// A backslash does not stop a mention or a bare address, so those get a joiner that is not shown.
var markup = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "~", `\~`, "[", `\[`, "]", `\]`, "|", `\|`, "$", `\$`,
	"<", "&lt;", ">", "&gt;", "&", "&amp;", "@", "@&#8288;", "#", "#&#8288;", "://", ":&#8288;//", "www.", "www&#8288;.")

// Markdown is text as it may stand in a line or a cell of Markdown, anywhere but at the start of a line.
func Markdown(text string) string { return markup.Replace(format.Printable(text)) }

// Code is a name in Markdown's fixed width.
func Code(name string) string {
	if strings.ContainsAny(name, "`|") {
		return Markdown(name)
	}
	return "`" + format.Printable(name) + "`"
}

// MarkdownTable writes rows of text, of which the first is the header.
func MarkdownTable(out io.Writer, rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(out, "| %s ", Markdown(cell))
		}
		fmt.Fprintln(out, "|")
		if i == 0 {
			fmt.Fprintln(out, strings.Repeat("|---", len(row))+"|")
		}
	}
}
