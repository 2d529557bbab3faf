package splice

import (
	"encoding/json"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// A writer makes up a document in a mix of styles. Each place that can be edited is between « and ».
type writer struct {
	t      *rapid.T
	isJSON bool
	step   string
	// margin is the indent of the string that is being written, if any.
	margin string
	places []Path
	// holders are the mappings and nulls, which can gain keys.
	holders []Path
}

func (w *writer) pick(options ...string) string {
	return rapid.SampledFrom(options).Draw(w.t, "style")
}

func (w *writer) comment() string {
	if w.isJSON {
		return ""
	}
	return w.pick("", "", " # cpu: 1", "   # é: {}", " ")
}

func (w *writer) scalar(path Path) string {
	w.places = append(w.places, path)
	if w.isJSON {
		return `"«1Gi»"`
	}
	return w.pick("", "", "&a ", "!!str ") + w.pick("«100m»", "'«1»'", `"«0.5»"`, `"«a\"b»"`, "'«it''s»'", "«😀 x»")
}

func (w *writer) flow(path Path, indent string, pretty bool) string {
	kind := w.pick("scalar", "map", "map", "list")
	if len(path) == 1 {
		kind = "map"
	} else if kind == "scalar" || len(path) > 4 {
		return w.scalar(path)
	}
	var inside strings.Builder
	for i, n := 0, rapid.IntRange(0, 3).Draw(w.t, "entries"); i < n; i++ {
		if pretty {
			inside.WriteString("\n" + indent + w.step)
		}
		var step any = i
		if kind == "map" {
			step = fmt.Sprint("k", i)
			inside.WriteString(w.key(step) + " ")
		}
		inside.WriteString(w.flow(path.With(step), indent+w.step, pretty))
		if i < n-1 || !w.isJSON && w.pick("", ",") != "" {
			inside.WriteString(", ")
		}
		if pretty {
			inside.WriteString(w.comment())
		}
	}
	if pretty && inside.Len() > 0 {
		inside.WriteString("\n" + indent)
	}
	if kind == "list" {
		return "[" + inside.String() + "]"
	}
	w.holders = append(w.holders, path)
	return "{" + inside.String() + "}"
}

func (w *writer) key(name any) string {
	if w.isJSON {
		return fmt.Sprintf("%q:", name)
	}
	return fmt.Sprintf(w.pick("%s:", "%s:", `"%s":`, "'%s' :"), name)
}

func (w *writer) block(path Path, indent string) string {
	w.holders = append(w.holders, path)
	var lines []string
	for i := range rapid.IntRange(1, 3).Draw(w.t, "keys") {
		name := fmt.Sprint("k", i)
		if i > 0 {
			lines = append(lines, w.pick("", w.margin+"# left", indent+"# above", indent+"    # deep"))
		}
		lines = append(lines, indent+w.key(name)+w.value(path.With(name), indent))
	}
	return strings.Join(lines, "\n")
}

func (w *writer) value(path Path, indent string) string {
	kind, inner := w.pick("scalar", "null", "flow", "map", "map", "list", "text", "YAML"), indent+w.step
	switch {
	case kind == "scalar" || len(path) > 4:
		return w.pick(" ", "   ", "\n"+inner) + w.scalar(path) + w.comment()
	case kind == "null":
		w.holders = append(w.holders, path)
		return w.pick("", " ~", " null") + w.comment()
	case kind == "flow":
		return w.pick(" ", "\n"+inner) + w.flow(path, inner, rapid.Bool().Draw(w.t, "pretty")) + w.comment()
	case kind == "list":
		dash := w.pick(indent, inner) + w.pick("- ", "-   ")
		return w.comment() + "\n" + dash + strings.TrimLeft(w.block(path.With(0), strings.Repeat(" ", len(dash))), " ")
	case kind == "text":
		return w.pick(" |-", " >-", " |", " |+") + "\n" + inner + "# no comment\n\n" + inner + "words\n" + indent + "# end"
	case kind == "YAML":
		defer func(outer string) { w.margin = outer }(w.margin)
		w.margin = inner
		return " |\n" + w.block(path.With(0), inner) + "\n" + indent + "# end"
	}
	return w.pick("", " &m") + w.comment() + "\n" + w.block(path, inner)
}

func (w *writer) file() string {
	w.step = w.pick("  ", "    ", " ", "   ")
	var text string
	if w.isJSON = w.pick("YAML", "YAML", "JSON") == "JSON"; w.isJSON {
		w.step = w.pick(w.step, "\t")
		text = w.flow(Path{0}, "", rapid.Bool().Draw(w.t, "pretty")) + w.pick("", "\n")
	} else {
		text = w.pick("", "---\n", "# head\n\n") + w.block(Path{0}, w.pick("", "", "  ")) + w.pick("", "\n", "\n\n", "\n...\n", "\n---\nz: 1\n")
	}
	return w.pick("", "\uFEFF") + strings.ReplaceAll(text, "\n", w.pick("\n", "\r\n"))
}

var (
	place = regexp.MustCompile(`«[^»]*»`)
	marks = strings.NewReplacer("«", "", "»", "")
)

func apply(t *rapid.T, w *writer, before string, edits []Edit) string {
	file, err := Parse(map[bool]string{true: "f.json"}[w.isJSON], []byte(before))
	require.NoError(t, err, before)
	after, _, err := file.Apply(edits)
	require.NoError(t, err, before)
	return string(after)
}

func TestOnlyTheBytesOfTheValuesChange(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			w := &writer{t: t}
			marked, next := w.file(), 0
			var edits []Edit
			want := place.ReplaceAllStringFunc(marked, func(old string) string {
				if next++; rapid.Bool().Draw(t, "kept") {
					return old
				}
				edits = append(edits, Edit{Path: w.places[next-1], Value: fmt.Sprint(next, "Mi")})
				return fmt.Sprint(next, "Mi")
			})
			require.Equal(t, marks.Replace(want), apply(t, w, marks.Replace(marked), edits))
		}
	})
}

