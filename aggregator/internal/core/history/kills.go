package history

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// A series keeps its latest kills. Of older ones it keeps those that a floor can rest on: the first and the last
// at each limit, and any whose usage no later one reached. So a long crash loop cannot push out a rarer kill.
const (
	latestKills = 64
	mostKills   = 96
)

// Kill is one OOM kill or eviction.
type Kill struct {
	Time  time.Time
	Cause report.Cause
	// Limit and Request are what was enforced, and Usage is what was used. Zero means none, or unknown.
	Limit, Request, Usage unit.Bytes
	// Growing is for how long memory had been growing steadily.
	Growing time.Duration
	// Retold says that an agent found the kill at its own start, so that its time and limit are guesses.
	Retold bool

	container uint64 // a hash of its ID
	ordinal   uint32
	source    report.Source
}

// AddKill records a kill and reports whether it is news. Of several accounts of one kill, the best source's stands.
func (s *Series) AddKill(k *report.Kill) (isNew bool) {
	id := fnv.New64a()
	_, _ = id.Write([]byte(k.GetContainerId())) // a hash cannot fail
	kill := Kill{
		Time:      time.Unix(0, max(k.GetUnixNanos(), 0)).UTC(),
		Cause:     min(max(k.GetCause(), 0), math.MaxInt8),
		Limit:     unit.Bytes(amount(k.GetLimitBytes())),
		Request:   unit.Bytes(amount(k.GetRequestBytes())),
		Usage:     unit.Bytes(amount(k.GetUsageBytes())),
		Growing:   time.Duration(k.GetGrowingSeconds()) * time.Second,
		container: id.Sum64(),
		ordinal:   k.GetOrdinal(),
		source:    max(k.GetSource(), 0),
		Retold:    k.GetRetold(),
	}
	known := slices.IndexFunc(s.kills, kill.same)
	switch {
	case known < 0:
		s.kills = append(s.kills, kill)
	case kill.betterThan(s.kills[known]):
		s.kills[known] = kill
	default:
		return false
	}
	slices.SortFunc(s.kills, compareKills)
	s.kills = thin(s.kills)
	return known < 0 && slices.ContainsFunc(s.kills, kill.same)
}

// Kills returns the kills, oldest first. The slice may be the series' own: read it before the series next changes.
func (s *Series) Kills() []Kill {
	if imported := s.imports().kills; len(imported) > 0 {
		return mergeKills(s.kills, imported)
	}
	return s.kills
}

func (k Kill) same(other Kill) bool {
	return k.container == other.container && k.ordinal == other.ordinal
}

// betterThan prefers an account that is not retold; then the better source; then the lower limit, since a later
// account may have one that was raised since; then the earlier account, which is nearer the event.
func (k Kill) betterThan(other Kill) bool {
	return cmp.Or(
		cmp.Compare(bit(other.Retold), bit(k.Retold)),
		cmp.Compare(k.source, other.source),
		cmp.Compare(cmp.Or(other.Limit, math.MaxInt64), cmp.Or(k.Limit, math.MaxInt64)),
		other.Time.Compare(k.Time),
		slices.Compare(k.fields(), other.fields())) > 0
}

// AtLimit reports whether the container was killed at a limit that is known.
func (k Kill) AtLimit() bool { return k.Cause == report.Cause_CAUSE_LIMIT && k.Limit > 0 }

func compareKills(a, b Kill) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.container, b.container), cmp.Compare(a.ordinal, b.ordinal))
}

func (k Kill) alike(other Kill) bool { return k.Cause == other.Cause && k.Limit == other.Limit }

// expireKills drops the kills up to a time, but for their peaks. While later ones remain, it keeps the first at each limit
// that ended a steady growth: a leak shows only in those, and must not be forgotten while it goes on.
func (s *Series) expireKills(upTo time.Time) {
	laterRemain := len(s.kills) > 0 && s.kills[len(s.kills)-1].Time.After(upTo)
	kept := s.kills[:0]
	for _, k := range s.kills {
		if k.Time.After(upTo) || laterRemain && k.AtLimit() && k.Growing > 0 && !slices.ContainsFunc(kept, k.alike) {
			kept = append(kept, k)
		} else {
			s.peaks.add(k.peak())
		}
	}
	if s.kills = kept; !laterRemain {
		s.kills = nil
	}
}

func thin(kills []Kill) []Kill {
	for i := len(kills) - latestKills - 1; i > 0; i-- {
		old := kills[i]
		outdoes := func(k Kill) bool {
			return old.alike(k) && (k.AtLimit() || k.Usage >= old.Usage && k.Request <= old.Request)
		}
		if slices.ContainsFunc(kills[:i], old.alike) && slices.ContainsFunc(kills[i+1:], outdoes) {
			kills = slices.Delete(kills, i, i+1)
		}
	}
	return slices.Delete(kills, 0, max(len(kills)-mostKills, 0))
}

func (k Kill) fields() []uint64 {
	return []uint64{
		uint64(k.Time.UnixNano()), uint64(k.Cause), uint64(k.Limit), uint64(k.Request), uint64(k.Usage),
		uint64(k.Growing / time.Second), k.container, uint64(k.ordinal), uint64(k.source), bit(k.Retold),
	}
}
