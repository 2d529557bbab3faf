package history

import (
	"iter"
	"slices"

	"github.com/snug-dev/snug/pkg/histogram"
)

// coarse makes each cell four buckets, or 17%, wide.
const coarse = 2

var lastBucket = histogram.BucketOf(histogram.MaxValue)

// Counts is a histogram with the buckets of pkg/histogram, laid out densely so that merging is one loop.
type Counts struct {
	// N[i] counts cell First+i. Unless the counts are coarse, a cell is a bucket.
	N     []uint64
	First int
	shift uint8
}

// Reset empties c and keeps its memory.
func (c *Counts) Reset() { c.N = c.N[:0] }

// Merge adds other, whose cells are as wide as c's unless c is empty.
func (c *Counts) Merge(other *Counts) {
	if len(other.N) == 0 {
		return
	}
	c.shift = other.shift
	c.cover(other.First, other.First+len(other.N))
	into := c.N[other.First-c.First:]
	for i, n := range other.N {
		into[i] += n
	}
}

func (c *Counts) add(bucket histogram.Bucket, count uint64) {
	cell := int(bucket >> c.shift)
	c.cover(cell, cell+1)
	c.N[cell-c.First] += count
}

// cover extends c over the cells from first up to end.
func (c *Counts) cover(first, end int) {
	if len(c.N) == 0 {
		c.First = first
	}
	if missing := c.First - first; missing > 0 {
		held := len(c.N)
		c.N = slices.Grow(c.N, missing)[:held+missing]
		copy(c.N[missing:], c.N[:held])
		clear(c.N[:missing])
		c.First = first
	}
	if missing := end - c.First - len(c.N); missing > 0 {
		c.N = append(c.N, make([]uint64, missing)...)
	}
}

// All yields the highest bucket of each cell that is not empty, lowest first, with the cell's count.
func (c *Counts) All() iter.Seq2[histogram.Bucket, uint64] {
	return func(yield func(histogram.Bucket, uint64) bool) {
		for i, n := range c.N {
			if n > 0 && !yield(min(histogram.Bucket((c.First+i+1)<<c.shift-1), lastBucket), n) {
				return
			}
		}
	}
}

// Total is the sum of the counts.
func (c *Counts) Total() (total uint64) {
	for _, n := range c.N {
		total += n
	}
	return total
}

// Quantile returns the lowest bucket that a share q of the counts do not exceed.
func (c *Counts) Quantile(q float64) (found histogram.Bucket) {
	left := q * float64(c.Total())
	for bucket, n := range c.All() {
		found = bucket
		if left -= float64(n); left <= 0 {
			break
		}
	}
	return found
}
