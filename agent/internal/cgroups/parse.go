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
}

// parseMemoryStat adds up what cannot be reclaimed. Subtracting page cache from the usage would be
// simpler, but usage is another file: cache dropped between the two reads would look like a peak.
// tmpfs is on the anonymous lists. v1 does not split kernel memory, so it is left out there.
func parseMemoryStat(text []byte, unified bool) (memoryStat, error) {
	if !unified {
		// The totals, which include child cgroups, come last.
		start := bytes.Index(text, []byte("\ntotal_inactive_anon "))
		if start < 0 {
			return memoryStat{}, errMalformed
		}
		text = text[start+1:]
	}
	stat := memoryStat{inactiveFile: -1}
	for len(text) > 0 {
		line := text
		_, text, _ = bytes.Cut(text, []byte{'\n'})
		key, value, _ := bytes.Cut(line, []byte{' '})
		var err error
		switch string(bytes.TrimPrefix(key, []byte("total_"))) {
		case "inactive_file":
			stat.inactiveFile, err = parseNumber(value)
		case "inactive_anon", "active_anon", "unevictable", "kernel_stack", "pagetables", "percpu", "sock", "slab_unreclaimable":
			var part int64
			part, err = parseNumber(value)
			if stat.unreclaimable += part; stat.unreclaimable < 0 {
				err = errMalformed
			}
		}
		if err != nil {
			return memoryStat{}, err
		}
	}
	if stat.inactiveFile < 0 {
		return memoryStat{}, errMalformed
	}
	return stat, nil
}
