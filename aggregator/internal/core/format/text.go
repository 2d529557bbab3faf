// Package format writes amounts, money and text from the cluster as people read them, in any layer.
package format

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable keeps text from the cluster from steering the terminal or breaking a table.
func Printable(text string) string {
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

// Some is "a, b, c and 2 more".
func Some(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
