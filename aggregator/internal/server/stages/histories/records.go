package histories

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/wire"
)

// records is a stored.SeriesRecords that shares the memory which it was read from. A checkpoint and a start each handle
// a million, so neither way allocates.
type records struct {
	container, days, hour, jvm []byte
	branch                     uint32
	last                       int64
}

// The fields of a stored.SeriesRecords, and the only one of a stored.Records.
const (
	containerField protowire.Number = iota + 1
	branchField
	daysField
	lastField
	hourField
	jvmField

	seriesField protowire.Number = 1
)

// appendTo adds r to a stored.Records.
func (r records) appendTo(to []byte) []byte {
	fields := make([]byte, 0, 1024)
	number := func(field protowire.Number, n uint64) {
		if n != 0 {
			fields = protowire.AppendVarint(protowire.AppendTag(fields, field, protowire.VarintType), n)
		}
	}
	data := func(field protowire.Number, data []byte) {
		if len(data) > 0 {
			fields = protowire.AppendBytes(protowire.AppendTag(fields, field, protowire.BytesType), data)
		}
	}
	data(containerField, r.container)
	number(branchField, uint64(r.branch))
	data(daysField, r.days)
	number(lastField, uint64(r.last))
	data(hourField, r.hour)
	data(jvmField, r.jvm)
	return protowire.AppendBytes(protowire.AppendTag(to, seriesField, protowire.BytesType), fields)
}

// readRecords appends those of a stored.Records.
func readRecords(to []records, message []byte) ([]records, error) {
	for len(message) > 0 {
		series, err := wire.Next(&message)
		var r records
		for err == nil && len(series.Bytes) > 0 {
			err = r.readField(&series.Bytes)
		}
		if err != nil {
			return nil, err
		}
		to = append(to, r)
	}
	return to, nil
}

func (r *records) readField(fields *[]byte) error {
	field, err := wire.Next(fields)
	switch field.Number {
	case containerField:
		r.container = field.Bytes
	case branchField:
		r.branch = uint32(field.Varint)
	case daysField:
		r.days = field.Bytes
	case lastField:
		r.last = int64(field.Varint)
	case hourField:
		r.hour = field.Bytes
	case jvmField:
		r.jvm = field.Bytes
	}
	return err
}
