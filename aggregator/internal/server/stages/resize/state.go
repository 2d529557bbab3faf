package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
)

const (
	// A pod that cannot be resized rests for a window, and then twice as long each time. A kill or a warning does not wait for that.
	longestRest = time.Hour
	// A warning is acted on only while it is news.
	warningLifetime = time.Minute
)

// podState is what is remembered of a pod that is not at its target.
type podState struct {
	touched  time.Time
	warnings map[string]warned // by container
	// awaited has the Event of each container's resize, until the kubelet has carried it out.
	awaited []string
	// The pod is read again and again, for a while after it was asked to change.
	asked time.Time
	avoid avoid
	// window is from its latest report.
	window time.Duration

	rest      time.Duration
	restUntil time.Time
	// told has the reasons of the Events that stand for it.
	told map[event.Reason]bool
}

type warned struct {
	at time.Time
	target.Warning
}

func (r *Resizer) edit(key podKey, change func(*podState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.pods[key]
	if state == nil {
		state = &podState{warnings: map[string]warned{}, told: map[event.Reason]bool{}, window: time.Minute}
		r.pods[key] = state
	}
	state.touched = r.clock.Now()
	change(state)
}

// stateOf is a copy, whose maps must be left alone.
func (r *Resizer) stateOf(key podKey) podState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return ptr.Deref(r.pods[key], podState{})
}

// readAgain looks at a pod ever less often after a time, and then leaves it to its reports.
func (r *Resizer) readAgain(key podKey, since time.Time, patience time.Duration) {
	if waited := r.clock.Since(since); waited < patience {
		r.routine.AddAfter(key, min(max(waited/2, 200*time.Millisecond), 5*time.Second))
	}
}

func (r *Resizer) warningFor(key podKey, container string) (found *target.Warning) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.pods[key]; state != nil && r.clock.Since(state.warnings[container].at) < warningLifetime {
		return new(state.warnings[container].Warning)
	}
	return nil
}

// backOff leaves a pod's reports unanswered for a while.
func (r *Resizer) backOff(key podKey) {
	r.edit(key, func(state *podState) {
		if now := r.clock.Now(); now.After(state.restUntil) {
			state.rest = min(max(2*state.rest, state.window), longestRest)
			state.restUntil = now.Add(state.rest)
		}
	})
}

// obstacle backs off, and says why in an Event, once for each pod and reason.
func (r *Resizer) obstacle(key podKey, holder *corev1.ObjectReference, reason event.Reason, message string) {
	r.backOff(key)
	r.edit(key, func(state *podState) {
		if !state.told[reason] {
			state.told[reason] = true
			r.events.Send(holder, reason, "%s", message)
		}
	})
}

// skipped is why a workload's pods were last left as they are.
type skipped struct {
	why string
	at  time.Time
}

// skip says in an Event why a workload's pods are left as they are, as often as Events expire.
func (r *Resizer) skip(w *workload.Workload, why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.skipped[w.Ref]; last.why != why || r.clock.Since(last.at) > time.Hour {
		r.skipped[w.Ref] = skipped{why, r.clock.Now()}
		r.events.Send(event.OnWorkload(w), event.ResizeSkipped, "%s", why)
	}
}

// Notes say why a workload's pods were lately left as they are.
func (r *Resizer) Notes(ref workload.Ref) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, found := r.skipped[ref]; found && r.clock.Since(last.at) < 2*time.Hour {
		return []string{last.why}
	}
	return nil
}
