package packing

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"
)

// labelSet holds labels as "key=value,key=value,". It is a tenth of a map's size, and replicas
// share one. Neither separator can occur in a label.
type labelSet struct{ text unique.Handle[string] }

func newLabelSet(m map[string]string) labelSet {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(m)) {
		text.WriteString(key + "=" + m[key] + ",")
	}
	return labelSet{unique.Make(text.String())}
}

// pairs yields each "key=value".
func (s labelSet) pairs() iter.Seq[string] {
	return strings.SplitSeq(strings.TrimSuffix(s.text.Value(), ","), ",")
}

func (s labelSet) Lookup(key string) (string, bool) {
	for pair := range s.pairs() {
		if k, value, ok := strings.Cut(pair, "="); ok && k == key {
			return value, true
		}
	}
	return "", false
}

func (s labelSet) Has(key string) bool {
	_, ok := s.Lookup(key)
	return ok
}

func (s labelSet) Get(key string) string {
	value, _ := s.Lookup(key)
	return value
}
