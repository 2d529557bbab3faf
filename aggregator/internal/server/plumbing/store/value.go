package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/wire"
)

const formatVersion = 3

// ErrNewer means that a later release wrote the state. It is left as it is.
var ErrNewer = errors.New("stored state has a newer format than this release reads")

// Value is what is stored under one key.
type Value struct {
	// Position is how far into the usage log the data goes.
	Position Position
	Data     []byte
	// Parts are what changes less often than Data, in the order of their numbers. Each is written only when it does.
	Parts []Part
	// Format1 says that the first release wrote the data. Any other is a message of package stored.
	Format1 bool
	// Format2 says that the second did, which had no parts.
	Format2 bool
	// Outdated says that some of it is missing, or that a later value was lost or may have been.
	Outdated bool
}

// Part is a piece of a Value. Its number is above zero, and it has data. Load only lends that.
type Part struct {
	Number int32
	Lane   Lane
	Data   []byte
}

// envelope is one message.
type envelope struct {
	Value
	term, group uint64
}

func (e envelope) isLegacy() bool { return e.Format1 || e.Format2 }

// A value starts with a checksum of all the rest, and then its version. Those keep their places in every format, so that
// damage is never taken for a newer format.
const checksumSize = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal reuses the memory of buf.
func seal(buf []byte, e envelope) []byte {
	buf = append(buf[:0], 0, 0, 0, 0, formatVersion)
	buf, _ = proto.MarshalOptions{}.MarshalAppend(buf, &stored.Envelope{Term: e.term, Group: e.group, Data: e.Data}) // numbers and bytes always encode
	binary.BigEndian.PutUint32(buf, crc32.Checksum(buf[checksumSize:], castagnoli))
	return buf
}

func unseal(buf []byte) (envelope, error) {
	if len(buf) <= checksumSize || binary.BigEndian.Uint32(buf) != crc32.Checksum(buf[checksumSize:], castagnoli) {
		return envelope{}, errors.New("its checksum is wrong")
	}
	switch version, rest := buf[checksumSize], buf[checksumSize+1:]; {
	case version > formatVersion:
		return envelope{}, fmt.Errorf("%w: version %d, not %d", ErrNewer, version, formatVersion)
	case version == 1:
		var header struct {
			Term     uint64
			Position Position
		}
		n, err := binary.Decode(rest, binary.BigEndian, &header)
		return envelope{Value: Value{Position: header.Position, Data: rest[n:], Format1: true}, term: header.Term}, err
	default:
		var e stored.Envelope
		err := unmarshal(rest, &e, envelopeDataField, &e.Data)
		return envelope{Value{Position: positionOf(e.GetPosition()), Data: e.GetData(), Format2: version == 2}, e.GetTerm(), e.GetGroup()}, err
	}
}

// The fields Envelope.data and Item.data.
const envelopeDataField, itemDataField protowire.Number = 3, 4

// unmarshal leaves the bytes of one field in the memory of data.
func unmarshal(data []byte, m proto.Message, number protowire.Number, field *[]byte) error {
	return wire.Merge(data, m, number, func(value []byte) error {
		*field = value
		return nil
	})
}

func (p Position) stored() *stored.Position {
	return &stored.Position{Log: p.Log, Sequence: p.Sequence, UnixNanos: p.UnixNanos}
}

func positionOf(p *stored.Position) Position {
	return Position{Log: p.GetLog(), Sequence: p.GetSequence(), UnixNanos: p.GetUnixNanos()}
}
