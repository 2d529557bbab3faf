package workload

import (
	"math/bits"

	"github.com/snug-dev/snug/pkg/histogram"
)

// Scale returns amount × numerator ÷ denominator, exactly and rounded up. It keeps the ratio of a limit to its request:
// the limit for a new request is Scale(request, oldLimit, oldRequest). It stops at the most that snug can count.
func Scale[T ~int64](amount, numerator, denominator T) T {
	high, low := bits.Mul64(uint64(amount), uint64(numerator))
	if high >= uint64(denominator) {
		return histogram.MaxValue
	}
	quotient, remainder := bits.Div64(high, low, uint64(denominator))
	return T(min(min(quotient, histogram.MaxValue)+min(remainder, 1), histogram.MaxValue))
}

// RoundUp rounds an amount up to a multiple of step.
func RoundUp[T ~int64](amount, step T) T { return (amount + step - 1) / step * step }
