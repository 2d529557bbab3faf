package history

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A column is one field of a day's hours. Packed, it is the least value, a width, and each value's excess over the
// least in that many bits. That is about a quarter smaller than varints, and is read without a branch.
type column [24]uint64

// widest is the most bits that one load of 8 bytes holds at any offset. A column that needs more takes all 64.
const widest = 56

// pack appends the first n values.
func (c *column) pack(buf []byte, n int) []byte {
	if n == 0 {
		return buf
	}
	if n == 1 { // as in each report's hour
		return append(binary.AppendUvarint(buf, c[0]), 0)
	}
	least := slices.Min(c[:n])
	width := bits.Len64(slices.Max(c[:n]) - least)
	if width > widest {
		width = 64
	}
	buf = appendNumbers(buf, least, uint64(width))
	var waiting uint64
	held := 0
	for _, value := range c[:n] {
		waiting |= (value - least) << held
		held += width
		whole := held / 8
		buf = binary.LittleEndian.AppendUint64(buf, waiting)[:len(buf)+whole]
		waiting, held = waiting>>(8*whole), held%8
	}
	if held > 0 {
		buf = append(buf, byte(waiting))
	}
	return buf
}

func (c *column) unpack(in *reader, n int) {
	if n == 0 {
		return
	}
	least, width := in.number(), uint(min(in.number(), 64))
	if n == 1 && width == 0 {
		c[0] = least
		return
	}
	var padded [len(c)*8 + 8]byte
	in.at += copy(padded[:(uint(n)*width+7)/8], in.data[in.at:])
	mask := uint64(1)<<width - 1
	for i := range uint(n) {
		at := i * width
		c[i] = least + binary.LittleEndian.Uint64(padded[at/8:])>>(at%8)&mask
	}
}
