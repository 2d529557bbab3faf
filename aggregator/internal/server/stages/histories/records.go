package histories

import "google.golang.org/protobuf/encoding/protowire"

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
		_, _, fields, err := readField(&message)
		var r records
		for err == nil && len(fields) > 0 {
			err = r.readField(&fields)
		}
		if err != nil {
			return nil, err
		}
		to = append(to, r)
	}
	return to, nil
}

func (r *records) readField(fields *[]byte) error {
	field, number, data, err := readField(fields)
	switch field {
	case containerField:
		r.container = data
	case branchField:
		r.branch = uint32(number)
	case daysField:
		r.days = data
	case lastField:
		r.last = int64(number)
	case hourField:
		r.hour = data
	case jvmField:
		r.jvm = data
	}
	return err
}

// readField takes the first field off a message. It has a number or data.
func readField(message *[]byte) (field protowire.Number, number uint64, data []byte, err error) {
	field, kind, size := protowire.ConsumeField(*message)
	if size < 0 {
		return 0, 0, nil, protowire.ParseError(size)
	}
	_, _, tag := protowire.ConsumeTag(*message)
	if value := (*message)[tag:size]; kind == protowire.BytesType {
		data, _ = protowire.ConsumeBytes(value)
	} else {
		number, _ = protowire.ConsumeVarint(value)
	}
	*message = (*message)[size:]
	return field, number, data, nil
}
