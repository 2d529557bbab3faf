package format

import (
	"regexp"
	"strconv"
	"strings"
)

// What a spreadsheet would run as a formula, and what it would take for a number, a date or a truth value.
var (
	formula = regexp.MustCompile(`^(\s*[-=+@]|[\t\r])`)
	value   = regexp.MustCompile(`(?i)^\s*(\d|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-.]?\d[-.\d]*$)`)
)

// CSVKey is a cell that programs join on, so it is changed only if a spreadsheet would run it.
func CSVKey(text string) string {
	if formula.MatchString(text) {
		return "'" + text
	}
	return text
}

// CSVText is a cell that a spreadsheet shows as it is.
func CSVText(text string) string {
	if text = Printable(text); value.MatchString(text) {
		return "'" + text
	}
	return CSVKey(text)
}

// CSVNumber has no exponent, and no digits past the sixth decimal, which are the noise of sums.
func CSVNumber(value float64) string {
	text := strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value, 'f', 6, 64), "0"), ".")
	if text == "-0" {
		return "0"
	}
	return text
}
