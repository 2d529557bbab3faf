package store

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
)

// A place is an item's revision, and its index in that batch.
type place uint64

const indexBits = 16

func placeOf(revision uint64, index int) place { return place(revision<<indexBits | uint64(index)) }

func (p place) revision() uint64 { return uint64(p) >> indexBits }

// held is what the store remembers of an item that counts.
type held struct {
	place place
	// sum tells whether the item has changed.
	sum    uint64
	number int32
	size   uint32
}

func sumOf(part int32, data []byte) uint64 {
	var digest xxhash.Digest
	digest.ResetWithSeed(uint64(part))
	_, _ = digest.Write(data) // a hash cannot fail
	return digest.Sum64()
}

// ownSum changes with anything in a value.
func ownSum(data []byte, at Position, digest uint64) uint64 {
	return sumOf(0, data) + digest + at.Log + at.Sequence<<32 + uint64(at.UnixNanos)
}

// Each item has a mark and a checksum of its own, so that damage to a batch costs only the items that it touches.
var itemMark = []byte{0xd5, 0x6e}

func appendItem(batch []byte, item *stored.Item) []byte {
	size := proto.Size(item)
	batch = append(append(batch, itemMark...), 0, 0, 0, 0)
	start := len(batch)
	batch, _ = proto.MarshalOptions{}.MarshalAppend(slices.Grow(protowire.AppendVarint(batch, uint64(size)), size), item) // as in seal
	binary.BigEndian.PutUint32(batch[start-checksumSize:], crc32.Checksum(batch[start:], castagnoli))
	return batch
}

// itemsIn yields the good items among any bytes, whose memory their data shares.
func itemsIn(batch []byte) iter.Seq[*stored.Item] {
	return func(yield func(*stored.Item) bool) {
		for {
			var found bool
			if _, batch, found = bytes.Cut(batch, itemMark); !found || len(batch) < checksumSize {
				return
			}
			rest, item := batch[checksumSize:], &stored.Item{}
			data, n := protowire.ConsumeBytes(rest)
			if n < 0 || crc32.Checksum(rest[:n], castagnoli) != binary.BigEndian.Uint32(batch) || unmarshal(data, item, itemDataField, &item.Data) != nil {
				continue
			}
			if batch = rest[n:]; !yield(item) {
				return
			}
		}
	}
}

// runs are a set of places, in order.
type runs []run

// run is neighbours in one batch.
type run struct{ first, end place }

func runsOf(places []place) (all runs) {
	slices.Sort(places)
	for _, p := range places {
		if n := len(all) - 1; n >= 0 && all[n].end == p {
			all[n].end++
		} else {
			all = append(all, run{p, p + 1})
		}
	}
	return all
}

func (r runs) has(p place) bool {
	i, _ := slices.BinarySearchFunc(r, p+1, func(r run, end place) int { return cmp.Compare(r.end, end) })
	return i < len(r) && r[i].first <= p
}

func (r runs) hasAnyOf(revision uint64) bool {
	_, found := slices.BinarySearchFunc(r, revision, func(r run, revision uint64) int { return cmp.Compare(r.first.revision(), revision) })
	return found
}

func (r runs) count() (n int) {
	for _, run := range r {
		n += int(run.end - run.first)
	}
	return n
}

func (r runs) encode() []byte {
	if len(r) == 0 {
		return nil
	}
	var plain []byte
	var last uint64
	for _, run := range r {
		revision := run.first.revision()
		for _, n := range []uint64{revision - last, uint64(run.first - placeOf(revision, 0)), uint64(run.end - run.first)} {
			plain = binary.AppendUvarint(plain, n)
		}
		last = revision
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // none of the three can fail
	_, _ = w.Write(plain)
	_ = w.Close()
	return packed.Bytes()
}

func decodeRuns(data []byte) (all runs, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	in := bufio.NewReader(flate.NewReader(bytes.NewReader(data)))
	for revision := uint64(0); ; {
		var numbers [3]uint64
		for i := range numbers {
			if numbers[i], err = binary.ReadUvarint(in); i == 0 && errors.Is(err, io.EOF) {
				return all, nil
			} else if err != nil {
				return nil, fmt.Errorf("its list of items: %w", err)
			}
		}
		revision += numbers[0]
		first := placeOf(revision, int(numbers[1]))
		all = append(all, run{first, first + place(numbers[2])})
	}
}
