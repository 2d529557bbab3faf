package recommend

import (
	"cmp"
	"strconv"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// This file is the pods as they run, where that differs from the template.

// removedAfter is how far a container outside the template may lag the others before it counts as removed.
const removedAfter = time.Hour

// container describes one from the template, or else from its reports. It is not present once the pods have dropped it.
func (in *Input) container(name string) (c workload.Container, present bool) {
	if written := in.Workload.Container(name); written != nil {
		return *written, true
	}
	series := in.Series[name]
	c = workload.Container{Name: name, Role: RoleOf(series.Latest().Role), Requirements: series.Latest().Requirements}
	if series.OnlyImported() { // nothing says that today's pods have it, or with what resources
		return c, false
	}
	if kills := series.Kills(); series.FirstReported().IsZero() && len(kills) > 0 {
		last := kills[len(kills)-1]
		c.Requests.Memory, c.Limits.Memory = last.Request, last.Limit
	}
	for _, other := range in.Series {
		// Init containers run once a pod, so their silence says nothing.
		if c.Role != annotation.RoleInit && other.Last().Sub(series.Last()) > removedAfter {
			return c, false
		}
	}
	return c, true
}

// RoleOf names a reported role as the annotation does.
func RoleOf(role report.Role) annotation.Role {
	switch role {
	case report.Role_ROLE_INIT:
		return annotation.RoleInit
	case report.Role_ROLE_SIDECAR:
		return annotation.RoleSidecar
	}
	return annotation.RoleApp
}

// admitted is what a new pod gets for a container. What was reported has been through admission already.
func (in *Input) admitted(c *workload.Container) workload.Defaults {
	if in.Workload.Container(c.Name) == nil {
		return workload.Constraints{}.Admitted(c.Requirements)
	}
	return in.Constraints.AdmittedContainer(c)
}

// containers yields all that a pod has, injected ones too, with what a new pod gets for each.
func (in *Input) containers(yield func(*workload.Container, workload.Requirements) bool) {
	for i := range in.Workload.Containers {
		if c := &in.Workload.Containers[i]; !yield(c, in.admitted(c).Requirements) {
			return
		}
	}
	for name := range in.Series {
		if in.Workload.Container(name) != nil {
			continue
		}
		if c, present := in.container(name); present && !yield(&c, in.admitted(&c).Requirements) {
			return
		}
	}
}

// running is what the pods have, unless the template says the same.
func (s *subject) running() *annotation.Size {
	size := s.series.Running()
	if s.Workload.Container(s.name) == nil {
		return new(annotation.Size(cmp.Or(size, s.written)))
	}
	// A report with no request at all says nothing: a resize cannot take one away.
	if size.Requests == (unit.Resources{}) || size.Requests == s.current.Requests {
		return nil
	}
	return new(annotation.Size(size))
}

// meanPods is how many pods run on average, where no number of replicas says so.
func (s *subject) meanPods(days []history.Day) float64 {
	if s.Workload.Schedule == "" && s.Workload.TemplatePath != nil || s.role == annotation.RoleInit || len(days) == 0 {
		return 0
	}
	var millis uint64
	for i := range days {
		millis += days[i].SampledMillis
	}
	first := s.series.First()
	for hour := range history.Hours(days) {
		if start := time.Unix(hour*3600, 0); start.After(first) {
			first = start
		}
		break
	}
	// From the first run to the last is one pause short of whole periods.
	span := max(s.series.Last().Sub(first), time.Second)
	if period := s.period(); period > 0 {
		span = (span + period - 1).Truncate(period)
	} else if s.Workload.IsGroup() { // nothing else shows that its runs have stopped
		span = max(span, s.Now.Sub(first))
	}
	mean, _ := strconv.ParseFloat(strconv.FormatFloat(float64(millis)/float64(span.Milliseconds()), 'g', 3, 64), 64) // three digits
	return mean
}
