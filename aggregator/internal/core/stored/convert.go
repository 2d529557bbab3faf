package stored

import (
	"time"
	"unique"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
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

// SizeOf stores requests and limits.
func SizeOf(r workload.Requirements) *Size {
	return &Size{
		CpuRequestMillicores: int64(r.Requests.CPU), CpuLimitMillicores: int64(r.Limits.CPU),
		MemoryRequestBytes: int64(r.Requests.Memory), MemoryLimitBytes: int64(r.Limits.Memory),
	}
}

// Requirements is the inverse of SizeOf.
func (s *Size) Requirements() workload.Requirements {
	return workload.Requirements{
		Requests: unit.Resources{CPU: unit.Millicores(s.GetCpuRequestMillicores()), Memory: unit.Bytes(s.GetMemoryRequestBytes())},
		Limits:   unit.Resources{CPU: unit.Millicores(s.GetCpuLimitMillicores()), Memory: unit.Bytes(s.GetMemoryLimitBytes())},
	}
}
