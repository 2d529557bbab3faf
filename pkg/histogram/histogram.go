// Package histogram counts whole numbers in sparse buckets that grow by 4%.
//
// Every histogram has the same buckets, so merging loses nothing and its order does not matter.
// A quantile is within 2% of the true value.
package histogram

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"slices"
)

// MaxValue is the largest value told apart: a pebibyte, or a trillion cores.
const MaxValue = 1 << 50

const (
	growth    = 1.04
	countBits = 48
	maxCount  = 1<<countBits - 1
)

// Bucket numbers a range of values. Bucket 0 holds zero, and bucket 1 holds one.
type Bucket uint16

// bounds is part of the wire format. Multiplying gives the same bits on every machine; math.Pow need not.
var bounds = func() []float64 {
	upper := []float64{0, 1}
	for last := 1.0; last < MaxValue; {
		last *= growth
		upper = append(upper, last)
	}
	return upper
}()

// BucketOf returns the bucket that holds value, or the nearest one.
func BucketOf(value int64) Bucket {
	i, _ := slices.BinarySearch(bounds, float64(min(value, MaxValue)))
	return Bucket(i)
}

// Upper is the largest value in b.
func (b Bucket) Upper() float64 { return bounds[min(int(b), len(bounds)-1)] }

// Value stands for all of b: it is within 2% of each value there.
func (b Bucket) Value() float64 { return b.Upper() * (2 / (1 + growth)) }

// Histogram is a count for each bucket. The zero value is empty and ready to use.
type Histogram struct {
	cells []cell // in rising order
}

// cell packs a bucket above its count, so that cells sort by bucket.
type cell uint64

func newCell(b Bucket, count uint64) cell { return cell(b)<<countBits | cell(min(count, maxCount)) }
func (c cell) bucket() Bucket             { return Bucket(c >> countBits) }
func (c cell) count() uint64              { return uint64(c & maxCount) }

// Add counts value the given number of times.
func (h *Histogram) Add(value int64, count uint64) { h.add(BucketOf(value), min(count, maxCount)) }

func (h *Histogram) add(b Bucket, count uint64) {
	if count == 0 {
		return
	}
	i, _ := slices.BinarySearch(h.cells, newCell(b, 0))
	if i < len(h.cells) && h.cells[i].bucket() == b {
		h.cells[i] = newCell(b, h.cells[i].count()+count)
		return
	}
	h.cells = slices.Insert(h.cells, i, newCell(b, count))
}

// Merge adds all that other has counted.
func (h *Histogram) Merge(other *Histogram) {
	for b, count := range other.All() {
		h.add(b, count)
	}
}

// Reset empties h and keeps its memory.
func (h *Histogram) Reset() { h.cells = h.cells[:0] }

// All yields the buckets that are not empty, lowest first, with their counts.
func (h *Histogram) All() iter.Seq2[Bucket, uint64] {
	return func(yield func(Bucket, uint64) bool) {
		for _, c := range h.cells {
			if !yield(c.bucket(), c.count()) {
				return
			}
		}
	}
}

// Count is the number of values counted.
func (h *Histogram) Count() (total uint64) {
	for _, c := range h.cells {
		total += c.count()
	}
	return total
}

// Quantile returns the least value that a share q of the values do not exceed, or 0 if h is empty.
func (h *Histogram) Quantile(q float64) float64 {
	rank := math.Ceil(q * float64(h.Count()))
	var seen uint64
	var found Bucket
	for _, c := range h.cells {
		found, seen = c.bucket(), seen+c.count()
		if float64(seen) >= rank {
			break
		}
	}
	return found.Value()
}

// Encode appends h to buf: for each bucket, the number of empty ones before it and its count, as varints.
func (h *Histogram) Encode(buf []byte) []byte {
	var next Bucket
	for _, c := range h.cells {
		buf = binary.AppendUvarint(buf, uint64(c.bucket()-next))
		buf = binary.AppendUvarint(buf, c.count())
		next = c.bucket() + 1
	}
	return buf
}

// Decode replaces h with what Encode wrote, and reuses h's memory. After an error h is empty.
func (h *Histogram) Decode(data []byte) error {
	h.Reset()
	cells := h.cells
	for next := uint64(0); len(data) > 0; {
		gap, n := binary.Uvarint(data)
		if n <= 0 || gap >= uint64(len(bounds))-next {
			return errors.New("histogram has a bucket out of range")
		}
		count, m := binary.Uvarint(data[n:])
		if m <= 0 || count == 0 || count > maxCount {
			return errors.New("histogram has a count out of range")
		}
		cells = append(cells, newCell(Bucket(next+gap), count))
		next, data = next+gap+1, data[n+m:]
	}
	h.cells = cells
	return nil
}
