package resize

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
)

// This file decides, from what the earlier stages tell, which pods to read.

// Advised keeps a workload's advice for its pods' next reports. Pods whose decrease did harm do not wait for those.
func (r *Resizer) Advised(a update.Advice) {
	ref := a.Workload.Ref
	r.mu.Lock()
	if a.Resizes() {
		r.advice[ref] = a
	} else {
		delete(r.advice, ref)
		delete(r.skipped, ref)
	}
	r.mu.Unlock()
	if len(a.Harmed) > 0 && a.Resizes() {
		r.stops.halt(ref, r.clock.Now().Add(haltLength(a)))
		for _, key := range r.pacer.end(ref) {
			r.urgent.Add(key)
		}
	}
}

func haltLength(a update.Advice) time.Duration { return max(a.Policy("").Period, leastHalt) }

// Urgent acts at once on a kill, a warning, a start or the kubelet's refusal.
func (r *Resizer) Urgent(u update.Urgent) {
	a, resizes := r.adviceFor(u.Workload)
	if !u.Fresh || !resizes {
		return
	}
	key, container := podKey{u.Workload, u.GetPod().GetName(), u.Node}, u.GetContainer()
	switch pod := u.GetPod(); {
	case u.GetResizePending() != nil:
		r.tell(key, event.OnPod(pod.GetNamespace(), pod.GetName(), types.UID(pod.GetUid())), answer{u.GetResizePending().GetReason(), u.GetResizePending().GetMessage()})
	case u.GetKill() != nil:
		r.halt(a, "an OOM kill in pod "+key.name)
	case u.GetWarning() != nil:
		r.halt(a, "a memory warning in pod "+key.name)
		w := target.WarningOf(u.Urgent)
		if w.IsLeak(r.templateOf(a, container.GetName(), workload.Enforced(container)).Limits.Memory) {
			r.stops.suspectLeak(key.workload, container.GetName(), r.clock.Now())
		}
		r.edit(key, func(state *podState) { state.warnings[container.GetName()] = warned{r.clock.Now(), w} })
	case u.GetStart() == nil || !r.differs(a, key, container):
		return
	}
	r.urgent.Add(key)
}

func (r *Resizer) halt(a update.Advice, cause string) {
	r.stops.halt(a.Workload.Ref, r.clock.Now().Add(haltLength(a)))
	if underWay := r.pacer.end(a.Workload.Ref); len(underWay) > 0 {
		r.events.Send(event.OnWorkload(a.Workload), event.ResizeDownPaused, "No pod is lowered for %s, after %s.", haltLength(a), cause)
	}
}

// Sampled queues the pods whose reported size is not what it should be, and those whose resize is not yet seen done.
func (r *Resizer) Sampled(usage *update.Report) {
	for _, pod := range usage.Pods {
		a, resizes := r.adviceFor(pod.Workload)
		if !resizes || !usage.Fresh {
			continue
		}
		key := podKey{pod.Workload, pod.Usage.GetPod().GetName(), usage.Node}
		if len(r.stateOf(key).awaited) > 0 || slices.ContainsFunc(pod.Usage.GetContainers(), func(u *report.Usage) bool { return r.differs(a, key, u.GetContainer()) }) {
			r.edit(key, func(state *podState) {
				if state.window = usage.Window; r.clock.Now().After(state.restUntil) {
					r.routine.Add(key)
				}
			})
		}
	}
}

// differs spares the API server a read of each pod that has the right size already.
func (r *Resizer) differs(a update.Advice, key podKey, c *report.Container) bool {
	now := workload.Enforced(c)
	s, resizable := r.situationOf(a, key, &workload.Container{Name: c.GetName(), Role: recommend.RoleOf(c.GetRole()), Requirements: now})
	if !resizable {
		return false
	}
	free := s
	free.MayLower = true
	unhindered := target.Of(free).Requirements
	if r.loops(key, s.Policy) && workload.Lowers(now, unhindered) {
		r.skip(a.Workload, "Mode auto lowers nothing on nodes that an autoscaler consolidates, since new pods arrive at the template's size "+
			"and the two would loop. The chart's webhook.enabled mends that, and the policy resize-down-on-autoscaled-nodes overrides it.")
	}
	mayBeBoosted := s.Advice != nil && s.Advice.StartupCPU > 0 && unhindered.Requests.CPU < now.Requests.CPU
	return mayBeBoosted || target.Of(s).Requirements != now
}
