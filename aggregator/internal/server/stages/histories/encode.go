package histories

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// The parts of a stored Record, as stored.proto describes them.
const (
	advicePart = 1
	seriesPart = 2
	// dayParts is the part of day zero.
	dayParts = 3
)

// The bits of a series' branch.
const importedBranch, formerBranch = 1, 2

// An encoder splits Records by how often their pieces change. Each value lasts until the next, which reuses its memory.
type encoder struct {
	latest, advice, series []byte
	days                   []store.Part
	// spare has the memory of earlier days.
	spare [][]byte
	// lastReport is of any of the Record's series, in Unix milliseconds.
	lastReport int64
}

func (e *encoder) encode(record Record) (store.Value, error) {
	advice, err := storedAdvice(record)
	if err != nil {
		return store.Value{}, err
	}
	for _, part := range e.days {
		e.spare = append(e.spare, part.Data[:0])
	}
	e.latest, e.days, e.lastReport = e.latest[:0], e.days[:0], 0
	var settled stored.Workload
	for _, name := range slices.Sorted(maps.Keys(record.Series)) {
		series := record.Series[name].Stored(name)
		e.takeDays([]byte(name), 0, series)
		settled.Series = append(settled.Series, series)
	}
	// Which day is open follows from the Record alone, so one that gets no reports stays as it is.
	if n := len(e.days) - 1; n >= 0 && int64(e.days[n].Number-dayParts) == e.lastReport/(24*time.Hour).Milliseconds() {
		e.days[n].Lane = store.Hourly
	}

	var adviceErr error
	e.advice, adviceErr = proto.MarshalOptions{}.MarshalAppend(e.advice[:0], advice)
	e.series, err = proto.MarshalOptions{}.MarshalAppend(e.series[:0], &settled)
	parts := append(make([]store.Part, 0, 2+len(e.days)), store.Part{Number: advicePart, Lane: store.Settled, Data: e.advice})
	if len(e.series) > 0 {
		parts = append(parts, store.Part{Number: seriesPart, Lane: store.Settled, Data: e.series})
	}
	return store.Value{Data: e.latest, Parts: append(parts, e.days...)}, cmp.Or(adviceErr, err)
}

// takeDays takes out of a series its days, and all that every report changes.
func (e *encoder) takeDays(container []byte, branch uint32, s *stored.Series) {
	if s == nil {
		return
	}
	for day, days := range history.StoredDays(s.GetDays()) {
		part := e.day(day)
		part.Data = records{container: container, branch: branch, days: days}.appendTo(part.Data)
	}
	e.latest = records{container: container, branch: branch, last: s.GetLast(), hour: s.GetHour(), jvm: s.GetJvm()}.appendTo(e.latest)
	if branch == 0 {
		e.lastReport = max(e.lastReport, s.GetLast())
	}
	for _, size := range s.GetSizes() {
		if size.GetLast() == s.GetLast() {
			size.Last = 0
		}
	}
	s.Days, s.Hour, s.Jvm, s.Last = nil, nil, nil, 0
	e.takeDays(container, branch|importedBranch, s.GetImported())
	e.takeDays(container, branch|formerBranch, s.GetFormer())
}

func (e *encoder) day(day int64) *store.Part {
	number := int32(dayParts + day)
	i, found := slices.BinarySearchFunc(e.days, number, func(p store.Part, n int32) int { return cmp.Compare(p.Number, n) })
	if !found {
		part := store.Part{Number: number, Lane: store.Closed}
		if n := len(e.spare) - 1; n >= 0 {
			part.Data, e.spare = e.spare[n], e.spare[:n]
		}
		e.days = slices.Insert(e.days, i, part)
	}
	return &e.days[i]
}

func storedAdvice(record Record) (*stored.Workload, error) {
	p := record.Published
	advice, err := p.Advice.Encode()
	if err != nil {
		return nil, err
	}
	out := &stored.Workload{Published: &stored.Published{
		Advice: advice, Lowered: stored.Millis(p.Lowered), Killed: stored.Millis(p.Killed),
		Rules: p.Rules, Template: p.Template, TemplateChanged: stored.Millis(p.TemplateChanged),
	}}
	if loss := record.Loss; loss != nil {
		out.Loss = &stored.Loss{Time: stored.Millis(loss.Time)}
		if out.Loss.Advice, err = loss.Advice.Encode(); err != nil {
			return nil, err
		}
	}
	return out, nil
}
