package target

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Scope is how much of its goal a pod gets. Each is tried when the one before is refused, so that nothing else can make a
// rescue fail, and a raise that is refused does not keep the pod from a decrease.
type Scope int

var scopes = []struct {
	raises           []amount
	boost, decreases bool
}{
	{raises: amounts, decreases: true, boost: true},
	{raises: amounts, decreases: true},
	{raises: ofMemory, decreases: true},
	{raises: amounts},
	{raises: ofMemory},
	{raises: []amount{memoryLimit}, decreases: true},
	{raises: []amount{memoryLimit}},
	{raises: ofCPU, decreases: true},
	{decreases: true},
	{}, // this only takes back what the kubelet refused
}

// IsLast says that there is nothing less to ask for.
func (s Scope) IsLast() bool { return int(s) >= len(scopes)-1 }

// narrow takes out of a goal what is beyond the scope, what the kubelet has refused, and what would restart the container.
func (p *sizing) narrow(c *container) {
	scope, avoid := scopes[p.Scope], p.Remembered.Avoid
	for _, a := range amounts {
		if !slices.Contains(scope.raises, a) || slices.Contains(requests, a) && p.Now.Before(avoid.HigherRequests) {
			c.cut(a, a.of(c.Now))
		}
	}
	if !scope.decreases {
		atLeast(&c.goal.Requirements, c.Now, amounts)
	}
	if p.Now.Before(avoid.MemoryRequest) {
		c.cut(memoryRequest, memoryRequest.of(c.Now))
		atLeast(&c.goal.Requirements, c.Now, ofMemory)
	}
	if differ(c.goal.Requirements, c.Now, ofCPU) && (p.Now.Before(avoid.CPU) || p.wouldRestart(c, corev1.ResourceCPU)) {
		take(&c.goal.Requirements, c.Now, ofCPU)
	}
	if differ(c.goal.Requirements, c.Now, ofMemory) && p.wouldRestart(c, corev1.ResourceMemory) {
		take(&c.goal.Requirements, c.Now, ofMemory)
	}
}

// wouldRestart says, and tells, that resizing a resource would restart a container that is doing well.
func (p *sizing) wouldRestart(c *container, resource corev1.ResourceName) bool {
	if p.New || p.isUnscheduled() || !restarts(c.spec, resource) || isCrashing(statusOf(p.Pod, c.Name), p.Now) {
		return false
	}
	p.meet(NeedsRestart, fmt.Sprintf("Container %s keeps its %s: its resizePolicy would restart it, and it is not crashing.", c.Name, resource))
	return true
}

func restarts(c *corev1.Container, resource corev1.ResourceName) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: resource, RestartPolicy: corev1.RestartContainer})
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if s.Name == container {
			return s
		}
	}
	return corev1.ContainerStatus{}
}

func isCrashing(s corev1.ContainerStatus, now time.Time) bool {
	last := s.LastTerminationState.Terminated
	return s.State.Terminated != nil || last != nil && (s.State.Waiting != nil || wasKilled(s) && now.Sub(last.FinishedAt.Time) < 5*time.Minute)
}

func wasKilled(s corev1.ContainerStatus) bool {
	last := s.LastTerminationState.Terminated
	return last != nil && last.Reason == "OOMKilled"
}
