package splice

import (
	"bytes"
	"regexp"
	"strings"
)

// WithoutSchemas empties the lines of the schemas in CustomResourceDefinitions. They are most of the bytes of many
// repositories, and set no pod's size. All other text stays on its line and in its column.
func WithoutSchemas(content []byte) []byte {
	const key = "openAPIV3Schema:"
	if !bytes.Contains(content, []byte(key)) || !bytes.Contains(content, []byte("CustomResourceDefinition")) {
		return content
	}
	var kept []byte
	schemaColumn := -1
	for line := range bytes.Lines(content) {
		words := bytes.TrimSpace(line)
		column := len(line) - len(bytes.TrimLeft(line, " "))
		if schemaColumn >= 0 && (column > schemaColumn || len(words) == 0 || words[0] == '#') {
			kept = append(kept, '\n')
			continue
		}
		if kept, schemaColumn = append(kept, line...), -1; string(words) == key {
			schemaColumn = column
		}
	}
	return kept
}

var (
	action      = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	onlyActions = regexp.MustCompile(`(?m)^[ \t]*_[_ \t]*\r?$`)
)

// IsTemplate says whether a file is YAML only once helmfile has filled it in.
func IsTemplate(name string) bool {
	return strings.HasSuffix(name, ".gotmpl") || strings.Contains(name, "helmfile")
}

// withoutActions makes YAML of a Go template: each action becomes a word of its length, or blanks if it has a line to itself.
func withoutActions(content []byte) []byte {
	fill := func(with byte) func([]byte) []byte {
		return func(text []byte) []byte {
			text = bytes.Clone(text)
			for i, b := range text {
				if b != '\n' && b != '\r' {
					text[i] = with
				}
			}
			return text
		}
	}
	return onlyActions.ReplaceAllFunc(action.ReplaceAllFunc(content, fill('_')), fill(' '))
}
