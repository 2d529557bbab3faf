package store

import (
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
)

// Progress is the last value that a checkpoint writes: every workload's value holds all messages up to these positions.
// Format 1 stored it as JSON.
type Progress struct {
	Usage  Position `json:"usage"`
	Urgent Position `json:"urgent"`
	// Seen is the encoded set of counted reports, as of Usage.
	Seen []byte `json:"seen"`

	// first is the revision from which the bucket holds the whole state, or zero while some of that is in format 1.
	first uint64
}

func (p Progress) value() Value {
	data, _ := proto.Marshal(&stored.Progress{Usage: p.Usage.stored(), Urgent: p.Urgent.stored(), Seen: p.Seen, FirstRevision: p.first}) // as in seal
	return Value{Position: p.Usage, Data: data}
}

func progressOf(value Value) (p Progress, err error) {
	if value.Format1 {
		err = json.Unmarshal(value.Data, &p)
		return p, err
	}
	var in stored.Progress
	err = proto.Unmarshal(value.Data, &in)
	return Progress{Usage: positionOf(in.GetUsage()), Urgent: positionOf(in.GetUrgent()), Seen: in.GetSeen(), first: in.GetFirstRevision()}, err
}

// extent is where the last whole checkpoint lies in the bucket. The stream's metadata has a copy, in a file of its own,
// which is how the loss of the bucket's end is noticed.
type extent struct{ first, last uint64 }

const extentKey = "snug.dev/checkpoint"

func (e extent) String() string { return fmt.Sprintf("%d-%d", e.first, e.last) }

func extentOf(info *jetstream.StreamInfo) (e extent) {
	_, _ = fmt.Sscanf(info.Config.Metadata[extentKey], "%d-%d", &e.first, &e.last) // format 1 has none
	return e
}
