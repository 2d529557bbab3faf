package recommend

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// class is the pods' QoS class, with advice applied where there is any.
func (in *Input) class(advice annotation.Recommendation) corev1.PodQOSClass {
	containers := make([]workload.Requirements, 0, 8)
	for c, r := range in.containers {
		if a := advice.Container(c.Name); a != nil && a.Requests != (unit.Resources{}) {
			r = workload.Requirements{Requests: a.Requests, Limits: a.Limits}
		}
		containers = append(containers, r)
	}
	return workload.QoS(in.Workload.Pod, containers)
}

// guaranteed reports whether it is the containers that make the pod Guaranteed, so that each must stay as it is in that.
func (in *Input) guaranteed(advice annotation.Recommendation) bool {
	return in.Workload.Pod == workload.Requirements{} && in.class(advice) == corev1.PodQOSGuaranteed
}

// keepBurstable parts one request from its limit where requests have risen to meet every limit of a Burstable pod.
func (in *Input) keepBurstable(advice annotation.Recommendation) {
	if !in.guaranteed(advice) || in.guaranteed(annotation.Recommendation{}) {
		return
	}
	for i := range advice.Containers {
		c := &advice.Containers[i]
		if c.Injected || in.Series[c.Name] == nil {
			continue
		}
		today, _ := in.container(c.Name)
		from := in.admitted(&today).Requirements
		for parted := range workload.Unpinned(from, workload.Requirements{Requests: c.Requests, Limits: c.Limits}) {
			const why = " The request is just below the limit, so that the pod stays Burstable."
			if parted.Requests.CPU != c.Requests.CPU {
				c.Reason.CPU += why
			} else {
				c.Reason.Memory += why
			}
			c.Requests = parted.Requests
			return
		}
	}
}
