package splice

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An addition is a value that the file lacks: a scalar, or else keys or items in the order in which they were asked for.
type addition struct {
	step     any
	value    any
	children []*addition
}

func (a *addition) isList() bool {
	_, isIndex := a.children[0].step.(int)
	return isIndex
}

// A style is how the text around a place is written.
type style struct {
	keyQuote, valueQuote yaml.Style
	// mapIndent and listIndent are what a block collection is indented by, below its key.
	mapIndent, listIndent string
	// space follows a colon or comma in a flow collection, and padding is inside its brackets.
	space, padding string
	// newline is set where a flow collection has a line for each entry.
	newline, flowIndent string
}

const quoted = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle

// styleAt takes quotes and spaces from the nearest collection with entries, and indentation from the first in the document.
func (f *File) styleAt(n *Node) style {
	s := style{mapIndent: "  ", listIndent: "  ", space: " "}
	near, document := n, n
	for len(near.children) == 0 && near.parent != nil {
		near = near.parent
	}
	for document.parent != nil && document.parent.kind != yaml.DocumentNode && document.parent.kind != yaml.ScalarNode {
		document = document.parent
	}
	f.learnIndents(&s, document)
	s.valueQuote = commonQuote(near)
	if near.is(yaml.FlowStyle) {
		f.learnFlow(&s, near)
	}
	if f.isJSON() || s.keyQuote == yaml.DoubleQuotedStyle {
		s.keyQuote, s.valueQuote = yaml.DoubleQuotedStyle, yaml.DoubleQuotedStyle
	}
	return s
}

func (f *File) learnIndents(s *style, document *Node) {
	unknown := map[yaml.Kind]*string{yaml.MappingNode: &s.mapIndent, yaml.SequenceNode: &s.listIndent}
	document.Walk(func(_ Path, n *Node) {
		if indent := unknown[n.kind]; indent != nil && !n.is(yaml.FlowStyle) && n.key() != nil {
			first := n.start
			if n.kind == yaml.MappingNode {
				first = n.children[0].pos
			}
			*indent = strings.Repeat(" ", max(0, f.text.column(first)-f.text.column(n.key().pos)))
			delete(unknown, n.kind)
		}
	})
}

func (f *File) learnFlow(s *style, near *Node) {
	t := f.text
	if last := near.lastEntry(); t.startsLine(last.pos) {
		s.newline, s.flowIndent = t.newline(last.pos), strings.TrimPrefix(t.indent(last.pos), t.indent(near.start))
	} else if t.has(near.start+1, " ") {
		s.padding = " "
	}
	key := near.key()
	if near.kind == yaml.MappingNode {
		key = near.lastEntry()
	}
	if key.is(quoted) && (near.kind == yaml.MappingNode || near.parent.is(yaml.FlowStyle)) {
		s.keyQuote = key.style & quoted
		if colon := t.end(key); t.has(colon, ":") && !t.isAny(colon+1, " \t\r\n") {
			s.space = ""
		}
	}
}

// commonQuote is the quote that all strings below a node have, if they agree.
func commonQuote(n *Node) yaml.Style {
	common := quoted
	n.Walk(func(_ Path, n *Node) {
		if n.tag == "!!str" && (!n.is(quoted) || canBePlain(n.value)) {
			common &= n.style
		}
	})
	if common == quoted {
		return 0
	}
	return common
}

var harmless = regexp.MustCompile(`^[\w/][\w./-]*$`)

// canBePlain says whether a string stays one without quotes, which "1", "on" and "null" do not.
func canBePlain(s string) bool {
	if !harmless.MatchString(s) {
		return false
	}
	written, err := yaml.Marshal(s)
	return err == nil && string(written) == s+"\n"
}

func scalar(value any, quote yaml.Style) string {
	s, isString := value.(string)
	switch {
	case !isString || quote == 0 && canBePlain(s):
		return fmt.Sprint(value)
	case quote == yaml.SingleQuotedStyle && harmless.MatchString(s):
		return "'" + s + "'"
	}
	written, _ := json.Marshal(s)
	return string(written)
}

// isParagraph matches the text of several lines that a block scalar holds with no more than |- before it.
var isParagraph = regexp.MustCompile(`^[!-~]([ -~]*\n)+[ -~]*[!-~]$`).MatchString

// block returns the lines of an addition, not yet indented.
func (s style) block(a *addition) []string {
	if text, _ := a.value.(string); len(a.children) == 0 && isParagraph(text) {
		lines := []string{"|-"}
		for line := range strings.SplitSeq(text, "\n") {
			lines = append(lines, s.mapIndent+line)
		}
		return lines
	} else if len(a.children) == 0 {
		return []string{scalar(a.value, s.valueQuote)}
	}
	var lines []string
	for _, child := range a.children {
		inner, indent := s.block(child), s.mapIndent
		switch {
		case a.isList():
			lines, inner, indent = append(lines, "- "+inner[0]), inner[1:], "  "
		case len(child.children) == 0:
			lines, inner, indent = append(lines, scalar(child.step, 0)+": "+inner[0]), inner[1:], ""
		case child.isList():
			indent = s.listIndent
			fallthrough
		default:
			lines = append(lines, scalar(child.step, 0)+":")
		}
		for _, line := range inner {
			lines = append(lines, indent+line)
		}
	}
	return lines
}

// flow returns an addition in brackets, for a line with that indent.
func (s style) flow(a *addition, indent string) string {
	if len(a.children) == 0 {
		return scalar(a.value, s.valueQuote)
	}
	inside := s.padding + s.entries(a, indent) + s.padding
	if s.newline != "" {
		inside = s.newline + indent + s.flowIndent + s.entries(a, indent+s.flowIndent) + s.newline + indent
	}
	if a.isList() {
		return "[" + inside + "]"
	}
	return "{" + inside + "}"
}

// entries returns what flow puts between the brackets.
func (s style) entries(a *addition, indent string) string {
	var entries []string
	for _, child := range a.children {
		entry := s.flow(child, indent)
		if !a.isList() {
			entry = scalar(child.step, s.keyQuote) + ":" + s.space + entry
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, ","+s.separator(indent))
}

func (s style) separator(indent string) string {
	if s.newline != "" {
		return s.newline + indent
	}
	return s.space
}
