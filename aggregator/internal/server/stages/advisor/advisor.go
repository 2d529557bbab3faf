// Package advisor alone makes and stores advice, and lets old history go. The stages after it are told, and never ask.
package advisor

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/priority"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/harms"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/pools"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
)

// sweepInterval bounds how late advice follows quiet usage, or the clock alone, as when a floor expires.
const sweepInterval = 5 * time.Minute

// Advisor decides when each workload's advice is worked out.
type Advisor struct {
	catalog   *catalog.Catalog
	histories *histories.Histories
	pools     *pools.Pools
	harms     *harms.Harms
	gate      *priority.Gate
	problems  *problem.Tally
	clock     clock.PassiveClock
	// resizing says that a later stage resizes pods.
	resizing bool
	started  time.Time
	// next is told of advice, one call at a time, and must not block.
	next    func(update.Advice)
	telling sync.Mutex

	due workqueue.TypedRateLimitingInterface[job]
	// sampled has a hash of each workload that waits in due for its usage, which is far cheaper to ask than the queue.
	mu      sync.Mutex
	sampled map[uint64]struct{}
	seed    maphash.Seed
	// routine is held from working advice out to telling of it, so that none is told before it is stored.
	routine    sync.Mutex
	saveFailed time.Time

	sweeping     atomic.Bool
	swept        chan struct{}
	sweepSeconds prometheus.Gauge
}

// job is a workload to work out. It has a handle, since a queue keeps the size that it had when it held every workload.
type job struct {
	ref unique.Handle[workload.Ref]
	manner
}

type manner struct {
	// always tells the next stage even if the advice stays the same.
	always, urgent bool
}

// Sources are all that advice is made from.
type Sources struct {
	Catalog   *catalog.Catalog
	Histories *histories.Histories
	Pools     *pools.Pools
	Harms     *harms.Harms
}

// New returns an Advisor, which takes kills at once and starts on the rest in Run.
func New(from Sources, next func(update.Advice), resizing bool, clock clock.PassiveClock,
	gate *priority.Gate, problems *problem.Tally, metrics prometheus.Registerer,
) *Advisor {
	return &Advisor{
		catalog: from.Catalog, histories: from.Histories, pools: from.Pools, harms: from.Harms,
		next: next, gate: gate, problems: problems, resizing: resizing, clock: clock, started: clock.Now(),
		due:     workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[job](200*time.Millisecond, time.Minute)),
		sampled: map[uint64]struct{}{}, seed: maphash.MakeSeed(), swept: make(chan struct{}),
		sweepSeconds: promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
			Name: "snug_aggregator_last_recompute_duration_seconds", Help: "How long it last took to work out every workload's advice.",
		}),
	}
}

// Sampled waits for most of a window, so that a workload with many pods is worked out about once in each.
// Quiet usage of the present is left to the next sweep.
func (a *Advisor) Sampled(r *update.Report) {
	// Times are rounded so that work comes in batches. One wake-up for each workload costs half as much as its advice.
	window := min(r.Window, time.Minute)
	at := time.Now().Add(window * 14 / 15).Truncate(window / 30)
	for _, pod := range r.Pods {
		if r.Fresh && pod.Quiet {
			continue
		}
		key := maphash.Comparable(a.seed, pod.Workload)
		a.mu.Lock()
		_, waits := a.sampled[key]
		a.sampled[key] = struct{}{}
		a.mu.Unlock()
		if !waits {
			a.due.AddAfter(job{ref: unique.Make(pod.Workload)}, time.Until(at))
		}
	}
}

// Changed says that a workload, or something that bears on it, has changed in the API server.
func (a *Advisor) Changed(ref workload.Ref) {
	if a.sweeping.Load() { // the first sweep takes every workload anyway
		a.due.Add(job{unique.Make(ref), manner{always: true}})
	}
}

// Urgent tells the next stage of a workload's advice before it returns. It stores the advice only afterwards: the kill
// is in the log, and gives the same advice again.
func (a *Advisor) Urgent(ref workload.Ref) {
	advice, _ := a.refresh(ref)
	advice.Urgent = true
	a.tell(advice)
	a.due.Add(job{unique.Make(ref), manner{urgent: !advice.Known}})
}

// Swept is closed once the next stage has been told of every workload.
func (a *Advisor) Swept() <-chan struct{} { return a.swept }

// Run works until ctx ends. It waits for caughtUp, so that no routine advice rests on half a log.
func (a *Advisor) Run(ctx context.Context, caughtUp <-chan struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	defer a.due.ShutDown()
	select {
	case <-caughtUp:
	case <-ctx.Done():
		return
	}
	a.sweeping.Store(true)
	a.sweep(ctx, true)
	for _, ref := range a.catalog.Workloads() {
		if !a.histories.Has(ref) {
			a.advise(ctx, ref, manner{always: true})
		}
	}
	close(a.swept)
	running.Go(func() { a.work(ctx) })
	for tick := time.NewTicker(sweepInterval); ; {
		select {
		case <-tick.C:
			a.sweep(ctx, false)
		case <-ctx.Done():
			return
		}
	}
}

func (a *Advisor) work(ctx context.Context) {
	for {
		j, closed := a.due.Get()
		if closed {
			return
		}
		a.mu.Lock()
		delete(a.sampled, maphash.Comparable(a.seed, j.ref.Value()))
		a.mu.Unlock()
		if again := a.advise(ctx, j.ref.Value(), j.manner); !again {
			a.due.Forget(j)
		}
		a.due.Done(j)
	}
}

func (a *Advisor) sweep(ctx context.Context, first bool) {
	started, refs := time.Now(), a.histories.Workloads()
	var pace *priority.Pace
	if !first { // publishing waits for that one
		pace = priority.NewPace(clock.RealClock{})
	}
	for _, ref := range refs {
		if ctx.Err() != nil {
			return
		}
		pace.Wait()
		a.advise(ctx, ref, manner{always: first})
	}
	for _, ref := range a.histories.Evicted() {
		a.advise(ctx, ref, manner{always: true})
	}
	a.harms.Expire(a.clock.Now())
	a.sweepSeconds.Set(time.Since(started).Seconds())
}
