package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
)

const (
	// A pod that cannot be resized rests twice as long each time. A kill or a warning does not wait for that.
	firstRest, longestRest = time.Minute, time.Hour
	// A warning is acted on only while it is news.
	warningLifetime = time.Minute
)

// podState is what is remembered of a pod that is not at its target.
type podState struct {
	touched  time.Time
	warnings map[string]warned // by container
	// throttled and window are from its latest report.
	throttled float64
	window    time.Duration

	rest      time.Duration
	restUntil time.Time
	// told has the reasons of the Events that stand for it.
	told map[event.Reason]bool
}

type warned struct {
	at time.Time
	warning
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

func (r *Resizer) warningFor(key podKey, container string) (found *warning) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.pods[key]; state != nil && r.clock.Since(state.warnings[container].at) < warningLifetime {
		return new(state.warnings[container].warning)
	}
	return nil
}

// backOff leaves a pod's reports unanswered for a while.
func (r *Resizer) backOff(key podKey) {
	r.edit(key, func(state *podState) {
		state.rest = min(max(2*state.rest, firstRest), longestRest)
		state.restUntil = r.clock.Now().Add(state.rest)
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
