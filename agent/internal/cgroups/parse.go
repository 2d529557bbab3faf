package cgroups

import (
	"bytes"
	"errors"
	"math"
)

var errMalformed = errors.New("cgroup file is malformed")

// parseNumber reads the number that fills the first line of text.
func parseNumber(text []byte) (int64, error) {
	var value int64
	for i, c := range text {
		if c == '\n' && i > 0 {
			return value, nil
		}
		if c < '0' || c > '9' || value > math.MaxInt64/10-1 {
			break
		}
		value = value*10 + int64(c-'0')
	}
	return 0, errMalformed
}

// parseField reads one line of a file of "key value" lines. The key ends with its space.
func parseField(text []byte, key string) (int64, error) {
	for len(text) > 0 {
		if len(text) > len(key) && string(text[:len(key)]) == key {
			return parseNumber(text[len(key):])
		}
		_, text, _ = bytes.Cut(text, []byte{'\n'})
	}
	return 0, errMalformed
}

// memoryStat is what snug needs of memory.stat, in bytes.
type memoryStat struct {
	inactiveFile  int64
	unreclaimable int64
	// cache is all that can be reclaimed, inactiveFile included.
	cache int64
	// swapped is in swap and not in memory. Only v1 gives it. v2 gives swapCached, which is in both.
	swapped, swapCached int64
	// refaults is how many pages were reclaimed and then needed again.
	refaults int64
}

// parseMemoryStat adds up what cannot be reclaimed. Subtracting page cache from the usage would be
// simpler, but usage is another file: cache dropped between the two reads would look like a peak.
// tmpfs is on the anonymous lists. v1 does not split kernel memory, so it is left out there.
func parseMemoryStat(text []byte, unified bool) (memoryStat, error) {
	if !unified {
		// The totals, which include child cgroups, come last.
		start := bytes.Index(text, []byte("\ntotal_cache "))
		if start < 0 {
			return memoryStat{}, errMalformed
		}
		text = text[start+1:]
	}
	var stat memoryStat
	complete := false
	for len(text) > 0 {
		line := text
		_, text, _ = bytes.Cut(text, []byte{'\n'})
		key, value, _ := bytes.Cut(line, []byte{' '})
		var sum *int64
		switch string(bytes.TrimPrefix(key, []byte("total_"))) {
		case "inactive_file":
			sum, complete = &stat.inactiveFile, true
		case "inactive_anon", "active_anon", "unevictable", "kernel_stack", "pagetables", "percpu", "sock", "slab_unreclaimable":
			sum = &stat.unreclaimable
		case "active_file", "slab_reclaimable":
			sum = &stat.cache
		case "swap":
			sum = &stat.swapped
		case "swapcached":
			sum = &stat.swapCached
		case "workingset_refault_file", "workingset_refault_anon", "workingset_refault": // the last before Linux 5.9
			sum = &stat.refaults
		default:
			continue
		}
		part, err := parseNumber(value)
		if *sum += part; err != nil || *sum < 0 {
			return memoryStat{}, errMalformed
		}
	}
	if !complete {
		return memoryStat{}, errMalformed
	}
	stat.cache += stat.inactiveFile
	return stat, nil
}
