package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const formatVersion = 1

// ErrVersion means that a later release wrote the data, which is intact.
var ErrVersion = errors.New("history has an unknown format version")

// AppendBinary appends the series as it is stored: the format version, the first and last times, the latest
// container and warning, the kills, the day records, and a CRC-32 of all that. Equal series give equal bytes. It never fails.
func (s *Series) AppendBinary(buf []byte) ([]byte, error) {
	start := len(buf)
	buf = append(s.appendHead(buf), s.packed...)
	return binary.LittleEndian.AppendUint32(buf, crc32.ChecksumIEEE(buf[start:])), nil
}

func (s *Series) appendHead(buf []byte) []byte {
	buf = appendNumbers(buf, formatVersion, uint64(s.first), uint64(s.last))
	buf = appendNumbers(buf, s.latest.fields()...)
	buf = appendNumbers(buf, uint64(s.warned.day), uint64(s.warned.unreclaimable), uint64(len(s.kills)))
	for _, k := range s.kills {
		buf = appendNumbers(buf, k.fields()...)
	}
	return buf
}

// UnmarshalBinary replaces s with what AppendBinary wrote. After an error s is as it was.
func (s *Series) UnmarshalBinary(data []byte) error {
	size := len(data) - crc32.Size
	if size < 1 || binary.LittleEndian.Uint32(data[size:]) != crc32.ChecksumIEEE(data[:size]) {
		return errors.New("history is damaged: its checksum is wrong")
	}
	in := reader{data: data[:size]}
	if version := in.number(); version != formatVersion {
		return fmt.Errorf("%w: %d", ErrVersion, version)
	}
	read := readHead(&in)
	if !bytes.Equal(read.appendHead(nil), data[:in.at]) || !slices.IsSortedFunc(read.kills, compareKills) {
		return errors.New("history is damaged: its times, container or kills are malformed")
	}
	read.packed = bytes.Clone(data[in.at:size])
	if err := checkRecords(read.packed); err != nil {
		return fmt.Errorf("history is damaged: %w", err)
	}
	read.findNewest()
	*s = read
	return nil
}

func readHead(in *reader) Series {
	s := Series{first: int64(in.number() & math.MaxInt64), last: int64(in.number() & math.MaxInt64)}
	s.latest = Container{
		Role:         report.Role(in.number() & math.MaxInt8),
		Requests:     resources(in.amount(), in.amount()),
		Limits:       resources(in.amount(), in.amount()),
		Unmeasurable: in.number() == 1,
	}
	s.warned = warning{int64(min(in.number(), lastDay)), unit.Bytes(in.amount())}
	for range min(in.number(), mostKills) {
		k := Kill{
			Time:      time.Unix(0, int64(in.number()&math.MaxInt64)).UTC(),
			Cause:     report.Cause(in.number() & math.MaxInt8),
			Limit:     unit.Bytes(in.amount()),
			Request:   unit.Bytes(in.amount()),
			Usage:     unit.Bytes(in.amount()),
			Growing:   time.Duration(in.number()&math.MaxUint32) * time.Second,
			container: in.number(),
			ordinal:   uint32(in.number() & math.MaxUint32),
		}
		source := in.number()
		k.source, k.retold = report.Source(source&(retoldBit-1)), source&retoldBit != 0
		s.kills = append(s.kills, k)
	}
	return s
}

// checkRecords accepts only records that are in order and that pack to the same bytes again.
func checkRecords(packed []byte) error {
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	var end int
	var nextKey uint64
	for r := range records(packed) {
		work.day.unpack(r)
		work.record = work.day.pack(work.record[:0], keyOf(work.day.Number, r.startup()))
		if r.key < nextKey || work.day.empty() || !bytes.Equal(work.record, packed[r.start:r.end]) {
			return fmt.Errorf("the record at byte %d is malformed", r.start)
		}
		end, nextKey = r.end, r.key+1
	}
	if end != len(packed) {
		return fmt.Errorf("the record at byte %d is cut short", end)
	}
	return nil
}
