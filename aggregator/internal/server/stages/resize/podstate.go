package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// A pod that cannot be resized rests for a window, and then twice as long each time. A kill or a warning does not wait for that.
	longestRest = time.Hour
	// A warning is acted on only while it is news.
	warningLifetime = time.Minute
)

// podState is what is remembered of a pod that is not at its target.
type podState struct {
	touched time.Time
	signs   map[string]signs // by container
	// awaited has the Event of each container's resize, until the kubelet has carried it out.
	awaited []string
	// The pod is read again and again, for a while after it was asked to change.
	asked time.Time
	// refused says that the kubelet has refused it a resize, and avoid is what was in the way.
	refused bool
	avoid   target.Avoid
	// These are from its latest report.
	window time.Duration
	used   map[string]unit.Bytes
	wanted workload.Requirements
	// watched is the last change after which it was checked on.
	watched time.Time

	rest      time.Duration
	restUntil time.Time
	// told has the reasons of the Events that stand for it.
	told map[event.Reason]bool
}

// signs are when a container last had a warning, and when either that or a kill.
type signs struct {
	warning          *target.Warning
	warned, ranShort time.Time
	// atNextStart becomes the warning once the container runs again.
	atNextStart *target.Warning
}

func (r *Resizer) edit(key podKey, change func(*podState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.pods[key]
	if state == nil {
		state = &podState{signs: map[string]signs{}, told: map[event.Reason]bool{}, window: time.Minute}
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

// factsOfPod are all that need no request to the API server.
func (r *Resizer) factsOfPod(a update.Advice, key podKey) target.Facts {
	f := r.factsOf(a)
	r.capacity.Fill(&f, key.node)
	f.Remembered.AwaitsTurn, f.Remembered.Signs = !r.States.hasTurn(key, a.Workload.Replicas, f.Now), map[string]target.Signs{}
	r.mu.Lock()
	defer r.mu.Unlock()
	if node, yields := r.yielding[key.node]; yields {
		f.Remembered.GivesWay = joined(f.Remembered.GivesWay, node, f.Now)
	}
	state := ptr.Deref(r.pods[key], podState{})
	f.Remembered.Avoid, f.Remembered.Steps = state.avoid, r.followers[key].requests()
	for container, used := range state.used {
		f.Remembered.Signs[container] = target.Signs{Used: used}
	}
	for container, s := range state.signs {
		signs := target.Signs{Used: state.used[container], RanShort: f.Now.Sub(s.ranShort) < longestRest}
		if f.Now.Sub(s.warned) < warningLifetime {
			signs.Warning = s.warning
		}
		f.Remembered.Signs[container] = signs
	}
	return f
}

// isDying says that a container of the pod has just had a warning or a kill.
func (r *Resizer) isDying(key podKey) (dying bool) {
	r.edit(key, func(state *podState) {
		for _, s := range state.signs {
			dying = dying || r.clock.Since(s.ranShort) < warningLifetime
		}
	})
	return dying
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
