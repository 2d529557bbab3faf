package advisor

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"
	"unique"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// fleetingLifetime is how long history outlasts a custom object that is gone, or cannot be read. Workflows and task
// runs each have a name of their own, and two weeks of them would leave no room for other series.
const fleetingLifetime = 25 * time.Hour

// A store that is full or away holds no advice back: a save gets this long, and after a failure none is tried for a while.
const saveTimeout, savePause = 2 * time.Second, 10 * time.Second

// advise works a workload's advice out, stores it, and only then tells of it, so that a restart publishes the same.
// It says whether it has queued the workload again instead.
func (a *Advisor) advise(ctx context.Context, ref workload.Ref, how manner) (again bool) {
	if !how.urgent {
		a.gate.Wait()
	}
	a.routine.Lock()
	defer a.routine.Unlock()
	if ctx.Err() != nil {
		return false
	}
	advice, changed := a.refresh(ref)
	if !advice.Known && advice.HasHistory {
		// Nothing says when a kind turns out to be closed to us, so ask again.
		a.due.AddRateLimited(job{unique.Make(ref), manner{always: true, urgent: how.urgent}})
		return true
	}
	if advice.Urgent = how.urgent; a.save(ctx, ref) && (changed || how.always || how.urgent || advice.Profiles != nil) {
		a.tell(advice)
	}
	return false
}

// save says whether the advice may be told, which is so unless there is a successor.
func (a *Advisor) save(ctx context.Context, ref workload.Ref) bool {
	if time.Since(a.saveFailed) < savePause {
		return true
	}
	limited, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	err := a.histories.SaveEdited(limited, ref)
	if errors.Is(err, store.ErrDeposed) || ctx.Err() != nil {
		return false
	}
	if err != nil {
		a.problems.Note(problem.OfCheckpoint(errors.Is(err, store.ErrFull)), err)
		a.saveFailed = time.Now()
	}
	return true
}

// tell reads the advice again, since a kill may have overtaken it while it was stored.
func (a *Advisor) tell(advice update.Advice) {
	a.telling.Lock()
	defer a.telling.Unlock()
	a.histories.ViewFacts(advice.Workload.Ref, func(r *histories.Record) {
		advice.Advice, advice.HasHistory = r.Published.Advice, r.HasHistory()
	})
	a.next(advice)
}

// Input is what a workload's advice would be worked out from now, but for its history.
func (a *Advisor) Input(ref workload.Ref) recommend.Input {
	e := a.catalog.Lookup(ref)
	return a.input(ref, e, e.Known)
}

// input advises pools only when asked, since that expires their history.
func (a *Advisor) input(ref workload.Ref, e catalog.Entry, withPools bool) recommend.Input {
	in := e.Input(nil, a.clock.Now())
	harmsIn := func(pool string) map[string]*annotation.Harm { return a.harms.Holding(ref, pool, in.Now) }
	if in.Resizes, in.Harms = a.resizing, harmsIn(""); withPools {
		in.Pools = a.pools.Advise(in, harmsIn)
	}
	return in
}

// refresh expires a workload's old history, and works its advice out again. Changed is true for a history's end too.
func (a *Advisor) refresh(ref workload.Ref) (w update.Advice, changed bool) {
	w.Entry = a.catalog.Lookup(ref)
	refusal := a.histories.Refusal(ref)
	// Until its kind is listed, a workload's own policy is unknown, and may keep history for longer.
	mayExpire := w.Known || a.clock.Since(a.started) > sweepInterval
	in := a.input(ref, w.Entry, mayExpire)
	a.histories.Edit(ref, func(r *histories.Record) bool {
		last, hadHistory := r.Published, r.HasHistory()
		in.Series = r.Series
		if r.Gone = w.Known && !w.Exists; !r.Loss.Matters(in) {
			r.Loss = nil
		}
		in.Loss, in.Notes = r.Loss, slices.Concat(in.Notes, a.notes(w.Entry, refusal))
		var silence time.Duration
		if w.Known && ref.IsCustom() && w.Workload.UID == "" {
			silence = fleetingLifetime
		}
		noted := w.Known && recommend.NoteTemplate(in)
		expired := mayExpire && recommend.Expire(in, silence)
		if (w.Selected || w.OtherInstall != "") && !w.Policy("").Ignore && !isFinal(w.Entry, last.Advice) {
			r.Published, changed = recommend.Settle(last, recommend.Advise(in), in)
		}
		w.Advice, w.HasHistory = r.Published.Advice, r.HasHistory()
		for _, c := range w.Advice.Containers {
			if recommend.Floor(&c) > recommend.Floor(last.Advice.Container(c.Name)) {
				w.Bumped = append(w.Bumped, c)
			}
			if recommend.HeapTooSmall(&c) > recommend.HeapTooSmall(last.Advice.Container(c.Name)) {
				w.SmallHeaps = append(w.SmallHeaps, c)
			}
			if recommend.NewHarm(last.Advice.Container(c.Name), &c) {
				w.Harmed = append(w.Harmed, c)
			}
		}
		changed = changed || hadHistory && !w.HasHistory
		w.Profiles = profiles(in, w.Advice)
		return noted || expired || changed || !reflect.DeepEqual(last, r.Published)
	})
	if refusal != nil && !w.HasHistory {
		w.NoRoom, changed = refusal.Error()+", and none of them is of a workload that is gone: see `snug status`", true
	}
	// SettlesAt is rounded down to a second.
	if wait := w.Advice.SettlesAt.Add(time.Second).Sub(a.clock.Now()); wait > 0 && wait < sweepInterval {
		a.due.AddAfter(job{ref: unique.Make(ref)}, wait)
	}
	return w, changed
}

// notes say what else keeps a workload from getting what its policy asks for.
func (a *Advisor) notes(e catalog.Entry, refusal error) (notes []string) {
	if refusal != nil {
		notes = append(notes, "Some containers have no advice: "+refusal.Error()+".")
	}
	if !a.resizing && e.Resizes() {
		notes = append(notes, "Its mode asks for resizing, which does nothing: the chart has neither resize.enabled nor webhook.enabled.")
	}
	return notes
}

// isFinal says that an Analytics asked for advice once, and has had it. Pods are never resized by stale advice.
func isFinal(e catalog.Entry, advice annotation.Recommendation) bool {
	return e.Analytics != nil && e.Analytics.Spec.CompletionStrategy.CompletionStrategyType == v1alpha1.CompletionOnce &&
		len(advice.Containers) > 0 && !advice.Provisional && !e.Resizes() &&
		!slices.ContainsFunc(advice.Containers, func(c annotation.Container) bool { return c.Imported }) // it may be undone
}
