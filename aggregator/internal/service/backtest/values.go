package backtest

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/snug-dev/snug/pkg/histogram"
)

// Times lie between 1971 and 2200. The range is narrow enough to tell seconds from milliseconds and finer units.
const (
	earliest = 365 * 24 * 3600
	latest   = 230 * earliest

	mostCores = 100_000
)

func parseTime(text string) (time.Time, error) {
	if number, ok := parseNumber(text); ok {
		return unixTime(text, number)
	}
	// RFC 3339 allows lower case, and a space for the T.
	spelled := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	// Databases, spreadsheets and date(1) write the zone in other ways.
	for _, zone := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", " UTC", " -0700 MST"} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, spelled); err == nil && t.Unix() >= earliest && t.Unix() <= latest {
			return t.Truncate(time.Millisecond).UTC(), nil
		}
	}
	if _, err := time.Parse("2006-01-02T15:04:05", spelled); err == nil {
		return time.Time{}, fmt.Errorf("timestamp %q has no time zone; add Z or an offset such as +02:00", text)
	}
	return time.Time{}, fmt.Errorf("timestamp %.64q is neither Unix time nor RFC 3339, such as 2025-01-31T12:00:00Z, from 1971 to 2200", text)
}

func unixTime(text string, number float64) (time.Time, error) {
	if strings.ContainsAny(text, "eE") && len(text) < len("1.234567891E9") {
		return time.Time{}, fmt.Errorf("timestamp %q has lost digits, as in a spreadsheet; export it as a whole number", text)
	}
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := number / perSecond; seconds >= earliest && seconds <= latest {
			return time.UnixMilli(int64(math.Round(seconds * 1000))).UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("timestamp %.64q is no Unix time from 1971 to 2200", text)
}

func parseCores(text string) (float64, error) {
	cores, ok := parseNumber(text)
	if !ok || cores > mostCores {
		return 0, fmt.Errorf("cpu_cores is %.64q; want a plain number of cores from 0 to %d, such as 0.25", text, mostCores)
	}
	return cores, nil
}

// parseBytes refuses what is under a page but not zero: that is another unit, or 123.456 with a thousands mark.
func parseBytes(text string) (float64, error) {
	bytes, ok := parseNumber(text)
	if !ok || bytes > histogram.MaxValue || bytes > 0 && bytes < 4096 {
		return 0, fmt.Errorf("memory_bytes is %.64q; want a plain number of bytes, 0 or from 4096 up, such as 268435456", text)
	}
	return bytes, nil
}

// parseNumber reads a decimal number that is not negative. ParseFloat alone would take NaN, Inf and hexadecimal.
func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && number >= 0 && !strings.ContainsAny(text, "nNxX_")
}
