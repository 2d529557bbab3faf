package history

import (
	"bytes"
	"encoding/binary"
	"time"
)

// This file lets an owner keep a series' closed days, which are all but its latest, outside memory.

// TakeClosedDays moves them to the end of to, and adds nothing if there are none. Until ReturnClosedDays, the series
// answers only for its latest day, and takes only kills, peaks, and usage for which ChangesClosedDays is false.
func (s *Series) TakeClosedDays(to []byte) []byte {
	start, total := len(to), 0
	for branch := range s.branches {
		closed := 0
		var days []byte
		for _, latest := range StoredDays(branch.packed) {
			closed, days = closed+len(days), latest
		}
		to = append(binary.AppendUvarint(to, uint64(closed)), branch.packed[:closed]...)
		branch.packed, total = bytes.Clone(days), total+closed
	}
	if total == 0 {
		return to[:start]
	}
	return to
}

// ReturnClosedDays undoes TakeClosedDays. It joins the days at the end of memory, which it returns, and which the series
// uses until they are taken again.
func (s *Series) ReturnClosedDays(taken, memory []byte) []byte {
	in := reader{data: taken}
	for branch := range s.branches {
		closed, start := int(in.number()), len(memory)
		memory = append(append(memory, taken[in.at:in.at+closed]...), branch.packed...)
		branch.packed = memory[start:len(memory):len(memory)]
		in.at += closed
	}
	return memory
}

// ChangesClosedDays says that usage which starts at this time may.
func (s *Series) ChangesClosedDays(start time.Time) bool {
	return dayOf(start) < s.last/(daySeconds*1000) || start.UnixMilli() < s.imports().last
}

// branches yields the series, its import, and the same of the former program.
func (s *Series) branches(yield func(*Series) bool) {
	for ; s != nil; s = s.former {
		if !yield(s) || s.imported != nil && !yield(&s.imported.series) {
			return
		}
	}
}
