package histories

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/tempfile"
)

// writePause is how long days stay in memory after the file has refused some.
const writePause = time.Minute

// closedDays keeps the Records' closed days, which are most of their size, in a temporary file. NATS has them too, but
// loads a file of 8 MiB to read one.
type closedDays struct {
	file     tempfile.File
	problems *problem.Tally
	failed   time.Time
	// The memory of the one Record that is in use: its closed days as they were read, and as they left it.
	joiner                history.Joiner
	read, taken, ofSeries []byte
}

// with calls use while a Record has all of its days. Calls must not nest.
func (c *closedDays) with(e *entry, use func()) {
	if e.closed != (tempfile.Piece{}) {
		c.load(e)
	}
	defer c.unload(e)
	use()
}

// load panics as a failed read of memory would. Advice or a checkpoint without these days would be wrong, and a start
// reads them from NATS again.
func (c *closedDays) load(e *entry) {
	var err error
	if c.read, err = c.file.Read(e.closed, c.read); err != nil {
		panic(fmt.Errorf("the temporary copy of the history is damaged, and the next start makes it again: %w", err))
	}
	c.joiner.Reuse()
	joinDays(&c.joiner, e, c.read)
}

// unload writes only days that have changed.
func (c *closedDays) unload(e *entry) {
	wasLoaded := e.closed != tempfile.Piece{}
	if !wasLoaded && time.Since(c.failed) < writePause {
		return
	}
	c.take(e)
	if wasLoaded && bytes.Equal(c.taken, c.read) {
		return
	}
	if c.free(e); len(c.taken) == 0 {
		return
	}
	var err error
	if e.closed, err = c.file.Write(c.taken); err != nil {
		joinDays(new(history.Joiner), e, c.taken)
		c.problems.Note(problem.TempFile, err)
		c.failed = time.Now()
	}
}

func (c *closedDays) free(e *entry) {
	c.file.Free(e.closed)
	e.closed = tempfile.Piece{}
}

// take fills c.taken with the name and the closed days of each series that has any.
func (c *closedDays) take(e *entry) {
	c.taken = c.taken[:0]
	names := slices.AppendSeq(make([]string, 0, maxContainers), maps.Keys(e.Series))
	slices.Sort(names)
	for _, name := range names {
		if c.ofSeries = c.joiner.Split(e.Series[name], c.ofSeries[:0]); len(c.ofSeries) > 0 {
			c.taken = protowire.AppendBytes(protowire.AppendString(c.taken, name), c.ofSeries)
		}
	}
}

func joinDays(j *history.Joiner, e *entry, taken []byte) {
	for len(taken) > 0 {
		name, n := protowire.ConsumeBytes(taken)
		days, m := protowire.ConsumeBytes(taken[n:])
		j.Join(e.Series[string(name)], days)
		taken = taken[n+m:]
	}
}
