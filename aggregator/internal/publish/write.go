package publish

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/catalog"
	"github.com/snug-dev/snug/aggregator/internal/problem"
	"github.com/snug-dev/snug/aggregator/internal/store"
	"github.com/snug-dev/snug/aggregator/internal/workload"
)

const writeTimeout = 30 * time.Second

// write is one request that would bring the API server into line.
type write struct {
	// what is "annotations" or "Recommendation".
	what string
	// digest is of the content that it leaves.
	digest uint64
	send   func(context.Context) error
}

func (p *Publisher) work(ctx context.Context, q queue) {
	for {
		ref, closed := q.Get()
		if closed {
			return
		}
		if err := p.publish(ctx, ref, q == p.routine); err != nil && ctx.Err() == nil {
			p.failed(ref, err, q.NumRequeues(ref))
			q.AddRateLimited(ref)
		} else {
			q.Forget(ref)
		}
		q.Done(ref)
	}
}

var errKindUnknown = errors.New("its kind is not listed yet")

func (p *Publisher) publish(ctx context.Context, ref workload.Ref, paced bool) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The wait comes before the turn, which a kill may want meanwhile.
	if paced {
		if _, writes, err := p.due(ref); err != nil || len(writes) == 0 {
			return err
		}
		if err := p.pace.Wait(ctx); err != nil {
			return err
		}
	}
	turn := &p.turns[maphash.Comparable(p.seed, ref)%uint64(len(p.turns))]
	turn.Lock()
	defer turn.Unlock()
	a, writes, err := p.due(ref)
	if err != nil || len(writes) == 0 {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := p.save(ctx, ref); err != nil {
		return err
	}
	var errs []error
	for _, w := range writes {
		p.writes.WithLabelValues(w.what).Inc()
		if err := w.send(ctx); err != nil {
			errs = append(errs, fmt.Errorf("write the %s of %s: %w", w.what, ref, err))
		} else if pause := p.rewrites.record(target{ref, w.what}, a.Workload.UID, w.digest, time.Now()); pause > time.Minute {
			p.clients.Events.Eventf(catalog.Reference(a.Workload), corev1.EventTypeWarning, "AdviceOverwritten",
				"Something keeps removing or changing snug's %s, so snug writes them back ever less often.", w.what)
		}
	}
	return errors.Join(errs...)
}

// save stores advice before anyone sees it, so that a restart finds the same. A store that is full or away does not
// hold a kill's advice back; only a successor does.
func (p *Publisher) save(ctx context.Context, ref workload.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := p.ledger.Save(ctx, ref)
	if err == nil || errors.Is(err, store.ErrDeposed) {
		return err
	}
	p.problems.Note(problem.Checkpoint, err)
	return nil
}

// due returns the writes that a workload needs now, and queues those that must wait.
func (p *Publisher) due(ref workload.Ref) (a Advised, now []write, err error) {
	// In this order: a list that lands in between must not make a live workload look gone.
	known := p.catalog.Knows(ref)
	p.expire(ref, time.Now())
	if a = p.Refresh(ref); !known {
		if a.hasHistory || p.objectOf(ref) != nil {
			err = errKindUnknown
		}
		return a, nil, err
	}
	for _, plan := range []func(Advised) (*write, error){p.annotations, p.recommendation} {
		w, err := plan(a)
		if err != nil {
			return a, nil, err
		}
		if w == nil {
			continue
		}
		if wait := p.rewrites.wait(target{ref, w.what}, a.Workload.UID, w.digest, time.Now()); wait > 0 {
			p.routine.AddAfter(ref, wait)
		} else {
			now = append(now, *w)
		}
	}
	return a, now, nil
}

func (p *Publisher) failed(ref workload.Ref, err error, retries int) {
	if errors.Is(err, errKindUnknown) {
		return
	}
	p.problems.Note(problem.Write, err)
	// One Event for a run of failures, and few in all: a fault in RBAC fails every workload at once.
	if retries == 2 && p.failureEvents.Allow() {
		p.clients.Events.Event(catalog.Reference(p.catalog.Lookup(ref).Workload), corev1.EventTypeWarning, "PublishFailed", err.Error())
	}
}
