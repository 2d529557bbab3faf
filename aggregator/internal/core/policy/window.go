package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // the image has no files but the programs
)

// A Window is days and hours, such as "Mon-Fri 09:00-17:00 Europe/Berlin", or several with semicolons between. Each of the
// three parts may be left out. The empty Window is always open.
type Window string

// Contains says whether the window is open at t.
func (w Window) Contains(t time.Time) bool { return !w.Next(t).After(t) }

// Next is the first moment from t at which the window is open.
func (w Window) Next(t time.Time) time.Time {
	openings, _ := w.parse() // it was checked when it was read
	var next []time.Time
	for _, o := range openings {
		next = append(next, o.next(t))
	}
	if len(next) == 0 {
		return t
	}
	return slices.MinFunc(next, time.Time.Compare)
}

// An opening starts on some days of the week. Its minutes count from that day's midnight, so it may end on the next.
type opening struct {
	days       [7]bool
	start, end int
	zone       *time.Location
}

func (o opening) next(t time.Time) time.Time {
	year, month, today := t.In(o.zone).Date()
	for date := today - 1; ; date++ {
		at := func(minute int) time.Time { return time.Date(year, month, date, 0, minute, 0, 0, o.zone) }
		if o.days[at(minutesADay/2).Weekday()] && t.Before(at(o.end)) {
			return slices.MaxFunc([]time.Time{t, at(o.start)}, time.Time.Compare)
		}
	}
}

const minutesADay = 24 * 60

func window(text string) (float64, error) {
	if _, err := Window(text).parse(); err != nil {
		return 0, fmt.Errorf("%w: want days, hours and a time zone, such as Mon-Fri 09:00-17:00 Europe/Berlin", err)
	}
	return 0, nil
}

func (w Window) parse() (openings []opening, err error) {
	for text := range strings.SplitSeq(string(w), ";") {
		parts := strings.Fields(strings.ReplaceAll(text, ", ", ","))
		if len(parts) == 0 {
			continue
		}
		o, all := opening{days: [7]bool{true, true, true, true, true, true, true}, end: minutesADay, zone: time.UTC}, len(parts)
		if days, ok := parseDays(parts[0]); ok {
			o.days, parts = days, parts[1:]
		}
		if len(parts) > 0 && strings.Contains(parts[0], ":") {
			if o.start, o.end, err = parseHours(parts[0]); err != nil {
				return nil, err
			}
			parts = parts[1:]
		}
		if len(parts) == 1 && all > 1 {
			if o.zone, err = zoneNamed(parts[0]); err != nil {
				return nil, err
			}
		} else if len(parts) > 0 {
			return nil, fmt.Errorf("%.32q is neither days nor hours", parts[0])
		}
		openings = append(openings, o)
	}
	return openings, nil
}

func parseDays(text string) (days [7]bool, ok bool) {
	number := func(name string) int {
		for day := range time.Weekday(7) {
			if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
				return int(day)
			}
		}
		return -1
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		first, last := number(from), number(to)
		if !isRange {
			last = first
		}
		if first < 0 || last < 0 {
			return days, false
		}
		for i := range (last-first+7)%7 + 1 {
			days[(first+i)%7] = true
		}
	}
	return days, true
}

func parseHours(text string) (start, end int, err error) {
	from, to, _ := strings.Cut(text, "-")
	first, badFirst := time.Parse("15:04", from)
	last, badLast := time.Parse("15:04", strings.Replace(to, "24:00", "00:00", 1))
	if errors.Join(badFirst, badLast) != nil || from == to {
		return 0, 0, fmt.Errorf("%.32q is no span of hours", text)
	}
	if start, end = 60*first.Hour()+first.Minute(), 60*last.Hour()+last.Minute(); end <= start {
		end += minutesADay
	}
	return start, end, nil
}

var zones sync.Map

func zoneNamed(name string) (*time.Location, error) {
	if zone, found := zones.Load(name); found {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local { // that differs between the aggregator and the CLI
		return nil, fmt.Errorf("%.32q is no time zone", name)
	}
	zones.Store(name, zone)
	return zone, nil
}
