package cgroups

import "github.com/snug-dev/snug/pkg/unit"

const (
	// maxReuses bounds for how many samples heap and page cache can trade places unseen.
	maxReuses = 4
	// maxQuietReuses outlasts a default window, at whose end memory.stat is read anyway.
	maxQuietReuses = 60
	// chargeBatch is the step in which the kernel moves the usage counter, so a smaller rise says nothing.
	chargeBatch = int64(256 * unit.Ki)
	// negligible is the unit in which history keeps memory.
	negligible = int64(unit.Mi)
)

// breakdown is the last reading of memory.stat, and the usage that it broke down. That file costs several times as
// much as the others together, so it is read only when it may say something new.
type breakdown struct {
	memoryStat
	usage int64
	valid bool
	// settled is set unless the usage had just jumped. memory.stat can lag the usage by 2 s.
	settled bool
	// steadyCache says that the page cache was as in the reading before.
	steadyCache bool

	// latest is the usage in the last sample. Quiet reuses are those that can hide no change of the heap.
	latest              int64
	reuses, quietReuses int
}

func (b *breakdown) update(stat memoryStat, usage int64) {
	near := func(x, y int64) bool { return b.valid && max(x-y, y-x) <= negligible }
	*b = breakdown{
		memoryStat: stat, usage: usage, latest: usage, valid: true,
		settled: near(usage, b.usage), steadyCache: near(stat.cache, b.cache) && near(stat.inactiveFile, b.inactiveFile),
	}
}

// reuse reports whether the breakdown will do for one more sample.
func (b *breakdown) reuse(usage, limit int64) bool {
	// Near the limit a steady usage says nothing, since the heap may be growing at the cost of page cache.
	if !b.valid || limit > 0 && usage > limit/10*8 {
		return false
	}
	before := b.latest
	b.latest = usage
	// 0.5% of the working set is well within a histogram's bucket.
	rise := (b.usage - b.inactiveFile) / 200
	fall := rise
	var quiet, shrinking bool
	// Below half the limit there are no warnings to get right. A fall can hide no peak, so it has more room.
	if limit == 0 || max(usage, b.usage)+b.swapped < limit/2 {
		rise, fall = max(rise, chargeBatch), max(fall, negligible)
		quiet = b.settled && (b.cache+b.swapped <= fall || b.steadyCache && usage == before)
		shrinking = b.steadyCache && usage <= before && b.usage-usage <= b.unreclaimable
	}
	// What comes back after a fall need not be what left.
	same := usage <= b.usage+rise && min(usage, before) >= b.usage-fall
	if same && quiet {
		b.quietReuses++
	} else {
		b.reuses++
	}
	return (same || shrinking) && b.reuses <= maxReuses && b.quietReuses <= maxQuietReuses
}

// split takes any change since the reading to be in the working set.
func (b *breakdown) split(usage int64) (workingSet, unreclaimable unit.Bytes) {
	resident := max(usage-b.inactiveFile, 0)
	return unit.Bytes(resident + b.swapped), unit.Bytes(min(b.unreclaimable, resident) + b.swapped)
}
