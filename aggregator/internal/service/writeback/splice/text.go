package splice

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

// text finds what the parser does not tell: the ends of lines and of values. All numbers are offsets.
type text []byte

func (t text) has(at int, prefix string) bool {
	return at >= 0 && at+len(prefix) <= len(t) && string(t[at:at+len(prefix)]) == prefix
}

func (t text) isAny(at int, set string) bool {
	return at >= 0 && at < len(t) && strings.IndexByte(set, t[at]) >= 0
}

func (t text) skip(at int, set string) int {
	for t.isAny(at, set) {
		at++
	}
	return at
}

func (t text) skipUntil(at int, set string) int {
	for at < len(t) && !t.isAny(at, set) {
		at++
	}
	return at
}

// nextToken skips white space and comments.
func (t text) nextToken(at int) int {
	for at = t.skip(at, " \t\r\n"); t.has(at, "#"); at = t.skip(at, " \t\r\n") {
		at = t.lineEnd(at)
	}
	return at
}

func (t text) lineStart(at int) int {
	start := bytes.LastIndexAny(t[:at], "\r\n") + 1
	if start == 0 && at > 0 && t.has(0, "\uFEFF") {
		return len("\uFEFF")
	}
	return start
}

func (t text) lineEnd(at int) int { return t.skipUntil(at, "\r\n") }

func (t text) nextLine(at int) int {
	if at = t.lineEnd(at); t.has(at, "\r\n") {
		return at + 2
	}
	return min(at+1, len(t))
}

// newline is what ends this line, or else the one before.
func (t text) newline(at int) string {
	if end := t.lineEnd(at); end < len(t) {
		return string(t[end:t.nextLine(at)])
	}
	start := t.lineStart(at)
	for _, newline := range []string{"\r\n", "\r"} {
		if t.has(start-len(newline), newline) {
			return newline
		}
	}
	return "\n"
}

func (t text) column(at int) int { return at - t.lineStart(at) }

// indent is the white space that starts the line.
func (t text) indent(at int) string {
	start := t.lineStart(at)
	return string(t[start:t.skip(start, " \t")])
}

func (t text) startsLine(at int) bool { return len(t.indent(at)) == t.column(at) }

func (t text) isBlank(line int) bool { return t.skip(line, " \t") == t.lineEnd(line) }

func (t text) afterProperties(at int, omitted bool) int {
	for t.isAny(at, "&!") {
		if at = t.skipUntil(at, " \t\r\n,]}"); omitted {
			break
		}
		at = t.nextToken(at)
	}
	return at
}

// blockScalar returns the lines below a | or >.
func (t text) blockScalar(header int) (start, end int) {
	start = t.nextLine(header)
	least := max(1, len(t.indent(t.skip(start, " \r\n"))))
	for end = start; end < len(t) && (t.isBlank(end) || len(t.indent(end)) >= least); {
		end = t.nextLine(end)
	}
	return start, end
}

// end returns where a scalar, an alias or a flow collection ends.
func (t text) end(n *Node) int {
	at := n.start
	switch {
	case n.kind == yaml.AliasNode:
		at += len("*") + len(n.value)
	case n.is(yaml.FlowStyle):
		if at++; len(n.children) > 0 {
			at = t.end(n.children[len(n.children)-1])
		}
		if at = t.nextToken(at); t.has(at, ",") {
			at = t.nextToken(at + 1)
		}
		at++
	case n.is(yaml.DoubleQuotedStyle):
		for at = t.skipUntil(at+1, `"\`); t.has(at, `\`); {
			at = t.skipUntil(at+2, `"\`)
		}
		at++
	case n.is(yaml.SingleQuotedStyle):
		for t.has(at, "'") {
			at = t.skipUntil(at+1, "'") + 1
		}
	default:
		for word := range strings.FieldsSeq(n.value) { // a plain scalar may be folded over lines
			at = t.skip(at, " \t\r\n") + len(word)
		}
	}
	return min(at, len(t))
}

// endOfBlock returns the end of the last line that belongs to a block collection whose entries are at a column.
func (t text) endOfBlock(lastEntry, column int, isMapping bool) int {
	end, afterComment := t.lineEnd(lastEntry), false
	for line := t.nextLine(lastEntry); line < len(t); line = t.nextLine(line) {
		first := t.skip(line, " \t")
		deeper := first-line > column
		item := isMapping && first-line == column && t.has(first, "-") && !t.has(first, "--")
		switch {
		case t.isBlank(line):
		case t.has(first, "#") && (afterComment || !deeper):
			afterComment = true
		case deeper || item || t.isAny(first, "]}"):
			end, afterComment = t.lineEnd(line), false
		default:
			return end
		}
	}
	return end
}
