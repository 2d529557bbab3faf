// Package format writes amounts, money and text from the cluster as people read them, in any layer.
package format

import (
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
