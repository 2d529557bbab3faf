package histories

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unique"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/pkg/annotation"
)

func decode(value store.Value) (Record, error) {
	var in stored.Workload
	switch {
	case value.Format1:
		return decodeFormat1(value.Data)
	case value.Format2:
		if err := proto.Unmarshal(value.Data, &in); err != nil {
			return Record{}, err
		}
	default:
		if err := join(&in, value); err != nil {
			return Record{}, err
		}
	}
	if value.Format2 || value.Outdated {
		return recordOf(&in, history.FromStored)
	}
	return recordOf(&in, history.FromIntact)
}

// join undoes the encoder's split. Of an outdated value any part may be missing, or older than the others.
func join(in *stored.Workload, value store.Value) error {
	days := make([]records, 0, 64)
	for _, part := range value.Parts {
		var err error
		if part.Number >= dayParts {
			days, err = readRecords(days, part.Data)
		} else {
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(part.Data, in)
		}
		if err != nil {
			return err
		}
	}
	latest, err := readRecords(nil, value.Data)
	if err != nil {
		return err
	}
	pieces := map[*stored.Series][][]byte{}
	for _, r := range days {
		s := seriesIn(in, r)
		pieces[s] = append(pieces[s], r.days)
	}
	for _, r := range latest {
		s := seriesIn(in, r)
		s.Last, s.Hour, s.Jvm = r.last, bytes.Clone(r.hour), r.jvm
		for _, size := range s.GetSizes() {
			size.Last = cmp.Or(size.GetLast(), s.GetLast())
		}
	}
	for s, days := range pieces {
		s.Days = slices.Concat(days...)
	}
	return nil
}

// seriesIn finds or adds the series that records belong to.
func seriesIn(in *stored.Workload, r records) *stored.Series {
	i := slices.IndexFunc(in.GetSeries(), func(s *stored.Series) bool { return s.GetContainer() == string(r.container) })
	if i < 0 {
		i, in.Series = len(in.GetSeries()), append(in.Series, &stored.Series{Container: string(r.container)})
	}
	s := in.GetSeries()[i]
	if r.branch&formerBranch != 0 {
		s.Former = cmp.Or(s.GetFormer(), &stored.Series{})
		s = s.GetFormer()
	}
	if r.branch&importedBranch != 0 {
		s.Imported, s.ImportDigest = cmp.Or(s.GetImported(), &stored.Series{}), max(s.GetImportDigest(), 1)
		s = s.GetImported()
	}
	return s
}

func recordOf(in *stored.Workload, read func(*stored.Series) (*history.Series, error)) (record Record, err error) {
	p := in.GetPublished()
	record = Record{Series: map[string]*history.Series{}, Published: recommend.Published{
		Lowered: stored.Time(p.GetLowered()), Killed: stored.Time(p.GetKilled()),
		Rules: p.GetRules(), Template: p.GetTemplate(), TemplateChanged: stored.Time(p.GetTemplateChanged()),
	}}
	if p != nil {
		if record.Published.Advice, err = annotation.Parse(p.GetAdvice()); err != nil {
			return record, err
		}
	}
	if loss := in.GetLoss(); loss != nil {
		record.Loss = &recommend.Loss{Time: stored.Time(loss.GetTime())}
		if record.Loss.Advice, err = annotation.Parse(loss.GetAdvice()); err != nil {
			return record, err
		}
	}
	for _, series := range in.GetSeries() {
		if record.Series[unique.Make(series.GetContainer()).Value()], err = read(series); err != nil {
			return record, fmt.Errorf("container %s: %w", series.GetContainer(), err)
		}
	}
	return record, nil
}
