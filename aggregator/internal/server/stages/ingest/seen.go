package ingest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"maps"
	"slices"
	"time"
)

const (
	// A run that has been silent this long has no retry left to send.
	runLifetime = 14 * 24 * time.Hour
	// maxSpans bounds one run. An agent sends in order, so only lost reports leave gaps.
	maxSpans = 256
	// maxSeenSize keeps the checkpoint under NATS's 1 MiB. It holds about 35,000 runs; the longest silent go first.
	maxSeenSize = 640 << 10
)

// seen knows which reports were counted. NATS forgets message IDs within seconds, and an agent retries for ever.
type seen map[runID]*run

// runID is a hash of a node and its agent's run, so that no node can speak for another's.
type runID uint64

type run struct {
	heardUnix int64
	spans     []sequences // rising, with gaps between them
}

type sequences struct{ first, last uint64 }

func idOf(node string, agentRun uint64) runID {
	hash := fnv.New64a()
	hash.Write(binary.BigEndian.AppendUint64([]byte(node), agentRun))
	return runID(hash.Sum64())
}

func (r *run) find(sequence uint64) (int, bool) {
	i, _ := slices.BinarySearchFunc(r.spans, sequence, func(s sequences, n uint64) int { return cmp.Compare(s.last, n) })
	return i, i < len(r.spans) && r.spans[i].first <= sequence
}

func (s seen) has(id runID, sequence uint64) bool {
	if r := s[id]; r != nil {
		_, found := r.find(sequence)
		return found
	}
	return false
}

func (s seen) add(id runID, sequence uint64, at time.Time) {
	r := s[id]
	if r == nil {
		r = &run{}
		s[id] = r
	}
	r.heardUnix = at.Unix()
	i, found := r.find(sequence)
	if found {
		return
	}
	r.spans = slices.Insert(r.spans, i, sequences{sequence, sequence})
	if i+1 < len(r.spans) && r.spans[i+1].first == sequence+1 {
		r.join(i)
	}
	if i > 0 && r.spans[i-1].last == sequence-1 {
		r.join(i - 1)
	}
	if len(r.spans) > maxSpans {
		r.join(0) // the oldest gap is given up for lost
	}
}

func (r *run) join(i int) {
	r.spans[i].last = r.spans[i+1].last
	r.spans = slices.Delete(r.spans, i+1, i+2)
}

// encode writes the runs as varints, latest first, and forgets those that are too old or do not fit.
func (s seen) encode(now time.Time) []byte {
	var data []byte
	for _, id := range slices.SortedFunc(maps.Keys(s), func(a, b runID) int {
		return cmp.Or(cmp.Compare(s[b].heardUnix, s[a].heardUnix), cmp.Compare(a, b))
	}) {
		r := s[id]
		if len(data) > maxSeenSize || now.Sub(time.Unix(r.heardUnix, 0)) > runLifetime {
			delete(s, id)
			continue
		}
		numbers := []uint64{uint64(id), uint64(r.heardUnix), uint64(len(r.spans))}
		for _, span := range r.spans {
			numbers = append(numbers, span.first, span.last)
		}
		for _, n := range numbers {
			data = binary.AppendUvarint(data, n)
		}
	}
	return data
}

func decodeSeen(data []byte) (seen, error) {
	var numbers []uint64
	for len(data) > 0 {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			return nil, errors.New("the list of counted reports has a broken number")
		}
		numbers, data = append(numbers, n), data[size:]
	}
	s := seen{}
	for len(numbers) > 0 {
		if len(numbers) < 3 || numbers[2] > uint64(len(numbers)-3)/2 {
			return nil, errors.New("the list of counted reports is cut short")
		}
		r, end := &run{heardUnix: int64(numbers[1])}, 3+2*numbers[2]
		for pair := range slices.Chunk(numbers[3:end], 2) {
			r.spans = append(r.spans, sequences{pair[0], pair[1]})
		}
		s[runID(numbers[0])], numbers = r, numbers[end:]
	}
	return s, nil
}
