package outbox

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/agent/internal/window"
	"github.com/snug-dev/snug/pkg/report"
)

const (
	// maxUnmerged is how many reports wait before the oldest are merged.
	maxUnmerged = 30
	// maxBacklogBytes is how much waits before the oldest is dropped.
	maxBacklogBytes = 8 << 20
	// maxReportBytes leaves room for the Node message, even if nothing compresses.
	maxReportBytes = report.MaxSize - 4<<10
)

// backlog is the reports that were never sent, oldest first. Only those may be merged: one that
// was sent may have arrived, acknowledged or not.
type backlog struct {
	entries        []entry
	bytes          int
	droppedWindows uint64
}

// entry is a marshalled report, which takes a fraction of the memory of a decoded one.
type entry struct {
	data    []byte
	hour    int64
	windows uint64
	// full is set once merging with the next has given too large a report.
	full bool
}

func (b *backlog) push(r *report.Report) error {
	if err := b.appendSplit(r); err != nil {
		return err
	}
	for len(b.entries) > maxUnmerged || b.bytes > maxBacklogBytes {
		merged, err := b.mergeOldest()
		if err != nil {
			return err
		}
		if merged {
			continue
		}
		if b.bytes <= maxBacklogBytes {
			break
		}
		b.droppedWindows += b.pop().windows
	}
	return nil
}

// appendSplit halves a report until its parts fit in a message.
func (b *backlog) appendSplit(r *report.Report) error {
	data, err := proto.Marshal(r)
	if err != nil {
		return fmt.Errorf("marshal report: %w", err)
	}
	if len(data) <= maxReportBytes {
		b.entries = append(b.entries, entry{data: data, hour: r.StartUnixMillis / time.Hour.Milliseconds(), windows: 1})
		b.bytes += len(data)
		return nil
	}
	if len(r.Pods) < 2 {
		return fmt.Errorf("%w: one pod's usage takes %d bytes", report.ErrTooLarge, len(data))
	}
	for pods := range slices.Chunk(r.Pods, (len(r.Pods)+1)/2) {
		err = errors.Join(err, b.appendSplit(&report.Report{StartUnixMillis: r.StartUnixMillis, EndUnixMillis: r.EndUnixMillis, Pods: pods}))
	}
	return err
}

// mergeOldest merges the first two neighbours of one hour, since history is kept by the hour.
func (b *backlog) mergeOldest() (bool, error) {
	for i := range len(b.entries) - 1 {
		first, second := &b.entries[i], b.entries[i+1]
		if first.full || first.hour != second.hour {
			continue
		}
		data, err := merge(first.data, second.data)
		if err != nil {
			return false, fmt.Errorf("merge reports: %w", err)
		}
		if len(data) > maxReportBytes {
			first.full = true
			continue
		}
		b.bytes += len(data) - len(first.data) - len(second.data)
		first.data, first.windows = data, first.windows+second.windows
		b.entries = slices.Delete(b.entries, i+1, i+2)
		return true, nil
	}
	return false, nil
}

func merge(first, second []byte) ([]byte, error) {
	var sum, later report.Report
	if err := errors.Join(proto.Unmarshal(first, &sum), proto.Unmarshal(second, &later)); err != nil {
		return nil, err
	}
	if err := window.Merge(&sum, &later); err != nil {
		return nil, err
	}
	return proto.Marshal(&sum)
}

func (b *backlog) pop() entry {
	oldest := b.entries[0]
	b.entries = slices.Delete(b.entries, 0, 1)
	b.bytes -= len(oldest.data)
	return oldest
}
