package workloads

import (
	"fmt"
	"math"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// PoolsRemark says, for people, what becomes of a DaemonSet's advice for each node pool.
const PoolsRemark = "In the mode auto, each pod is sized for its own pool. A template has one size, so `snug apply` writes the advice for all pools."

// Remarks say, for people, what the advice's own reasons leave out: where the plan departs from the advice, how the new
// limit comes about, and the start-up boost.
func (i Item) Remarks(c plan.Container) annotation.Reason {
	advice := i.Advice.Container(c.Name)
	if advice == nil || i.Container(c.Name) == nil && !c.Changed() {
		return annotation.Reason{}
	}
	said := annotation.Reason{
		CPU:    remarks(c, advice, i.Blocked != "", func(r unit.Resources) unit.Millicores { return r.CPU }, unit.Millicores.String),
		Memory: remarks(c, advice, i.Blocked != "", func(r unit.Resources) unit.Bytes { return r.Memory }, format.ExactMemory),
	}
	if advice.StartupCPU > 0 {
		said.CPU = strings.TrimSpace(fmt.Sprintf("%s Start-up boost: with the webhook, a new pod starts with a request of %v, "+
			"and is resized down once it is ready.", said.CPU, advice.StartupCPU))
	}
	return said
}

func remarks[T ~int64](c plan.Container, advice *annotation.Container, blocked bool, of func(unit.Resources) T, text func(T) string) string {
	request, limit, safe := of(c.After.Requests), of(c.After.Limits), of(advice.SafeLimits)
	oldRequest, oldLimit := of(c.Before.Requests), of(c.Before.Limits)
	var advised, sentences []string
	if want := of(advice.Requests); want > 0 && want != request {
		advised = append(advised, "a request of "+text(want))
	}
	if want := of(advice.Limits); want > 0 && limit > 0 && want != limit {
		advised = append(advised, "a limit of "+text(want))
	}
	switch wanted := "The advice is " + strings.Join(advised, " and "); {
	case len(advised) > 0 && blocked:
		return wanted + ", which cannot be applied."
	case len(advised) > 0:
		sentences = append(sentences, wanted+", but the plan departs from it: see the notes.")
	}
	ratio, oldRatio := float64(limit)/float64(max(request, 1)), float64(oldLimit)/float64(max(oldRequest, 1))
	switch lead := "The new limit of " + text(limit); {
	case limit == oldLimit || limit == 0:
		return strings.Join(sentences, " ")
	case limit == request:
		sentences = append(sentences, lead+" equals the request.")
	case math.Abs(ratio/oldRatio-1) < 0.01:
		sentences = append(sentences, fmt.Sprintf("%s keeps today's ratio of %.3g times the request.", lead, oldRatio))
	default:
		sentences = append(sentences, fmt.Sprintf("%s is %.3g times the request.", lead, ratio))
	}
	if safe > 0 && of(unit.Resources{Memory: recommend.Floor(advice)}) == 0 { // a kill shows that usage was higher than it looks
		sentences = append(sentences, "The lowest limit that its usage allows is "+text(safe)+".")
	}
	return strings.Join(sentences, " ")
}
