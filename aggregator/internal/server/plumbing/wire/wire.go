// Package wire reads protobuf without copying, where the generated code's copies would be most of the garbage.
package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Field is a varint, or bytes that share the memory of their message. Any other type has no value here.
type Field struct {
	Number protowire.Number
	Type   protowire.Type
	Varint uint64
	Bytes  []byte
}

// Next takes the first field off a message.
func Next(message *[]byte) (Field, error) {
	number, kind, size := protowire.ConsumeField(*message)
	if size < 0 {
		return Field{}, protowire.ParseError(size)
	}
	field := Field{Number: number, Type: kind}
	_, _, tag := protowire.ConsumeTag(*message)
	if value := (*message)[tag:size]; kind == protowire.BytesType {
		field.Bytes, _ = protowire.ConsumeBytes(value)
	} else if kind == protowire.VarintType {
		field.Varint, _ = protowire.ConsumeVarint(value)
	}
	*message = (*message)[size:]
	return field, nil
}

// Merge reads data into m, and into the messages that m points to already. The bytes of one field go to take instead.
func Merge(data []byte, m proto.Message, number protowire.Number, take func([]byte) error) error {
	merging := proto.UnmarshalOptions{Merge: true}
	for rest := data; len(rest) > 0; {
		others := data[:len(data)-len(rest)]
		field, err := Next(&rest)
		if err != nil {
			return err
		}
		if field.Number != number || field.Type != protowire.BytesType {
			continue
		}
		if err := merging.Unmarshal(others, m); err != nil {
			return err
		}
		if err := take(field.Bytes); err != nil {
			return err
		}
		data = rest
	}
	return merging.Unmarshal(data, m)
}
