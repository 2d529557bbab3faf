package recommend

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/snug-dev/snug/aggregator/internal/history"
)

// rememberedRuns is how many runs of a CronJob its history and floors last for at least.
const rememberedRuns = 3

// Retention says how long a container's series must be kept. in.Workload is nil for a workload that is gone.
func Retention(in Input, container string) history.Retention {
	p, runs := in.Policy(container), in.runsSpan()
	usage := max(p.CPU.History, p.Memory.History, runs)
	// Kills outlive their floors, to be shown beside the usage.
	return history.Retention{Usage: usage, Kills: max(usage, p.OOMHistory)}
}

// runsSpan is long enough to hold a CronJob's last runs. It is zero for other workloads.
func (in *Input) runsSpan() time.Duration {
	if in.Workload == nil {
		return 0
	}
	// A zone only shifts the runs, and the parser would read it from disk.
	schedule := in.Workload.Schedule
	for strings.HasPrefix(schedule, "TZ=") || strings.HasPrefix(schedule, "CRON_TZ=") {
		_, schedule, _ = strings.Cut(schedule, " ")
	}
	if schedule == "" {
		return 0
	}
	parsed, err := cron.ParseStandard(schedule)
	if err != nil {
		return 0 // a custom controller's own kind of schedule
	}
	// The parser only looks ahead, so the coming runs stand in for the last ones, with room for uneven months.
	first := parsed.Next(in.Now.UTC())
	last := first
	for i := 0; i < rememberedRuns && !last.IsZero(); i++ {
		last = parsed.Next(last)
	}
	return min(max(last.Sub(first), 0), 10*365*day) / 10 * 11
}
