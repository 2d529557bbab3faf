package history

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/unit"
)

// A record is one packed Day of one phase. All of its numbers are varints, but for the length.
//
//	length  4 bytes: of all that follows
//	key     twice the day's number, plus one for start-up
//	tally   its seven fields
//	hours   a mask of those with samples; then five fields for each, as differences from the hour before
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
	lastDay    = 1 << 21 // in the eighth millennium
)

func keyOf(day int64, startup bool) uint64 { return uint64(day)<<1 | bit(startup) }

func (r record) day() int64    { return int64(r.key >> 1) }
func (r record) startup() bool { return r.key&1 == 1 }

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
	for i := range d.Hours {
		mask |= bit(d.Hours[i].Seconds > 0) << i
	}
	buf = appendNumbers(buf, key, d.SampledMillis, d.CPUMicros, uint64(d.CPUPeak),
		d.Periods, d.ThrottledPeriods, d.CPUPressureMicros, d.MemoryPressureMicros, mask)
	before := &Hour{}
	for i := range d.Hours {
		h := &d.Hours[i]
		if h.Seconds == 0 {
			continue
		}
		buf = binary.AppendVarint(buf, int64(h.Seconds-before.Seconds))
		buf = binary.AppendVarint(buf, int64(h.CPUMillis-before.CPUMillis))
		buf = binary.AppendVarint(buf, int64(h.CPUHigh)-int64(before.CPUHigh))
		buf = binary.AppendVarint(buf, int64((h.WorkingSet-before.WorkingSet)/unit.Mi))
		buf = binary.AppendVarint(buf, int64((h.Unreclaimable-before.Unreclaimable)/unit.Mi))
		before = h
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
	mask := in.number()
	var seconds, cpu, high, workingSet, unreclaimable uint64
	for i := range d.Hours {
		if mask&(1<<i) == 0 {
			continue
		}
		seconds += signed(in.number())
		cpu += signed(in.number())
		high += signed(in.number())
		workingSet += signed(in.number())
		unreclaimable += signed(in.number())
		h := &d.Hours[i]
		h.Seconds, h.CPUMillis = seconds, cpu
		h.CPUHigh = histogram.Bucket(min(high, uint64(lastBucket)))
		h.WorkingSet, h.Unreclaimable = mebibytes(workingSet), mebibytes(unreclaimable)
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
// UnmarshalBinary finds damage by packing again what was read.
type reader struct {
	data []byte
	at   int
}

// number is binary.Uvarint without the checks, so that it is inlined. Advice spends a third of its time here.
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

// signed undoes the zigzag of binary.AppendVarint, in two's complement.
func signed(n uint64) uint64 { return n>>1 ^ -(n & 1) }
