package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const formatVersion = 1

// ErrNewer means that a later release wrote the state. It is left as it is.
var ErrNewer = errors.New("stored state has a newer format than this release reads")

// Value is one checkpoint: its data, and how far into the usage log that data goes.
type Value struct {
	Position Position
	Data     []byte
}

// header starts every stored value, after a checksum of all the rest.
// The checksum and the version keep their places in every format, so that damage is never taken for a newer format.
type header struct {
	Version uint8
	// Term counts the aggregators that have been active.
	Term     uint64
	Position Position
}

const checksumSize = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal reuses the memory of buf.
func seal(buf []byte, term uint64, v Value) []byte {
	buf = append(buf[:0], make([]byte, checksumSize)...)
	buf, _ = binary.Append(buf, binary.BigEndian, header{formatVersion, term, v.Position}) // fails only for sizes that vary
	buf = append(buf, v.Data...)
	binary.BigEndian.PutUint32(buf, crc32.Checksum(buf[checksumSize:], castagnoli))
	return buf
}

func unseal(buf []byte) (term uint64, v Value, err error) {
	if len(buf) <= checksumSize || binary.BigEndian.Uint32(buf) != crc32.Checksum(buf[checksumSize:], castagnoli) {
		return 0, Value{}, errors.New("its checksum is wrong")
	}
	buf = buf[checksumSize:]
	if buf[0] > formatVersion {
		return 0, Value{}, fmt.Errorf("%w: version %d, not %d", ErrNewer, buf[0], formatVersion)
	}
	var h header
	n, err := binary.Decode(buf, binary.BigEndian, &h)
	if err != nil {
		return 0, Value{}, fmt.Errorf("read its header: %w", err)
	}
	return h.Term, Value{Position: h.Position, Data: buf[n:]}, nil
}
