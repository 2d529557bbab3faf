package resize

import (
	"cmp"

	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/follow"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// This file decides, from what the agents tell, which pods to read.

// Urgent acts at once on a kill, a warning, a start or the kubelet's refusal.
func (r *Resizer) Urgent(u update.Urgent) {
	a, kept := r.adviceFor(u.Workload)
	if !u.Fresh || !kept {
		return
	}
	key, container := podKey{u.Workload, u.GetPod().GetName(), u.Node}, u.GetContainer()
	switch pod := u.GetPod(); {
	case u.GetResizePending() != nil:
		if a.Resizes() && r.Install.InPlace {
			r.tell(key, event.OnPod(pod.GetNamespace(), pod.GetName(), types.UID(pod.GetUid())), answer{u.GetResizePending().GetReason(), u.GetResizePending().GetMessage()})
		}
		r.noteRaise(u.Node)
	case u.OutOfMemory():
		r.ranShort(a, key, u.Urgent)
	case u.GetStart() == nil:
		return
	default:
		r.started(a, key, u.Urgent)
		f := r.factsOfPod(a, key)
		if _, differs := r.glance(&f, container); differs {
			break
		}
		if r.Install.Webhook && f.TemplateOf(container.GetName(), workload.Enforced(container)) != workload.Enforced(container) {
			r.routine.Add(key) // to see whether it is deleted for its size
		}
		return
	}
	r.urgent.Add(key)
}

func (r *Resizer) ranShort(a update.Advice, key podKey, u *report.Urgent) {
	name, now, cause := u.GetContainer().GetName(), r.clock.Now(), "an OOM kill"
	f := r.factsOf(a)
	templateLimit := f.TemplateOf(name, workload.Enforced(u.GetContainer())).Limits.Memory
	var warning *target.Warning
	if u.GetWarning() != nil {
		warning, cause = new(target.WarningOf(u)), "a memory warning"
		if warning.IsLeak(templateLimit) {
			r.States.suspectLeak(key.workload, name, now)
		}
	}
	length := target.HaltLength(a.Policy(""))
	if underWay := r.States.halt(key.workload, now, length); len(underWay) > 0 {
		r.events.Send(event.OnWorkload(a.Workload), event.ResizeDownPaused, "No pod is lowered for %s, after %s in pod %s.", length, cause, key.name)
	}
	r.edit(key, func(state *podState) {
		s := state.signs[name]
		if s.ranShort = now; warning != nil {
			s.warning, s.warned = warning, now
		} else {
			s.atNextStart = target.StaleLimitOf(u, templateLimit)
		}
		state.signs[name] = s
	})
}

// started lets a warning count that has waited for the container to run. A ceiling may be in its way, or the container may die too soon.
func (r *Resizer) started(a update.Advice, key podKey, u *report.Urgent) {
	name := u.GetContainer().GetName()
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.pods[key]
	if state == nil || state.signs[name].atNextStart == nil || !a.Resizes() || !r.Install.InPlace {
		return
	}
	s := state.signs[name]
	s.warning, s.warned, s.atNextStart = s.atNextStart, r.clock.Now(), nil
	state.signs[name] = s
	r.events.Send(event.OnPod(key.workload.Namespace, key.name, types.UID(u.GetPod().GetUid())), event.ResizeFailed,
		"Container %s was killed %s. If another resize does not mend that, apply the advice, or delete the pod.", name, s.warning.Cause())
}

// Sampled queues the pods whose reported size is not what it should be, and those whose resize is not yet seen done.
func (r *Resizer) Sampled(usage *update.Report) {
	for _, pod := range usage.Pods {
		a, kept := r.adviceFor(pod.Workload)
		if !kept {
			continue
		}
		key := podKey{pod.Workload, pod.Usage.GetPod().GetName(), usage.Node}
		step := r.step(a, key, usage, pod.Usage)
		if !usage.Fresh {
			continue
		}
		f, used := r.factsOfPod(a, key), map[string]unit.Bytes{}
		var wanted workload.Requirements
		due := len(r.stateOf(key).awaited) > 0
		for _, u := range pod.Usage.GetContainers() {
			name := u.GetContainer().GetName()
			used[name] = max(used[name], unit.Bytes(cmp.Or(u.GetUnreclaimablePeakBytes(), u.GetWorkingSetPeakBytes())))
			signs := f.Remembered.Signs[name]
			signs.Used = used[name]
			f.Remembered.Signs[name] = signs
			if size, differs := r.glance(&f, u.GetContainer()); differs {
				wanted, due = size, true
			}
		}
		if due {
			r.edit(key, func(state *podState) {
				if state.window, state.used = usage.Window, used; wanted != state.wanted { // what it has waited for is of no matter now
					state.wanted, state.rest, state.restUntil = wanted, 0, state.asked
				}
				if step == follow.Surprise {
					r.surprises.Add(key)
				} else if step != follow.None || r.clock.Now().After(state.restUntil) {
					r.routine.Add(key)
				}
			})
		}
	}
}

// glance spares the API server a read of each pod that has the right size already.
func (r *Resizer) glance(f *target.Facts, reported *report.Container) (wanted workload.Requirements, differs bool) {
	c := &workload.Container{Name: reported.GetName(), Role: recommend.RoleOf(reported.GetRole()), Requirements: workload.Enforced(reported)}
	wanted, loops := f.Glance(c)
	if loops {
		r.skip(f.Workload)
	}
	if f.Node != nil && workload.Lesser(c.Requests, f.TemplateOf(c.Name, c.Requirements).Requests) != c.Requests {
		r.noteRaise(f.Node.Name)
	}
	return wanted, wanted != c.Requirements
}
