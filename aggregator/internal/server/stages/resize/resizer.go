// Package resize changes running pods in place, where policy asks for it: to save a container that is about to be
// killed or has been, and in mode auto to follow the advice.
//
// It learns of pods from the agents alone, and reads one only when it may have to change it.
package resize

import (
	"context"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
)

const (
	urgentWorkers = 4
	// podsPerSecond paces the resizes that nothing is waiting for.
	podsPerSecond = 20
	// leastHalt is how long a kill, a warning or other harm stops decreases, if the policy's period is shorter.
	leastHalt = time.Hour
)

// podKey is a pod as a node told of it.
type podKey struct {
	workload   workload.Ref
	name, node string
}

// WorkloadOf returns the workload of a pod with this controller.
type WorkloadOf func(ctx context.Context, controller workload.Ref) (workload.Ref, error)

// Resizer is told of advice and of what the agents see.
type Resizer struct {
	clients    *kube.Clients
	catalog    *catalog.Catalog
	workloadOf WorkloadOf
	stops      *Stops
	events     *event.Recorder
	clock      clock.WithTicker
	problems   *problem.Tally
	resizes    prometheus.Counter

	urgent, routine workqueue.TypedRateLimitingInterface[podKey]
	pace            *rate.Limiter
	pacer           pacer
	// turns keep the two queues off one pod at a time, so that a routine resize cannot undo a rescue.
	turns [256]sync.Mutex
	seed  maphash.Seed

	mu sync.Mutex
	// advice is as last told, for the workloads whose policy asks for resizing.
	advice  map[workload.Ref]update.Advice
	pods    map[podKey]*podState
	skipped map[workload.Ref]skipped
	// unsupportedUntil is set when the cluster turns out to have no resize subresource.
	unsupportedUntil time.Time
}

// New returns a Resizer.
func New(clients *kube.Clients, c *catalog.Catalog, workloadOf WorkloadOf, stops *Stops, events *event.Recorder, clock clock.WithTicker,
	problems *problem.Tally, metrics prometheus.Registerer,
) *Resizer {
	newQueue := func() workqueue.TypedRateLimitingInterface[podKey] {
		return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[podKey](50*time.Millisecond, time.Minute))
	}
	return &Resizer{
		clients: clients, catalog: c, workloadOf: workloadOf, stops: stops, events: events, clock: clock, problems: problems,
		advice: map[workload.Ref]update.Advice{}, skipped: map[workload.Ref]skipped{},
		resizes: promauto.With(metrics).NewCounter(prometheus.CounterOpts{Name: "snug_aggregator_resizes_total", Help: "Pods resized in place."}),
		urgent:  newQueue(), routine: newQueue(), pace: rate.NewLimiter(podsPerSecond, podsPerSecond),
		pacer: pacer{lowered: map[workload.Ref]map[podKey]lowering{}}, pods: map[podKey]*podState{}, seed: maphash.MakeSeed(),
	}
}

func (r *Resizer) adviceFor(ref workload.Ref) (a update.Advice, resizes bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, resizes = r.advice[ref]
	return a, resizes
}

// Run resizes until ctx ends.
func (r *Resizer) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer r.urgent.ShutDown()
	defer r.routine.ShutDown()
	for range urgentWorkers {
		running.Go(func() { r.work(ctx, r.urgent) })
	}
	running.Go(func() { r.work(ctx, r.routine) })
	for tick := r.clock.NewTicker(time.Minute); ; {
		select {
		case now := <-tick.C():
			r.pacer.expire(now)
			r.stops.expire(now)
			r.mu.Lock()
			maps.DeleteFunc(r.pods, func(_ podKey, state *podState) bool { return now.Sub(state.touched) > 2*longestRest })
			r.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

func (r *Resizer) work(ctx context.Context, queue workqueue.TypedRateLimitingInterface[podKey]) {
	const maxRetries = 6 // the pod's next report starts afresh
	for {
		key, closed := queue.Get()
		if closed {
			return
		}
		var err error
		if queue == r.routine {
			err = r.pace.Wait(ctx)
		}
		if err == nil {
			err = r.resize(ctx, key)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			queue.Forget(key)
		case queue.NumRequeues(key) < maxRetries:
			queue.AddRateLimited(key)
		default:
			r.problems.Note(problem.Write, err)
			queue.Forget(key)
		}
		queue.Done(key)
	}
}
