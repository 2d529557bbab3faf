package stored

import (
	"time"
	"unique"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Millis is a time as it is stored.
func Millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// Time undoes Millis.
func Time(unixMillis int64) time.Time {
	if unixMillis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMillis).UTC()
}

// RefOf is a workload.Ref as it is stored.
func RefOf(r workload.Ref) *Ref {
	return &Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// Workload undoes RefOf.
func (r *Ref) Workload() workload.Ref {
	shared := func(text string) string { return unique.Make(text).Value() }
	return workload.Ref{Group: shared(r.GetGroup()), Kind: shared(r.GetKind()), Namespace: shared(r.GetNamespace()), Name: r.GetName()}
}
