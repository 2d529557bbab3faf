package advisor

import (
	"maps"
	"reflect"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/histories"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// fleetingLifetime is how long history outlasts a custom object that is gone, or cannot be read. Workflows and task
// runs each have a name of their own, and two weeks of them would leave no room for other series.
const fleetingLifetime = 25 * time.Hour

// Advised is a workload with the advice that stands for it.
type Advised struct {
	catalog.Entry
	Advice     annotation.Recommendation
	HasHistory bool
}

// Crane is the advice as Crane's annotation has it.
func (a Advised) Crane() annotation.Crane {
	return recommend.Crane(a.Advice, a.Input(nil, time.Time{}))
}

// Standing returns a workload's advice as it was last worked out.
func (a *Advisor) Standing(ref workload.Ref) Advised {
	w := Advised{Entry: a.catalog.Lookup(ref)}
	a.ledger.View(ref, func(account histories.Record) {
		w.Advice, w.HasHistory = account.Published.Advice, len(account.Series) > 0
	})
	return w
}

// Refresh expires a workload's old history, and works its advice out again.
func (a *Advisor) Refresh(ref workload.Ref) Advised {
	w := Advised{Entry: a.catalog.Lookup(ref)}
	var before annotation.Recommendation
	var changed, ended bool
	// Until its kind is listed, a workload's own policy is unknown, and may keep history for longer.
	mayExpire := w.Known || time.Since(a.started) > sweepInterval
	a.ledger.Edit(ref, func(account *histories.Record) bool {
		last, in := account.Published, w.Input(account.Series, time.Now())
		expired := mayExpire && expire(in, w.Known && !ref.IsBuiltIn() && w.Workload.UID == "")
		if w.Selected && !w.Policy("").Ignore && !isFinal(w.Entry, last.Advice) {
			account.Published, changed = recommend.Settle(last, recommend.Advise(in), in)
		}
		before, w.Advice, w.HasHistory = last.Advice, account.Published.Advice, len(account.Series) > 0
		ended = expired && !w.HasHistory
		return expired || changed || !reflect.DeepEqual(last, account.Published)
	})
	if changed || ended {
		a.changed(w, before)
	}
	// SettlesAt is rounded down to a second.
	if wait := time.Until(w.Advice.SettlesAt.Add(time.Second)); wait > 0 && wait < sweepInterval {
		a.stale.AddAfter(ref, wait)
	}
	return w
}

// expire says whether any series went altogether.
func expire(in recommend.Input, fleeting bool) bool {
	before := len(in.Series)
	maps.DeleteFunc(in.Series, func(container string, series *history.Series) bool {
		return fleeting && in.Now.Sub(series.Last()) > fleetingLifetime || series.Expire(in.Now, recommend.Retention(in, container))
	})
	return len(in.Series) < before
}

// isFinal says that an Analytics asked for advice once, and has had it. Pods are never resized by stale advice.
func isFinal(e catalog.Entry, advice annotation.Recommendation) bool {
	return e.Analytics != nil && e.Analytics.Spec.CompletionStrategy.CompletionStrategyType == v1alpha1.CompletionOnce &&
		len(advice.Containers) > 0 && !advice.Provisional && !e.Resizes()
}
