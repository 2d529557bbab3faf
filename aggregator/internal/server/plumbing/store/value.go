package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
)

const formatVersion = 2

// ErrNewer means that a later release wrote the state. It is left as it is.
var ErrNewer = errors.New("stored state has a newer format than this release reads")

// Value is what is stored under one key.
type Value struct {
	// Position is how far into the usage log the data goes.
	Position Position
	Data     []byte
	// Format1 says that the first release wrote the data. Any other is a message of package stored.
	Format1 bool
	// Outdated says that a later value was lost, or may have been.
	Outdated bool
}

// A value starts with a checksum of all the rest, and then its version. Those keep their places in every format, so that
// damage is never taken for a newer format.
const checksumSize = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal reuses the memory of buf.
func seal(buf []byte, term uint64, v Value) []byte {
	buf = append(buf[:0], 0, 0, 0, 0, formatVersion)
	buf, _ = proto.MarshalOptions{}.MarshalAppend(buf, &stored.Envelope{Term: term, Position: v.Position.stored(), Data: v.Data}) // numbers and bytes always encode
	binary.BigEndian.PutUint32(buf, crc32.Checksum(buf[checksumSize:], castagnoli))
	return buf
}

func unseal(buf []byte) (term uint64, v Value, err error) {
	if len(buf) <= checksumSize || binary.BigEndian.Uint32(buf) != crc32.Checksum(buf[checksumSize:], castagnoli) {
		return 0, Value{}, errors.New("its checksum is wrong")
	}
	switch version, rest := buf[checksumSize], buf[checksumSize+1:]; {
	case version > formatVersion:
		return 0, Value{}, fmt.Errorf("%w: version %d, not %d", ErrNewer, version, formatVersion)
	case version == 1:
		var header struct {
			Term     uint64
			Position Position
		}
		n, err := binary.Decode(rest, binary.BigEndian, &header)
		return header.Term, Value{Position: header.Position, Data: rest[n:], Format1: true}, err
	default:
		var e stored.Envelope
		err := proto.Unmarshal(rest, &e)
		return e.GetTerm(), Value{Position: positionOf(e.GetPosition()), Data: e.GetData()}, err
	}
}

func (p Position) stored() *stored.Position {
	return &stored.Position{Log: p.Log, Sequence: p.Sequence, UnixNanos: p.UnixNanos}
}

func positionOf(p *stored.Position) Position {
	return Position{Log: p.GetLog(), Sequence: p.GetSequence(), UnixNanos: p.GetUnixNanos()}
}
