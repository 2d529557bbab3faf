package policy

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// A parser reads one value. Its error says what is wanted instead.
type parser func(string) (float64, error)

func boolean(text string) (float64, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return 0, errors.New("want true or false")
	}
	if on {
		return 1, nil
	}
	return 0, nil
}

func oneOf[T ~string](choices []T) parser {
	return func(text string) (float64, error) {
		i := slices.Index(choices, T(text))
		if i < 0 {
			return 0, fmt.Errorf("want one of %v", choices)
		}
		return float64(i), nil
	}
}

func number(least, most float64) parser {
	return func(text string) (float64, error) {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(v) || v < least || v > most {
			return 0, fmt.Errorf("want a number from %g to %g", least, most)
		}
		return v, nil
	}
}

// duration reads Go's durations, and days such as 14d.
func duration(least, most time.Duration) parser {
	return func(text string) (float64, error) {
		scale := 1.0
		if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
			text, scale = days+"h", 24
		}
		d, err := time.ParseDuration(text)
		v := float64(d) * scale
		if err != nil || v < float64(least) || v > float64(most) {
			return 0, fmt.Errorf("want a duration from %v to %dd, such as 12h or 7d", least, most/day)
		}
		return v, nil
	}
}

// hugeExponent matches quantities such as 1e999999999, which take minutes to parse.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func quantity(text string, most float64) (resource.Quantity, bool) {
	if hugeExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil && q.Sign() >= 0 && q.AsApproximateFloat64() <= most
}

func millicores(least int64) parser {
	return func(text string) (float64, error) {
		q, ok := quantity(text, 4096)
		if !ok || q.MilliValue() < least {
			return 0, fmt.Errorf("want CPU from %dm to 4096 cores, such as 250m or 2", least)
		}
		return float64(q.MilliValue()), nil
	}
}

// bytes refuses amounts under 1Mi, which are slips: 512m is half a byte.
func bytes(leastMi int64) parser {
	return func(text string) (float64, error) {
		q, ok := quantity(text, 64<<40)
		if !ok || q.Value() < leastMi<<20 || (!q.IsZero() && q.Value() < 1<<20) {
			return 0, errors.New("want memory from 1Mi to 64Ti, such as 512Mi or 2Gi")
		}
		return float64(q.Value()), nil
	}
}

// dateSpans yields the first and last day of each entry in a list such as "2026-03-02, 2026-04-01..2026-04-07".
func dateSpans(list string) iter.Seq2[string, string] {
	return func(yield func(first, last string) bool) {
		for entry := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			first, last, isSpan := strings.Cut(entry, "..")
			if !isSpan {
				last = first
			}
			if !yield(first, last) {
				return
			}
		}
	}
}

// dates accepts an empty list, which takes back a weaker layer's.
func dates(text string) (float64, error) {
	for first, last := range dateSpans(text) {
		from, errFrom := time.Parse(time.DateOnly, first)
		to, errTo := time.Parse(time.DateOnly, last)
		if errFrom != nil || errTo != nil || to.Before(from) {
			return 0, errors.New("want a day such as 2026-03-02, a span such as 2026-03-02..2026-03-09, or several with commas between")
		}
	}
	return 0, nil
}

func heapSize(text string) (float64, error) {
	switch text {
	case "auto":
		return 0, nil
	case "none":
		return float64(NoHeap), nil
	}
	size, err := bytes(1)(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or none, or auto", err)
	}
	return size, nil
}
