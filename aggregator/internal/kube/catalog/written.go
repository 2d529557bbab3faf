package catalog

import (
	"hash/maphash"

	"github.com/snug-dev/snug/pkg/annotation"
)

// Written is what a workload has in snug's two annotations. The text would be a tenth of the aggregator's memory.
type Written struct{ advice, crane digest }

// digest is zero for an annotation that is absent.
type digest uint64

var seed = maphash.MakeSeed()

func digestOf(text string, present bool) digest {
	if !present {
		return 0
	}
	return digest(maphash.String(seed, text) | 1)
}

func writtenIn(annotations map[string]string) Written {
	advice, hasAdvice := annotations[annotation.Key]
	crane, hasCrane := annotations[annotation.CraneKey]
	return Written{digestOf(advice, hasAdvice), digestOf(crane, hasCrane)}
}

// Is says whether one of the two annotations has this value, or is absent if that is nil.
func (w Written) Is(key string, value *string) bool {
	current := w.advice
	if key == annotation.CraneKey {
		current = w.crane
	}
	if value == nil {
		return current == 0
	}
	return current == digestOf(*value, true)
}
