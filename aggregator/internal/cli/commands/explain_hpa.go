package commands

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/service/change"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/unit"
)

// printScaling shows each HPA target with its scale point, and below it the replicas and a pod's usage over time.
func (e *env) printScaling(x explanation, now time.Time) {
	for _, t := range x.Item.Constraints.Targets {
		point := x.Item.ScalePoint(t)
		goal := fmt.Sprintf("%d%% of the request, which is %s a pod", t.Percent, t.Quantity(point))
		if t.Percent == 0 {
			goal = t.Quantity(point).String() + " a pod"
		}
		fmt.Fprintf(e.Out, "\n%s: %d to %d replicas, at a %s target of %s\n", e.styled(bold, "HPA "+t.HPA), t.MinReplicas, t.MaxReplicas, t.Metric(), goal)
		top := fmt.Sprintf("Its top load is %s: beyond that, each of its %d pods uses more than the target.", t.Quantity(t.TopLoad(point)), t.MaxReplicas)
		if t.Paused {
			top += " " + t.Scaler() + " is paused, and scales like this again when it resumes."
		}
		printer.Prose(e.Out, "  ", top)
		hours := workloads.ScaledHours(x.History, t)
		if len(hours) < leastOutline {
			continue
		}
		byPods := func(a, b api.Hour) int { return cmp.Compare(a.Pods, b.Pods) }
		usage := func(h api.Hour) int64 {
			return t.Of(unit.Resources{CPU: unit.Millicores(h.CPUMeanMillicores), Memory: unit.Bytes(h.MemoryPeakBytes)})
		}
		replicas, _ := timeline(hours, now, func(h api.Hour) int64 { return int64(100 * h.Pods) }, nil)
		used, _ := timeline(hours, now, usage, nil)
		e.printChart("replicas", []string{replicas})
		e.printChart("a pod", []string{used})
		highest := usage(slices.MaxFunc(hours, func(a, b api.Hour) int { return cmp.Compare(usage(a), usage(b)) }))
		printer.Prose(e.Out, chartMargin, fmt.Sprintf("From %.0f to %.0f replicas. In its busiest hour a pod used %s, against the scale point of %s.",
			slices.MinFunc(hours, byPods).Pods, slices.MaxFunc(hours, byPods).Pods, t.Quantity(highest), t.Quantity(point)))
	}
	if joint := x.Item.WithHPA; joint != nil {
		fmt.Fprintf(e.Out, "\n%s\n", e.styled(bold, "With --with-hpa"))
		printer.Columns(e.Out, "  ", diffRows((&change.Change{Item: *x.Item, Plan: *joint}).Diff()))
		printer.Prose(e.Out, "  ", x.WithHPA.Reason)
	}
	if m := x.WithReplicas; m != nil {
		fmt.Fprintf(e.Out, "\n%s\n", e.styled(bold, "With --with-replicas"))
		printer.Prose(e.Out, "  ", fmt.Sprintf("The minimum of %s goes from %d to %d. %s", m.Target.Scaler(), m.Before, m.After, m.Reason))
	}
}
