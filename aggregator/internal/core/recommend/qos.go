package recommend

import (
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// fixed reports whether a container is as a Guaranteed pod needs all of its containers to be.
func fixed(requests, limits unit.Resources) bool {
	return requests == limits && limits.CPU > 0 && limits.Memory > 0
}

// guaranteed reports whether the containers make the pod Guaranteed, with advice applied where there is any.
func (in *Input) guaranteed(advice annotation.Recommendation) bool {
	w := in.Workload
	if w.Pod != (workload.Requirements{}) {
		return false // the pod level decides the class, whatever the containers have
	}
	equal := func(name string, requests, limits unit.Resources) bool {
		if c := advice.Container(name); c != nil && c.Requests != (unit.Resources{}) {
			requests, limits = c.Requests, c.Limits
		}
		return fixed(requests, limits)
	}
	for _, c := range w.Containers {
		if d := in.Constraints.AdmittedContainer(&c); !equal(c.Name, d.Requests, d.Limits) {
			return false
		}
	}
	if w.TemplatePath == nil {
		for name, series := range in.Series {
			if c := series.Latest(); !equal(name, c.Requests, c.Limits) {
				return false
			}
		}
	}
	return true
}

// keepBurstable parts one request from its limit where requests have risen to meet every limit of a Burstable pod.
func (in *Input) keepBurstable(advice annotation.Recommendation) {
	if !in.guaranteed(advice) || in.guaranteed(annotation.Recommendation{}) {
		return
	}
	for i := range advice.Containers {
		c := &advice.Containers[i]
		if c.Injected || c.Limits.CPU == 0 {
			continue
		}
		if most := lowest(1, in.Policy(c.Name).CPUMax, "", in.Constraints.LargestNode.CPU); c.Limits.CPU < most.amount || c.Requests.CPU == 1 {
			c.Limits.CPU++
		} else {
			c.Requests.CPU--
		}
		c.Reason.CPU += " Request and limit are 1m apart, so that the pod stays Burstable."
		return
	}
}

// bestEffort reports whether the template's pods get no requests or limits at all.
func (in *Input) bestEffort() bool {
	w := in.Workload
	for i := range w.Containers {
		if in.Constraints.AdmittedContainer(&w.Containers[i]).Requirements != (workload.Requirements{}) {
			return false
		}
	}
	return len(w.Containers) > 0 && w.Pod == workload.Requirements{}
}
