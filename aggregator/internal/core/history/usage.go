package history

import (
	"iter"
	"slices"
	"time"

	"github.com/snug-dev/snug/pkg/unit"
)

// Usage is a series' days, unpacked for reading. Reading into it again reuses its memory.
type Usage struct {
	// Days are those with samples, oldest first.
	Days []Day
	// Startup has the containers' first minutes. It is empty where those are counted in Days.
	Startup []Day
}

// Read unpacks the days that end after since. Start-up is kept apart, unless the container is a job, whose first
// minutes are its work, or has hardly been seen in any other phase.
func (s *Series) Read(u *Usage, since time.Time, job bool) {
	u.Days, u.Startup = u.Days[:0], u.Startup[:0]
	var millis [2]uint64
	for r := range s.allRecords {
		if r.endsAfter(since) {
			in := reader{data: r.body}
			millis[bit(r.startup())] += in.number()
		}
	}
	apart := !job && millis[0] > millis[1]/10

	for r, imported := range s.allRecords {
		if !r.endsAfter(since) {
			continue
		}
		days := &u.Days
		if r.startup() && apart {
			days = &u.Startup
		}
		day := extend(days)
		day.unpack(r)
		for i := 0; imported && i < len(day.Hours); i++ {
			day.Hours[i].Imported = day.Hours[i].Seconds > 0
		}
		if n := len(*days) - 1; n > 0 && (*days)[n-1].Number == day.Number {
			(*days)[n-1].merge(day)
			*days = (*days)[:n]
		}
	}
}

// extend lengthens days by one whose memory, if it was used before, is still there.
func extend(days *[]Day) *Day {
	*days = slices.Grow(*days, 1)[:len(*days)+1]
	return &(*days)[len(*days)-1]
}

// Since returns the days that end after t.
func Since(days []Day, t time.Time) []Day {
	for len(days) > 0 && !endsAfter(days[0].Number, t) {
		days = days[1:]
	}
	return days
}

// Hours yields each hour with samples, oldest first, with its number from the Unix epoch.
func Hours(days []Day) iter.Seq2[int64, *Hour] {
	return func(yield func(int64, *Hour) bool) {
		for i := range days {
			d := &days[i]
			for j := range d.Hours {
				if d.Hours[j].Seconds > 0 && !yield(d.Number*24+int64(j), &d.Hours[j]) {
					return
				}
			}
		}
	}
}

// MemoryPeaks returns the highest working set, and the most memory that could not be reclaimed.
func MemoryPeaks(days []Day) (workingSet, unreclaimable unit.Bytes) {
	for _, h := range Hours(days) {
		workingSet, unreclaimable = max(workingSet, h.WorkingSet), max(unreclaimable, h.Unreclaimable)
	}
	return workingSet, unreclaimable
}
