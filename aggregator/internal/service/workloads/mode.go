package workloads

import (
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Resizing is the workload's mode, with what snug does about it. Until the aggregator has published that, only the
// workload's own annotations tell, and the mode is empty if they do not.
func (i Item) Resizing(pause target.Pause) (mode policy.Mode, status target.Status) {
	switch published := i.Advice.Resizing; {
	case published != nil:
		mode, status = policy.Mode(published.Mode), target.Status{State: published.State, Reason: published.Reason, Until: published.Until}
	case i.NoAdvice == "":
		mode = policy.Advise
	case i.Annotations[policy.AnnotationPrefix+"mode"] != "":
		layer, _, _ := policy.ParseAnnotations(i.Annotations)
		if mode = (&target.Facts{Workload: i.Workload, Policy: policy.ResolveEach(policy.Layer{}, layer)}).Mode(); mode != policy.Advise {
			status = target.Status{State: annotation.Waiting, Reason: "it has no advice yet"}
		}
	}
	if pause.On && status.State != "" {
		status = target.Status{State: annotation.Waiting, Reason: target.Paused}
	}
	return mode, status
}
