package publish

import (
	"context"
	"maps"
	"reflect"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/catalog"
	"github.com/snug-dev/snug/aggregator/internal/history"
	"github.com/snug-dev/snug/aggregator/internal/ledger"
	"github.com/snug-dev/snug/aggregator/internal/recommend"
	"github.com/snug-dev/snug/aggregator/internal/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// fleetingLifetime is how long history outlasts a custom object that is gone, or cannot be read. Workflows and task
// runs each have a name of their own, and two weeks of them would leave no room for other series.
const fleetingLifetime = 25 * time.Hour

// Advised is a workload with the advice that stands for it.
type Advised struct {
	catalog.Entry
	Advice annotation.Recommendation

	crane      annotation.Crane
	hasHistory bool
}

// Standing returns a workload's advice as it was last worked out.
func (p *Publisher) Standing(ref workload.Ref) Advised {
	a := Advised{Entry: p.catalog.Lookup(ref)}
	p.ledger.View(ref, func(account ledger.Account) { a.Advice = account.Published.Advice })
	return a
}

// Refresh works a workload's advice out again. If that changes what stands, a write is queued.
func (p *Publisher) Refresh(ref workload.Ref) Advised {
	a := Advised{Entry: p.catalog.Lookup(ref)}
	var before annotation.Recommendation
	var changed bool
	p.ledger.Edit(ref, func(account *ledger.Account) bool {
		a.hasHistory = len(account.Series) > 0
		last, in := account.Published, a.Input(account.Series, time.Now())
		if a.Selected && !a.Policy("").Ignore && !isFinal(a.Entry, last.Advice) {
			account.Published, changed = recommend.Settle(last, recommend.Advise(in), in)
		}
		before, a.Advice = last.Advice, account.Published.Advice
		if a.Selected {
			a.crane = recommend.Crane(a.Advice, in)
		}
		return changed || !reflect.DeepEqual(last, account.Published)
	})
	if changed {
		p.routine.Add(ref)
		p.announceBumps(a, before)
	}
	if wait := time.Until(a.Advice.SettlesAt); wait > 0 && wait < sweepInterval {
		p.stale.AddAfter(ref, wait)
	}
	return a
}

// isFinal says that an Analytics asked for advice once, and has had it. Pods are never resized by stale advice.
func isFinal(e catalog.Entry, advice annotation.Recommendation) bool {
	return e.Analytics != nil && e.Analytics.Spec.CompletionStrategy.CompletionStrategyType == v1alpha1.CompletionOnce &&
		len(advice.Containers) > 0 && !advice.Provisional && !e.Resizes()
}

func (p *Publisher) refreshStale() {
	for {
		ref, closed := p.stale.Get()
		if closed {
			return
		}
		p.Refresh(ref)
		p.stale.Done(ref)
	}
}

// sweep expires old history and refreshes every workload.
func (p *Publisher) sweep(ctx context.Context) {
	started := time.Now()
	for _, ref := range p.ledger.Workloads() {
		if ctx.Err() != nil {
			return
		}
		p.expire(ref, started)
		p.Refresh(ref)
	}
	p.rewrites.expire(started)
	p.recomputeSeconds.Set(time.Since(started).Seconds())
}

func (p *Publisher) expire(ref workload.Ref, now time.Time) {
	_, builtIn := workload.BuiltIn[ref.GroupKind()]
	known, entry := p.catalog.Knows(ref), p.catalog.Lookup(ref)
	fleeting := !builtIn && known && entry.Workload.UID == ""
	p.ledger.Edit(ref, func(account *ledger.Account) bool {
		in, before := entry.Input(account.Series, now), len(account.Series)
		maps.DeleteFunc(account.Series, func(container string, series *history.Series) bool {
			return fleeting && now.Sub(series.Last()) > fleetingLifetime || series.Expire(now, recommend.Retention(in, container))
		})
		if len(account.Series) == 0 && before > 0 {
			p.routine.Add(ref) // its Recommendation may have to go
		}
		return len(account.Series) != before
	})
}
