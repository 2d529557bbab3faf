package cgroups

import "github.com/snug-dev/snug/pkg/unit"

const (
	// maxReuses bounds for how many samples pages can move between the kernel's lists unseen.
	maxReuses = 4
	// maxReusesWithoutCache outlasts a default window, at whose end memory.stat is read anyway.
	maxReusesWithoutCache = 60
	// chargeBatch is the step in which the kernel moves the usage counter, so a smaller rise says nothing.
	chargeBatch = int64(256 * unit.Ki)
	// negligible is the unit in which history keeps memory.
	negligible = int64(unit.Mi)
)

// breakdown is the last reading of memory.stat, and the usage that it broke down. That file costs several times as
// much as the others together, so it is read only when it may say something new.
type breakdown struct {
	memoryStat
	usage  int64
	reuses int // so far
	valid  bool
	// settled is set unless the usage had just jumped. memory.stat can lag the usage by 2 s.
	settled bool
}

func (b *breakdown) update(stat memoryStat, usage int64) {
	settled := b.valid && max(usage-b.usage, b.usage-usage) <= negligible
	*b = breakdown{memoryStat: stat, usage: usage, valid: true, settled: settled}
}

// reuse reports whether the breakdown will do for one more sample.
func (b *breakdown) reuse(usage, limit int64) bool {
	// Near the limit a steady usage says nothing, since the heap may be growing at the cost of page cache.
	if !b.valid || limit > 0 && usage > limit/10*8 {
		return false
	}
	// 0.5% of the working set is well within a histogram's bucket.
	rise := (b.usage - b.inactiveFile) / 200
	fall, reuses := rise, maxReuses
	// Below half the limit there are no warnings to get right. A fall can hide no peak, so it has more room.
	if limit == 0 || usage+b.swapped < limit/2 {
		rise, fall = max(rise, chargeBatch), max(fall, negligible)
		if b.settled && b.cache+b.swapped <= fall {
			reuses = maxReusesWithoutCache
		}
	}
	b.reuses++
	return b.reuses <= reuses && usage <= b.usage+rise && usage >= b.usage-fall
}

// split takes any change since the reading to be in the working set.
func (b *breakdown) split(usage int64) (workingSet, unreclaimable unit.Bytes) {
	resident := max(usage-b.inactiveFile, 0)
	return unit.Bytes(resident + b.swapped), unit.Bytes(min(b.unreclaimable, resident) + b.swapped)
}
