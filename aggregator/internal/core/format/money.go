package format

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Number has commas between its thousands, and is never "-0".
func Number(value float64, decimals int) string {
	text := strconv.FormatFloat(math.Abs(value), 'f', decimals, 64)
	whole, _, _ := strings.Cut(text, ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	if value < 0 && strings.Trim(text, "0.") != "" {
		return "-" + text
	}
	return text
}

// Money has a symbol before the number, as in -$1,234.50, and a code after it, as in 12.00 EUR.
func Money(value float64, currency string) string { return inCurrency(Number(value, 2), currency) }

// Price is Money with all of its digits.
func Price(value float64, currency string) string {
	return inCurrency(strconv.FormatFloat(value, 'f', -1, 64), currency)
}

func inCurrency(number, currency string) string {
	if currency != "" && !strings.ContainsFunc(currency, unicode.IsSymbol) {
		return number + " " + currency
	}
	if rest, negative := strings.CutPrefix(number, "-"); negative {
		return "-" + currency + rest
	}
	return currency + number
}

// Tenths is "2" or "2.5".
func Tenths(value float64) string { return strings.TrimSuffix(Number(value, 1), ".0") }
