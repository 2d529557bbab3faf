package history

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// retoldBit marks a retold kill in its stored source, above every source's number.
const retoldBit = 1 << 6

// FromFormat1 reads a series as format 1 stored it: varints for a version, the first and last times, the latest container
// and warning, and the kills; then the days' records; then a CRC-32, which that of the whole value makes needless.
func FromFormat1(data []byte) (*Series, error) {
	in := reader{data: data[:max(len(data)-crc32.Size, 0)]}
	if in.number() != 1 {
		return nil, errors.New("history is damaged: it is not of format 1")
	}
	s := readHead(&in)
	s.packed = bytes.Clone(in.data[in.at:])
	return &s, s.check()
}

func readHead(in *reader) Series {
	s := Series{first: int64(in.number() & math.MaxInt64), last: int64(in.number() & math.MaxInt64)}
	s.latest = Container{
		Role:         report.Role(in.number() & math.MaxInt8),
		Requirements: workload.Requirements{Requests: resources(in.amount(), in.amount()), Limits: resources(in.amount(), in.amount())},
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
		k.source, k.Retold = report.Source(source&(retoldBit-1)), source&retoldBit != 0
		s.kills = append(s.kills, k)
	}
	return s
}
