package history

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
)

// A Joiner lets an owner keep series' closed days, which are all but their latest, outside memory. It has the memory in
// which a few series at a time have all of their days. The zero value is ready to use.
type Joiner struct {
	joined []byte
	// apart is the memory that the joined series had, and get back unless their latest day has outgrown it.
	apart [][]byte
}

// Split moves a series' closed days to the end of to, and adds nothing if there are none. Until Join, the series
// answers only for its latest day, and takes only kills, peaks, and usage for which ChangesClosedDays is false.
func (j *Joiner) Split(s *Series, to []byte) []byte {
	start, total := len(to), 0
	for branch := range s.branches {
		closed := 0
		var latest []byte
		for _, days := range StoredDays(branch.packed) {
			closed, latest = closed+len(latest), days
		}
		to = append(binary.AppendUvarint(to, uint64(closed)), branch.packed[:closed]...)
		branch.packed, total = j.keep(latest), total+closed
	}
	if total == 0 {
		return to[:start]
	}
	return to
}

func (j *Joiner) keep(day []byte) []byte {
	i := slices.IndexFunc(j.apart, func(memory []byte) bool { return len(memory) == len(day) })
	if i < 0 {
		return bytes.Clone(day)
	}
	day = append(j.apart[i][:0], day...)
	j.apart = slices.Delete(j.apart, i, i+1)
	return day
}

// Join undoes Split.
func (j *Joiner) Join(s *Series, closedDays []byte) {
	in := reader{data: closedDays}
	for branch := range s.branches {
		closed, start := int(in.number()), len(j.joined)
		j.joined = append(append(j.joined, closedDays[in.at:in.at+closed]...), branch.packed...)
		j.apart, branch.packed = append(j.apart, branch.packed), slices.Clip(j.joined[start:])
		in.at += closed
	}
}

// Reuse says that every series that was joined has been split again.
func (j *Joiner) Reuse() { j.joined, j.apart = j.joined[:0], slices.Delete(j.apart, 0, len(j.apart)) }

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
