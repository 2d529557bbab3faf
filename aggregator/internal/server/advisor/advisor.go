// Package advisor keeps each workload's advice up to date, and lets old history go. It writes nothing to the API server.
package advisor

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/util/workqueue"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/ingest"
	"github.com/snug-dev/snug/pkg/annotation"
)

// sweepInterval bounds how late advice follows quiet usage, or the clock alone, as when a floor expires.
const sweepInterval = 5 * time.Minute

// Advisor stands between the ledger and the stages that act on advice.
type Advisor struct {
	catalog *catalog.Catalog
	ledger  *histories.Histories
	started time.Time
	changed func(now Advised, before annotation.Recommendation)

	stale workqueue.TypedDelayingInterface[workload.Ref]
	// sampled has a hash of each workload that waits in stale, which is far cheaper to ask than the queue.
	mu      sync.Mutex
	sampled map[uint64]struct{}
	seed    maphash.Seed

	sweepSeconds prometheus.Gauge
}

// New returns an Advisor, which queues work at once and starts on it in Run.
func New(c *catalog.Catalog, l *histories.Histories, metrics prometheus.Registerer) *Advisor {
	return &Advisor{
		catalog: c, ledger: l, started: time.Now(),
		stale: workqueue.NewTypedDelayingQueue[workload.Ref](), sampled: map[uint64]struct{}{}, seed: maphash.MakeSeed(),
		sweepSeconds: promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
			Name: "snug_aggregator_last_recompute_duration_seconds", Help: "How long it last took to work out every workload's advice.",
		}),
	}
}

// Notify must come before any other call. Changed hears of new advice, and of a history's end, and must not block.
func (a *Advisor) Notify(changed func(now Advised, before annotation.Recommendation)) {
	a.changed = changed
}

// Sampled waits for most of a window, so that a workload with many pods is worked out about once in each.
// Quiet usage of the present is left to the next sweep.
func (a *Advisor) Sampled(s ingest.Sampled) {
	if s.Fresh && s.Quiet {
		return
	}
	key := maphash.Comparable(a.seed, s.Workload)
	a.mu.Lock()
	_, waits := a.sampled[key]
	a.sampled[key] = struct{}{}
	a.mu.Unlock()
	if !waits {
		// Times are rounded so that work comes in batches. One wake-up for each workload costs half as much as its advice.
		window := min(s.Window, time.Minute)
		a.stale.AddAfter(s.Workload, time.Until(time.Now().Add(window*14/15).Truncate(window/30)))
	}
}

// Run works until ctx ends. It waits for caughtUp, so that no advice rests on half a log.
func (a *Advisor) Run(ctx context.Context, caughtUp <-chan struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	defer a.stale.ShutDown()
	select {
	case <-caughtUp:
	case <-ctx.Done():
		return
	}
	a.sweep(ctx)
	running.Go(a.refreshStale)
	for tick := time.NewTicker(sweepInterval); ; {
		select {
		case <-tick.C:
			a.sweep(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (a *Advisor) refreshStale() {
	for {
		ref, closed := a.stale.Get()
		if closed {
			return
		}
		a.mu.Lock()
		delete(a.sampled, maphash.Comparable(a.seed, ref))
		a.mu.Unlock()
		a.Refresh(ref)
		a.stale.Done(ref)
	}
}

func (a *Advisor) sweep(ctx context.Context) {
	started := time.Now()
	for _, ref := range a.ledger.Workloads() {
		if ctx.Err() != nil {
			return
		}
		a.Refresh(ref)
	}
	a.sweepSeconds.Set(time.Since(started).Seconds())
}
