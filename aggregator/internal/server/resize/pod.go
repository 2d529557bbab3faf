package resize

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/server/update"
	"github.com/snug-dev/snug/pkg/annotation"
)

const requestTimeout = 15 * time.Second

// change is what should become of one pod.
type change struct {
	advice annotation.Recommendation
	why    map[string]string // by container
	lowers bool
}

// resize brings one pod to its target. An error is worth a retry.
func (r *Resizer) resize(ctx context.Context, key podKey) error {
	turn := &r.turns[maphash.Comparable(r.seed, key)%uint64(len(r.turns))]
	turn.Lock()
	defer turn.Unlock()
	a, resizes := r.adviceFor(key.workload)
	if !resizes || r.isUnsupported() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pod, err := r.clients.Typed.CoreV1().Pods(key.workload.Namespace).Get(ctx, key.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("get pod %s/%s: %w", key.workload.Namespace, key.name, err)
	}
	// A node speaks only for its own pods, and for their own workloads.
	if pod.Spec.NodeName != key.node || !r.belongs(ctx, pod, key.workload) ||
		pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}

	running := workload.FromPod(pod)
	wanted := r.changeOf(a, key, pod, running)
	// The advice holds for an HPA already, and a rescue overrides one.
	constraints := workload.Constraints{LimitRanges: a.Constraints.LimitRanges, LargestNode: a.Constraints.LargestNode}
	planned, refusal := plan.Make(running, wanted.advice, constraints, plan.Options{
		InPlace: true, RaiseOnly: !wanted.lowers, KeepMemoryLimits: wanted.lowers && !r.lowersMemoryLimits(key.node),
	})
	if refusal != nil {
		r.obstacle(key, referenceTo(pod), event.ResizeRefused, "The pod is not resized: "+refusal.Error()+".")
		return nil
	}
	if !planned.Changed() {
		r.backOff(key)
		return nil
	}
	if wanted.lowers && !r.takePlace(a.Workload, key) {
		return nil
	}
	return r.send(ctx, a, key, pod, planned, wanted)
}

func (r *Resizer) belongs(ctx context.Context, pod *corev1.Pod, ref workload.Ref) bool {
	found, err := r.workloadOf(ctx, owner.Of(pod))
	return err == nil && found == ref
}

// situationOf leaves out plain init containers, which cannot be resized, and injected ones, which have no template
// to keep a ratio or a ceiling by.
func (r *Resizer) situationOf(a update.Advice, key podKey, container string, now workload.Requirements) (s situation, resizable bool) {
	template := a.Workload.Container(container)
	if template == nil || template.Role == annotation.RoleInit {
		return s, false
	}
	s = situation{
		policy: a.Policy(container), now: now, template: a.Constraints.AdmittedContainer(template).Requirements,
		advice: a.Advice.Container(container), warning: r.warningFor(key, container),
	}
	s.settled = s.advice != nil && !s.advice.Provisional
	s.leak = s.advice != nil && s.advice.SuspectedLeak || r.pacer.leaks(key.workload, container, r.clock.Now())
	node := r.catalog.Node(key.node)
	if node == nil {
		return s, true
	}
	s.room = node.Allocatable.Memory
	for _, other := range a.Workload.Containers {
		if other.Name != container && other.Role != annotation.RoleInit {
			s.room -= a.Constraints.AdmittedContainer(&other).Requests.Memory
		}
	}
	// A replacement arrives at the template's size, so lowering where an autoscaler consolidates would loop with it.
	s.loops = node.Autoscaled && !s.policy.ResizeDownOnAutoscaledNodes
	s.mayLower = !s.loops &&
		!r.killedWithin(a.Advice, max(s.policy.Period, leastHalt)) && r.pacer.allows(a.Workload, r.clock.Now())
	return s, true
}

// killedWithin reads the advice, which outlasts a restart as the pacer does not.
func (r *Resizer) killedWithin(advice annotation.Recommendation, span time.Duration) bool {
	return slices.ContainsFunc(advice.Containers, func(c annotation.Container) bool {
		return c.LastOOM != nil && r.clock.Since(c.LastOOM.Time) < span
	})
}

func (r *Resizer) changeOf(a update.Advice, key podKey, pod *corev1.Pod, running *workload.Workload) change {
	wanted := change{why: map[string]string{}}
	for _, c := range running.Containers {
		s, resizable := r.situationOf(a, key, c.Name, c.Requirements)
		if !resizable {
			continue
		}
		t := targetOf(s)
		if t.stopped != "" {
			r.obstacle(key, referenceTo(pod), event.ResizeCapped, fmt.Sprintf("The memory of container %s is not raised past %s.", c.Name, t.stopped))
		}
		// To the planner, no request means no change.
		advice := annotation.Container{Name: c.Name, Role: c.Role, Requests: t.Requests, Limits: t.Limits}
		if t.Requests.CPU == c.Requests.CPU && t.Limits.CPU == c.Limits.CPU || r.wouldRestart(key, pod, c.Name, corev1.ResourceCPU) {
			advice.Requests.CPU, t.Requests.CPU, t.Limits.CPU = 0, c.Requests.CPU, c.Limits.CPU
		}
		if t.Requests.Memory == c.Requests.Memory && t.Limits.Memory == c.Limits.Memory || r.wouldRestart(key, pod, c.Name, corev1.ResourceMemory) {
			advice.Requests.Memory, t.Requests.Memory, t.Limits.Memory = 0, c.Requests.Memory, c.Limits.Memory
		}
		if t.Requirements != c.Requirements {
			wanted.advice.Containers = append(wanted.advice.Containers, advice)
			wanted.why[c.Name] = t.why
			wanted.lowers = wanted.lowers || lowers(c.Requirements, t.Requirements)
		}
	}
	return wanted
}

// wouldRestart says, and tells, that resizing a resource would restart a container that is doing well.
func (r *Resizer) wouldRestart(key podKey, pod *corev1.Pod, container string, resource corev1.ResourceName) bool {
	restarts := slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return c.Name == container && slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: resource, RestartPolicy: corev1.RestartContainer})
	})
	crashing := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Name == container && isCrashing(s, r.clock.Now())
	})
	if !restarts || crashing {
		return false
	}
	r.obstacle(key, referenceTo(pod), event.ResizeNeedsRestart,
		fmt.Sprintf("Container %s keeps its %s: its resizePolicy would restart it, and it is not crashing.", container, resource))
	return true
}

func isCrashing(s corev1.ContainerStatus, now time.Time) bool {
	last := s.LastTerminationState.Terminated
	return s.State.Terminated != nil || last != nil && (s.State.Waiting != nil || last.Reason == "OOMKilled" && now.Sub(last.FinishedAt.Time) < 5*time.Minute)
}

func (r *Resizer) lowersMemoryLimits(node string) bool {
	n := r.catalog.Node(node)
	if n == nil {
		return false
	}
	// The API server is never older than a kubelet.
	v, err := version.ParseGeneric(n.KubeletVersion)
	return err == nil && v.AtLeast(version.MajorMinor(1, 34))
}

func (r *Resizer) takePlace(w *workload.Workload, key podKey) bool {
	l := lowering{at: r.clock.Now()}
	r.edit(key, func(state *podState) { l.soak, l.throttled = soakWindows*state.window, state.throttled })
	return r.pacer.take(w, key.name, l)
}

func referenceTo(pod *corev1.Pod) *corev1.ObjectReference {
	return event.OnPod(pod.Namespace, pod.Name, pod.UID)
}