func TestAdditionsTakeNothingAway(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	empty := regexp.MustCompile(` *(\{\}|~|null)`)
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			w := &writer{t: t}
			before := marks.Replace(w.file())
			want := decode(t, before)
			var edits []Edit
			for _, holder := range w.holders {
				if rapid.Bool().Draw(t, "grows") {
					edits = append(edits, Edit{Path: holder.With("requests", "cpu"), Value: "2"})
					want = with(want, holder[1:].With("requests", "cpu"), "2")
				}
			}
			after := apply(t, w, before, edits)
			require.Equal(t, want, decode(t, after), after)
			require.True(t, isSubsequence(empty.ReplaceAllString(before, ""), after), "%s\nbecame\n%s", before, after)
			require.Equal(t, strings.HasSuffix(before, "\n"), strings.HasSuffix(after, "\n"))
			if strings.Contains(before, "\r\n") {
				require.Equal(t, strings.Count(after, "\n"), strings.Count(after, "\r\n"))
			}
			if w.isJSON {
				require.True(t, json.Valid([]byte(strings.TrimPrefix(after, "\uFEFF"))), after)
			}
		}
	})
}

// decode reads as kubectl and helm do, which is with another parser. A string that holds YAML becomes a list of one.
func decode(t *rapid.T, text string) any {
	var value any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value), text)
	var open func(any) any
	open = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			for key := range value {
				value[key] = open(value[key])
			}
		case []any:
			for i := range value {
				value[i] = open(value[i])
			}
		case string:
			if strings.Contains(value, "k0") {
				return []any{decode(t, value)}
			}
		}
		return value
	}
	return open(value)
}

func with(tree any, path Path, value any) any {
	if len(path) == 0 {
		return value
	}
	if index, ok := path[0].(int); ok {
		tree.([]any)[index] = with(tree.([]any)[index], path[1:], value)
		return tree
	}
	fields, ok := tree.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	fields[path[0].(string)] = with(fields[path[0].(string)], path[1:], value)
	return fields
}

func isSubsequence(short, long string) bool {
	for _, r := range short {
		_, rest, found := strings.Cut(long, string(r))
		if long = rest; !found {
			return false
		}
	}
	return true
}
