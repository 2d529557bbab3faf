package resize

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
)

func (r *Resizer) node(key podKey) *catalog.Node {
	return cmp.Or(r.catalog.Node(key.node), &catalog.Node{})
}

// templateOf is what a container has in a new pod: for ratios and ceilings, which one resize must not shape for the next.
func (r *Resizer) templateOf(a update.Advice, container string, now workload.Requirements) workload.Requirements {
	if written := a.Workload.Container(container); written != nil {
		return a.Constraints.AdmittedContainer(written).Requirements
	}
	return cmp.Or(r.stops.of(a.Workload.Ref).GetInjected()[container].Requirements(), now)
}

func (r *Resizer) situationOf(a update.Advice, key podKey, c *workload.Container) (s target.Situation, resizable bool) {
	node, now := r.node(key), r.clock.Now()
	if c.Role == annotation.RoleInit && !node.Resizable.InitContainers {
		return s, false
	}
	s = target.Situation{
		Policy: a.Policy(c.Name), Now: c.Requirements, Template: r.templateOf(a, c.Name, c.Requirements),
		Advice: recommend.InPool(a.Advice, node.Pool, c.Name), Warning: r.warningFor(key, c.Name), Room: node.Allocatable.Memory,
	}
	if c.Role == annotation.RoleInit && s.Policy.Mode == policy.Auto { // it is about to end, or to be killed again
		s.Policy.Mode = policy.Rescue
	}
	s.Leak = s.Advice != nil && s.Advice.SuspectedLeak || r.stops.leaks(key.workload, c.Name, now)
	for _, other := range a.Workload.Containers {
		if s.Room > 0 && other.Name != c.Name && other.Role != annotation.RoleInit {
			s.Room = max(s.Room-a.Constraints.AdmittedContainer(&other).Requests.Memory, 1)
		}
	}
	s.MayLower = r.catalog.Node(key.node) != nil && !r.loops(key, s.Policy) && !r.stops.halted(key.workload, now) &&
		!r.killedWithin(a.Advice, haltLength(a)) && r.pacer.allows(key, a.Workload.Replicas, now)
	return s, true
}

// loops says that an autoscaler may replace the pod because it was lowered, with one of the template's size.
func (r *Resizer) loops(key podKey, p policy.Policy) bool {
	return r.node(key).Autoscaled && !p.ResizeDownOnAutoscaledNodes
}

// killedWithin reads the advice, which also has the kills of a time when the aggregator was down.
func (r *Resizer) killedWithin(advice annotation.Recommendation, span time.Duration) bool {
	return slices.ContainsFunc(advice.Containers, func(c annotation.Container) bool {
		return c.LastOOM != nil && r.clock.Since(c.LastOOM.Time) < span
	})
}

// wouldRestart says, and tells, that resizing a resource would restart a container that is doing well.
func (r *Resizer) wouldRestart(key podKey, pod *corev1.Pod, c *corev1.Container, resource corev1.ResourceName) bool {
	crashing := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Name == c.Name && isCrashing(s, r.clock.Now())
	})
	if !target.Restarts(c, resource) || crashing {
		return false
	}
	r.obstacle(key, referenceTo(pod), event.ResizeNeedsRestart,
		fmt.Sprintf("Container %s keeps its %s: its resizePolicy would restart it, and it is not crashing.", c.Name, resource))
	return true
}

func isCrashing(s corev1.ContainerStatus, now time.Time) bool {
	last := s.LastTerminationState.Terminated
	return s.State.Terminated != nil || last != nil && (s.State.Waiting != nil || last.Reason == "OOMKilled" && now.Sub(last.FinishedAt.Time) < 5*time.Minute)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}
