package history

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"time"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/unit"
)

// A record is one packed Day of one phase. All of its numbers are varints, but for the length and the columns.
//
//	length  4 bytes: of all that follows
//	key     twice the day's number, plus one for start-up
//	tally   its seven fields
//	hours   a mask of those with samples; then a column for each of their five fields
//	counts  three times: the first cell, the number of cells, a common factor, and each count ÷ that factor,
//	        where a zero is followed by the number of further zeros
type record struct {
	key        uint64
	body       []byte // from the tally on
	start, end int    // the whole record's place among the others
}

const (
	lengthSize = 4
	daySeconds = 24 * 3600
	hourMillis = 3600_000
	lastDay    = 1 << 21 // in the eighth millennium
)

func keyOf(day int64, startup bool) uint64 { return uint64(day)<<1 | bit(startup) }

func (r record) day() int64    { return int64(r.key >> 1) }
func (r record) startup() bool { return r.key&1 == 1 }

// hours is the mask of those with samples.
func (r record) hours() uint64 {
	in := reader{data: r.body}
	for range 7 { // the tally
		in.number()
	}
	return in.number()
}

func (r record) endsAfter(t time.Time) bool { return endsAfter(r.day(), t) }

func endsAfter(day int64, t time.Time) bool { return (day+1)*daySeconds > t.Unix() }

// records yields each record in packed, and stops at one that is cut short.
func records(packed []byte) iter.Seq[record] {
	return func(yield func(record) bool) {
		for start := 0; len(packed)-start > lengthSize; {
			rest := packed[start+lengthSize:]
			length := binary.LittleEndian.Uint32(packed[start:])
			if uint64(length) > uint64(len(rest)) {
				return
			}
			key, n := binary.Uvarint(rest[:length])
			end := start + lengthSize + int(length)
			if n <= 0 || !yield(record{key, rest[n:length], start, end}) {
				return
			}
			start = end
		}
	}
}

func (d *Day) pack(buf []byte, key uint64) []byte {
	start := len(buf)
	buf = append(buf, make([]byte, lengthSize)...)
	var mask uint64
	var hours [5]column
	n := 0
	for i := range d.Hours {
		if h := &d.Hours[i]; h.Seconds > 0 {
			hours[0][n], hours[1][n], hours[2][n] = h.Seconds, h.CPUMillis, uint64(h.CPUHigh)
			hours[3][n], hours[4][n] = uint64(h.WorkingSet/unit.Mi), uint64(h.Unreclaimable/unit.Mi)
			mask, n = mask|1<<i, n+1
		}
	}
	buf = appendNumbers(buf, key, d.SampledMillis, d.CPUMicros, uint64(d.CPUPeak),
		d.Periods, d.ThrottledPeriods, d.CPUPressureMicros, d.MemoryPressureMicros, mask)
	for i := range hours {
		buf = hours[i].pack(buf, n)
	}
	buf = d.Memory.pack(d.CPUSeconds.pack(d.CPUMinutes.pack(buf)))
	binary.LittleEndian.PutUint32(buf[start:], uint32(len(buf)-start-lengthSize))
	return buf
}

// unpack replaces d with a record. Whatever the record holds, every value of d is then in range.
func (d *Day) unpack(r record) {
	d.reset(min(r.day(), lastDay))
	in := reader{data: r.body}
	d.SampledMillis, d.CPUMicros = in.number(), in.number()
	d.CPUPeak = unit.Millicores(in.amount())
	d.Periods, d.ThrottledPeriods = in.number(), in.number()
	d.CPUPressureMicros, d.MemoryPressureMicros = in.number(), in.number()
	mask := in.number() & (1<<len(d.Hours) - 1)
	var hours [5]column
	for i := range hours {
		hours[i].unpack(&in, bits.OnesCount64(mask))
	}
	for n := 0; mask != 0; n, mask = n+1, mask&(mask-1) {
		h := &d.Hours[bits.TrailingZeros64(mask)]
		h.Seconds, h.CPUMillis = hours[0][n], hours[1][n]
		h.CPUHigh = histogram.Bucket(min(hours[2][n], uint64(lastBucket)))
		h.WorkingSet, h.Unreclaimable = mebibytes(hours[3][n]), mebibytes(hours[4][n])
	}
	d.CPUMinutes.unpack(&in)
	d.CPUSeconds.unpack(&in)
	d.Memory.unpack(&in)
}

func mebibytes(n uint64) unit.Bytes { return unit.Bytes(min(n, histogram.MaxValue>>20)) * unit.Mi }

func (c *Counts) pack(buf []byte) []byte {
	if len(c.N) == 0 {
		return append(buf, 0, 0, 1)
	}
	// Whole windows make every count a multiple of a minute, and then most fit one byte.
	factor := uint64(60)
	for _, n := range c.N {
		if n%60 != 0 {
			factor = 1
			break
		}
	}
	buf = appendNumbers(buf, uint64(c.First), uint64(len(c.N)), factor)
	for i := 0; i < len(c.N); i++ {
		n := c.N[i]
		if factor == 60 {
			n /= 60
		}
		buf = binary.AppendUvarint(buf, n)
		if n == 0 {
			from := i
			for i+1 < len(c.N) && c.N[i+1] == 0 {
				i++
			}
			buf = binary.AppendUvarint(buf, uint64(i-from))
		}
	}
	return buf
}

func (c *Counts) unpack(in *reader) {
	cells := uint64(lastBucket>>c.shift) + 1
	first := min(in.number(), cells)
	size := min(in.number(), cells-first)
	factor := in.number()
	c.cover(int(first), int(first+size))
	counts := c.N
	for i := uint64(0); i < uint64(len(counts)); i++ {
		n := in.number()
		counts[i] = n * factor
		if n == 0 {
			i += min(in.number(), size)
		}
	}
}

func appendNumbers(buf []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		buf = binary.AppendUvarint(buf, n)
	}
	return buf
}

// A reader reads varints, and zeros once the data ends. It has no errors:
// checkRecords finds damage by packing again what was read.
type reader struct {
	data []byte
	at   int
}

// number is binary.Uvarint without the checks, so that it is inlined.
func (r *reader) number() (n uint64) {
	for shift := uint(0); r.at < len(r.data); shift += 7 {
		b := r.data[r.at]
		r.at++
		n |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			break
		}
	}
	return n
}

func (r *reader) amount() int64 { return int64(min(r.number(), histogram.MaxValue)) }
