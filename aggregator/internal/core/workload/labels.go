package workload

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"
)

// LabelSet holds labels as "key=value,key=value,". It is a tenth of a map's size, and replicas
// share one. Neither separator can occur in a label.
type LabelSet struct{ text unique.Handle[string] }

// NewLabelSet is the only way to make one.
func NewLabelSet(m map[string]string) LabelSet {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(m)) {
		text.WriteString(key + "=" + m[key] + ",")
	}
	return LabelSet{unique.Make(text.String())}
}

// Pairs yields each "key=value".
func (s LabelSet) Pairs() iter.Seq[string] {
	return strings.SplitSeq(strings.TrimSuffix(s.text.Value(), ","), ",")
}

// Lookup implements labels.Labels.
func (s LabelSet) Lookup(key string) (string, bool) {
	for pair := range s.Pairs() {
		if k, value, ok := strings.Cut(pair, "="); ok && k == key {
			return value, true
		}
	}
	return "", false
}

// Has implements labels.Labels.
func (s LabelSet) Has(key string) bool {
	_, ok := s.Lookup(key)
	return ok
}

// Get implements labels.Labels.
func (s LabelSet) Get(key string) string {
	value, _ := s.Lookup(key)
	return value
}
