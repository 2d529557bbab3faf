package splice

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Path leads to a value. Each step is a key (string) or an index (int).
// In a file, and again in a string that holds YAML, the first step is the index of the document.
type Path []any

// With returns a longer path.
func (p Path) With(steps ...any) Path { return slices.Concat(p, steps) }

// Last returns the last n steps, or all if there are fewer.
func (p Path) Last(n int) Path { return p[max(0, len(p)-n):] }

// HasPrefix says whether the path goes through another.
func (p Path) HasPrefix(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// String writes the path as helm's --set takes it: a.b[0].example\.com/c.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		switch step := step.(type) {
		case int:
			text.WriteString("[" + strconv.Itoa(step) + "]")
		case string:
			text.WriteString("." + strings.ReplaceAll(step, ".", `\.`))
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

var firstStep = regexp.MustCompile(`^(?:\.((?:\\\.|[^.\[\]\\])+)|\[(\d{1,6})\])`)

// ParsePath reads what Path.String writes.
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		step := firstStep.FindStringSubmatch(rest)
		if step == nil {
			return nil, fmt.Errorf("%q is not a key such as server.resources or workers[0].resources", text)
		}
		if index, err := strconv.Atoi(step[2]); err == nil {
			path = append(path, index)
		} else {
			path = append(path, strings.ReplaceAll(step[1], `\.`, "."))
		}
		rest = rest[len(step[0]):]
	}
	return path, nil
}
