package format

import (
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/snug-dev/snug/pkg/unit"
)

// CPU is exact for the amounts that people write, and rounded for the rest.
func CPU(m unit.Millicores) string {
	if m%unit.Core != 0 && max(m, -m) > 10*unit.Core {
		return strconv.FormatFloat(float64(m)/float64(unit.Core), 'f', 1, 64)
	}
	return m.String()
}

// Memory is CPU's like for bytes.
func Memory(b unit.Bytes) string {
	switch size := max(b, -b); {
	case size%unit.Gi == 0, size < 10*unit.Gi && size%unit.Mi == 0:
		return b.String()
	case size >= 10*unit.Gi:
		return strconv.FormatFloat(float64(b)/float64(unit.Gi), 'f', 1, 64) + "Gi"
	case size >= unit.Mi:
		return strconv.FormatFloat(float64(b)/float64(unit.Mi), 'f', 0, 64) + "Mi"
	}
	return strconv.FormatFloat(float64(b)/float64(unit.Ki), 'f', 0, 64) + "Ki"
}

// ExactMemory is for one container's amounts, which stand beside reasons and diffs that give them exactly.
func ExactMemory(b unit.Bytes) string {
	if b < unit.Mi {
		return Memory(b)
	}
	return ((b + unit.Mi/2) / unit.Mi * unit.Mi).String()
}

// OrNone is "none" for an amount that is not set.
func OrNone[T ~int64](amount T, text func(T) string) string {
	if amount == 0 {
		return "none"
	}
	return text(amount)
}

// Shift is "1 → 250m", or just "1" if that stays.
func Shift[T ~int64](from, to T, text func(T) string) string {
	if from == to {
		return OrNone(from, text)
	}
	return OrNone(from, text) + " → " + OrNone(to, text)
}

// Counted is "1 pod" or "2 pods".
func Counted[T int | uint64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Ago is "5m ago".
func Ago(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) + " ago" }
