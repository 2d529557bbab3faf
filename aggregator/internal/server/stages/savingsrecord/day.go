package savingsrecord

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// day counts from the Unix epoch, in UTC.
type day int64

const daySeconds = 24 * 3600

func dayOf(t time.Time) day { return day(t.Unix() / daySeconds) }

func (d day) start() time.Time { return time.Unix(int64(d)*daySeconds, 0).UTC() }

func (d day) subject() string { return store.DaysPrefix + strconv.FormatInt(int64(d), 10) }

// The columns of a day, in their stored order. CPU is in millicore-hours, and memory in MiB-hours.
const (
	podMinutes = iota
	requestedCPU
	advisedCPU
	usedCPU
	requestedMemory
	advisedMemory
	usedMemory
	kills
	columns
)

type sums [columns]float64

// tally is one workload's day.
type tally struct {
	day  day
	sums sums
}

func (t *tally) add(millis uint64, requested, advised unit.Resources, u *report.Usage) {
	const hourMillis = 3_600_000
	hours := float64(millis) / hourMillis
	t.sums[requestedCPU] += float64(requested.CPU) * hours
	t.sums[advisedCPU] += float64(advised.CPU) * hours
	t.sums[usedCPU] += float64(u.GetCpuMicros()) / hourMillis
	t.sums[requestedMemory] += float64(requested.Memory) / float64(unit.Mi) * hours
	t.sums[advisedMemory] += float64(advised.Memory) / float64(unit.Mi) * hours
	t.sums[usedMemory] += float64(u.GetWorkingSetPeakBytes()) / float64(unit.Mi) * hours
}

func lineOf(ref workload.Ref) string {
	return ref.Namespace + "/" + ref.Group + "/" + ref.Kind + "/" + ref.Name
}

// storedDay returns an open day as its stream will have it. Columns compress far better than rows.
func (s *shard) storedDay(n int, d day) *stored.SavingsDay {
	out := &stored.SavingsDay{Shard: uint32(n), Id: s.dayIDs[d]}
	for range columns {
		out.Columns = append(out.Columns, &stored.SavingsColumn{Values: make([]uint64, 0, len(s.workloads))})
	}
	for _, w := range s.workloads {
		if i := slices.IndexFunc(w.days, func(t tally) bool { return t.day == d }); i >= 0 {
			out.Workloads = append(append(out.Workloads, lineOf(w.ref)...), '\n')
			for column, sum := range w.days[i].sums {
				out.Columns[column].Values = append(out.Columns[column].Values, uint64(math.Round(sum)))
			}
		}
	}
	return out
}
