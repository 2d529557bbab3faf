package recommend

import (
	"sort"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
)

// rememberedRuns is how many runs of a CronJob its history and floors last for at least.
const rememberedRuns = 3

// longestHours is as far back as runs are looked for: enough for a yearly job.
const longestHours = 4 * 366 * 24

// Retention says how long a container's series must be kept. A workload that is gone keeps its peaks no longer than its usage.
func Retention(in Input, container string) history.Retention {
	p := in.Policy(container)
	usage := max(p.CPU.History, p.Memory.History, in.runsSpan(p))
	// Kills outlive their floors, to be shown beside the usage.
	keep := history.Retention{Usage: usage, Kills: max(usage, p.OOMHistory)}
	if w := in.Workload; w != nil && (w.Container(container) != nil || w.UID != "" || w.IsGroup()) {
		keep.Peaks = PeakMemory
	}
	return keep
}

// runsSpan reaches back to a CronJob's last runs. It is zero where the policy's lengths hold those anyway,
// and for other workloads.
func (in *Input) runsSpan(p policy.Policy) time.Duration {
	parsed := in.schedule()
	if parsed == nil {
		return 0
	}
	holdsRuns := func(from, until time.Time) bool {
		for i := 0; i < rememberedRuns && !from.IsZero() && !from.After(until); i++ {
			from = parsed.Next(from)
		}
		return !from.IsZero() && !from.After(until)
	}
	now := in.Now.UTC()
	if holdsRuns(now.Add(-min(p.CPU.History, p.Memory.History, p.OOMHistory)), now) {
		return 0
	}
	// The parser only looks ahead, so search for where to look from. A day on each side covers any zone.
	until := now.Truncate(time.Hour).Add(-day)
	hours := sort.Search(longestHours, func(i int) bool { return holdsRuns(until.Add(-time.Duration(i)*time.Hour), until) })
	if hours == longestHours {
		return 0 // it hardly ever runs
	}
	return now.Sub(until) + time.Duration(hours)*time.Hour + day
}

// floorLifetime is longer for a group that has not had its runs since the last kill. No schedule says when they will come.
func (s *subject) floorLifetime() time.Duration {
	kills := s.series.Kills()
	if !s.Workload.IsGroup() || len(kills) == 0 {
		return s.policy.OOMHistory
	}
	hours, killed := 0, kills[len(kills)-1].Time.Unix()/3600
	for hour := range s.series.ReportedHours() {
		if hour > killed {
			hours++
		}
	}
	if hours >= rememberedRuns {
		return s.policy.OOMHistory
	}
	return max(s.policy.OOMHistory, s.policy.Memory.History)
}

// schedule is nil unless the workload runs on a cron schedule.
func (in *Input) schedule() cron.Schedule {
	if in.Workload == nil || in.Workload.Schedule == "" {
		return nil
	}
	// A zone only shifts the runs, and the parser would read it from disk.
	schedule := in.Workload.Schedule
	for strings.HasPrefix(schedule, "TZ=") || strings.HasPrefix(schedule, "CRON_TZ=") {
		_, schedule, _ = strings.Cut(schedule, " ")
	}
	parsed, _ := cron.ParseStandard(schedule) // it fails for a custom controller's own kind of schedule
	return parsed
}

// period is the time from one run to the next, or zero.
func (in *Input) period() time.Duration {
	schedule := in.schedule()
	if schedule == nil {
		return 0
	}
	first := schedule.Next(in.Now.UTC().Truncate(day))
	return schedule.Next(first).Sub(first)
}
