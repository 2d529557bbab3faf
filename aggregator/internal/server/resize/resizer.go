// Package resize changes running pods in place, where policy asks for it: to save a container that is about to be
// killed or has been, and in mode auto to follow the advice.
//
// It learns of pods from the agents alone, and reads one only when it may have to change it.
package resize

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/update"
	"github.com/snug-dev/snug/pkg/report"
)

const (
	urgentWorkers = 4
	// podsPerSecond paces the resizes that nothing is waiting for.
	podsPerSecond = 20
	// leastHalt is how long a kill, a warning or new throttling stops decreases, if the policy's period is shorter.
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
func New(clients *kube.Clients, c *catalog.Catalog, workloadOf WorkloadOf, events *event.Recorder, clock clock.WithTicker,
	problems *problem.Tally, metrics prometheus.Registerer,
) *Resizer {
	newQueue := func() workqueue.TypedRateLimitingInterface[podKey] {
		return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[podKey](50*time.Millisecond, time.Minute))
	}
	return &Resizer{
		clients: clients, catalog: c, workloadOf: workloadOf, events: events, clock: clock, problems: problems,
		advice: map[workload.Ref]update.Advice{}, skipped: map[workload.Ref]skipped{},
		resizes: promauto.With(metrics).NewCounter(prometheus.CounterOpts{Name: "snug_aggregator_resizes_total", Help: "Pods resized in place."}),
		urgent:  newQueue(), routine: newQueue(), pace: rate.NewLimiter(podsPerSecond, podsPerSecond),
		pacer: pacer{workloads: map[workload.Ref]*pace{}}, pods: map[podKey]*podState{}, seed: maphash.MakeSeed(),
	}
}

// Advised keeps a workload's advice for its pods' next reports.
func (r *Resizer) Advised(a update.Advice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.Resizes() {
		r.advice[a.Workload.Ref] = a
	} else {
		delete(r.advice, a.Workload.Ref)
		delete(r.skipped, a.Workload.Ref)
	}
}

func (r *Resizer) adviceFor(ref workload.Ref) (a update.Advice, resizes bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, resizes = r.advice[ref]
	return a, resizes
}

// Urgent acts on a kill, a warning or a start at once.
func (r *Resizer) Urgent(u update.Urgent) {
	a, resizes := r.adviceFor(u.Workload)
	if !u.Fresh || !resizes {
		return
	}
	key, container := podKey{u.Workload, u.GetPod().GetName(), u.Node}, u.GetContainer()
	switch {
	case u.GetResizePending() != nil:
		r.pending(key, u)
	case u.GetStart() != nil:
		if r.differs(a, key, container) {
			r.urgent.Add(key)
		}
	case u.GetKill() != nil:
		r.halt(a.Entry, "an OOM kill in pod "+key.name)
		r.urgent.Add(key)
	case u.GetWarning() != nil:
		r.halt(a.Entry, "a memory warning in pod "+key.name)
		w := warningOf(u.Urgent)
		if template := a.Workload.Container(container.GetName()); template != nil && w.isLeak(a.Constraints.AdmittedContainer(template).Limits.Memory) {
			r.pacer.suspectLeak(key.workload, container.GetName(), r.clock.Now())
		}
		r.edit(key, func(state *podState) { state.warnings[container.GetName()] = warned{r.clock.Now(), w} })
		r.urgent.Add(key)
	}
}

// Sampled queues the pods whose reported size is not what it should be.
func (r *Resizer) Sampled(usage *update.Report) {
	for _, pod := range usage.Pods {
		if a, resizes := r.adviceFor(pod.Workload); resizes && usage.Fresh {
			r.sampled(a, usage, pod)
		}
	}
}

func (r *Resizer) sampled(a update.Advice, usage *update.Report, s update.Pod) {
	key := podKey{s.Workload, s.Usage.GetPod().GetName(), usage.Node}
	throttled, differs := 0.0, false
	for _, u := range s.Usage.GetContainers() {
		throttled = max(throttled, float64(u.GetThrottledPeriods())/float64(max(u.GetPeriods(), 1)))
		differs = differs || r.differs(a, key, u.GetContainer())
	}
	if r.pacer.hurt(s.Workload, key.name, throttled) {
		r.halt(a.Entry, "new throttling in pod "+key.name)
	}
	if !differs {
		return
	}
	r.edit(key, func(state *podState) {
		state.throttled, state.window = throttled, usage.Window
		if r.clock.Now().After(state.restUntil) {
			r.routine.Add(key)
		}
	})
}

// differs spares the API server a read of each pod that has the right size already.
func (r *Resizer) differs(a update.Advice, key podKey, c *report.Container) bool {
	now := workload.Enforced(c)
	s, resizable := r.situationOf(a, key, c.GetName(), now)
	if !resizable {
		return false
	}
	if free := s; s.loops {
		if free.mayLower = true; lowers(now, targetOf(free).Requirements) {
			r.skip(a.Workload, "Mode auto lowers nothing on nodes that an autoscaler consolidates, since new pods arrive at the template's size "+
				"and the two would loop. The policy resize-down-on-autoscaled-nodes overrides this.")
		}
	}
	return targetOf(s).Requirements != now
}

func (r *Resizer) halt(e catalog.Entry, cause string) {
	length := max(e.Policy("").Period, leastHalt)
	if r.pacer.halt(e.Workload.Ref, r.clock.Now(), length) {
		r.events.Send(event.OnWorkload(e.Workload), event.ResizeDownPaused, "No pod is lowered for %s, after %s.", length, cause)
	}
}

// pending passes on the kubelet's answer to a resize that it cannot make.
func (r *Resizer) pending(key podKey, u update.Urgent) {
	pod, answer := u.GetPod(), u.GetResizePending()
	holder := event.OnPod(pod.GetNamespace(), pod.GetName(), types.UID(pod.GetUid()))
	reason, text := event.ResizeInfeasible, "The node cannot hold the new size"
	if answer.GetReason() == corev1.PodReasonDeferred {
		reason, text = event.ResizeDeferred, "The node has no room for the new size yet, and the kubelet keeps trying"
	}
	r.obstacle(key, holder, reason, fmt.Sprintf("%s: %.500s", text, answer.GetMessage()))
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
