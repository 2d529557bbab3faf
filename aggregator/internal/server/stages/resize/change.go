package resize

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// awaitReady is how long a boosted pod is read again and again. A slower one is lowered at a report.
const awaitReady = 10 * time.Minute

// change is what should become of one pod.
type change struct {
	pod *corev1.Pod
	// messages are the Events for when it is done.
	messages []string
	// lowers says that it must wait for its turn.
	lowers bool
}

// changeOf plans within a scope. The pod is as it was read, and from is what to plan from.
func (r *Resizer) changeOf(a update.Advice, key podKey, pod, from *corev1.Pod, within scope) (c change, err error) {
	running, asked, sized := workload.FromPod(from), workload.FromPod(pod), target.SizedIn(pod)
	specs, why := slices.Collect(workload.ContainersOf(&pod.Spec)), map[string]string{}
	options := plan.Options{InPlace: true, InitContainers: r.node(key).Resizable.InitContainers, GrowPod: true}
	var advice annotation.Recommendation
	for i := range running.Containers {
		container := &running.Containers[i]
		s, resizable := r.situationOf(a, key, container)
		if !resizable || within == nothingNew {
			continue
		}
		if s.MayLower = s.MayLower && within == everything; asked.Containers[i].Limits.Memory > container.Limits.Memory {
			s.Asked = asked.Containers[i].Limits.Memory
		}
		t := r.narrow(key, pod, specs[i], s, target.Of(s), within)
		c.lowers = c.lowers || workload.Lowers(s.Now, t.Requirements)
		if was := sized[container.Name]; was.Boosted && was.Set.Requests.CPU == s.Now.Requests.CPU && within < memoryOnly {
			t = r.endBoost(key, pod, s, t)
		}
		if t.Stopped != "" {
			r.obstacle(key, referenceTo(pod), event.ResizeCapped, fmt.Sprintf("The memory of container %s is not raised past %s.", container.Name, t.Stopped))
		}
		options.PodMemoryLimit = max(options.PodMemoryLimit, podLimitFor(s, running.Pod, a.Workload.Pod))
		advice.Containers, why[container.Name] = append(advice.Containers, t.Advice(container)), t.Why
	}
	options.KeepMemoryLimits = !r.node(key).Resizable.MemoryLimitsDown || r.clock.Now().Before(r.stateOf(key).avoid.lowerMemoryLimit)
	// The advice holds for an HPA already, and a rescue overrides one.
	planned, err := plan.Make(running, advice, workload.Constraints{LimitRanges: a.Constraints.LimitRanges, LargestNode: a.Constraints.LargestNode}, options)
	c.pod = from.DeepCopy()
	planned.WriteInto(&c.pod.Spec)
	for _, p := range planned.Containers {
		if p.Changed() {
			c.messages = append(c.messages, fmt.Sprintf("Container %s is resized %s: %s.", p.Name, why[p.Name], workload.Moves(p.Before, p.After)))
		}
	}
	if planned.PodChanged() {
		c.messages = append(c.messages, "The pod-level resources are resized: "+workload.Moves(planned.Pod())+".")
	}
	return c, err
}

// narrow takes out of a target what is beyond the scope, what the kubelet has refused, and what would restart a container.
func (r *Resizer) narrow(key podKey, pod *corev1.Pod, c *corev1.Container, s target.Situation, t target.Target, within scope) target.Target {
	avoid, now, has := r.stateOf(key).avoid, r.clock.Now(), s.Now
	keepsRequests := within >= limitsOnly || now.Before(avoid.higherRequests)
	if keepsRequests {
		t.Requests = workload.Lesser(t.Requests, has.Requests)
	}
	// A Guaranteed pod's limits cannot rise alone.
	pinned := keepsRequests && pod.Status.QOSClass == corev1.PodQOSGuaranteed
	if (t.Requests.CPU != has.Requests.CPU || t.Limits.CPU != has.Limits.CPU) &&
		(pinned || within >= memoryOnly || now.Before(avoid.cpu) || r.wouldRestart(key, pod, c, corev1.ResourceCPU)) {
		t.Requests.CPU, t.Limits.CPU = has.Requests.CPU, has.Limits.CPU
	}
	if (t.Requests.Memory != has.Requests.Memory || t.Limits.Memory != has.Limits.Memory) && (pinned || r.wouldRestart(key, pod, c, corev1.ResourceMemory)) {
		t.Requests.Memory, t.Limits.Memory = has.Requests.Memory, has.Limits.Memory
	}
	return t
}

// endBoost keeps the CPU that a pod got for its start until it is ready, and then lowers it, whatever holds up other decreases.
func (r *Resizer) endBoost(key podKey, pod *corev1.Pod, s target.Situation, t target.Target) target.Target {
	s.MayLower = true
	steady := target.Of(s)
	if !isReady(pod) || r.clock.Now().Before(r.stateOf(key).avoid.cpu) {
		r.readAgain(key, pod.CreationTimestamp.Time, awaitReady)
		steady.Requirements = s.Now
	} else if t.Requirements == s.Now {
		t.Why = "because it has started"
	}
	t.Requests.CPU, t.Limits.CPU = steady.Requests.CPU, steady.Limits.CPU
	return t
}

// podLimitFor is the pod-level limit that a container with no limit of its own needs after a warning or a kill, or zero.
func podLimitFor(s target.Situation, pod, template workload.Requirements) unit.Bytes {
	if s.Now.Limits.Memory > 0 || pod.Limits.Memory == 0 {
		return 0
	}
	if s.Now, s.Template, s.MayLower = pod, cmp.Or(template, pod), false; s.Advice != nil {
		floor := unit.Resources{Memory: recommend.Floor(s.Advice)}
		s.Advice = &annotation.Container{Requests: floor, Limits: floor, LastOOM: s.Advice.LastOOM}
	}
	return target.Of(s).Limits.Memory
}
