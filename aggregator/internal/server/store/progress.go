package store

import (
	"encoding/json"
	"fmt"
)

// Progress is the last value that a checkpoint writes: every workload's value holds all messages up to these positions.
type Progress struct {
	Usage  Position `json:"usage"`
	Urgent Position `json:"urgent"`
	// Seen is the encoded set of counted reports, as of Usage.
	Seen []byte `json:"seen"`
}

// Value is p as it is stored.
func (p Progress) Value() Value {
	data, _ := json.Marshal(p) // numbers and bytes always encode
	return Value{Position: p.Usage, Data: data}
}

// ProgressOf reads what Value wrote.
func ProgressOf(value Value) (p Progress, err error) {
	if err := json.Unmarshal(value.Data, &p); err != nil {
		return p, fmt.Errorf("decode progress: %w", err)
	}
	return p, nil
}
