// Package owners gives each pod of a report its workload. It remembers who owned what, since a report can outlive its pod's owners.
package owners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
)

// recheckAfter is how long an answer that no watch keeps fresh is trusted.
const recheckAfter = 10 * time.Minute

// errUnknown is for a pod whose ReplicaSet or Job was gone before it was seen. Asking again will not change that.
var errUnknown = errors.New("owner is unknown")

// controlled is a ReplicaSet or a Job.
type controlled struct {
	by workload.Ref // the zero Ref if it has no controller
	// linkedHour spares every pod of every report the renewal of the link.
	linkedHour atomic.Int64
}

// Resolver follows owners.
type Resolver struct {
	ask      owner.Lookup
	problems *problem.Tally
	// watched has each object's controller. A Job may be deleted before its only report arrives,
	// so asking when the report comes would be too late.
	watched map[schema.GroupKind]*informer.Informer[controlled]
	links   *links
	// rechecks are known links to ask about again, which no log's reader should wait for.
	rechecks chan workload.Ref
	// stalled has the time at which each custom kind last failed to answer. Its other objects are not asked for a while.
	stalled sync.Map
	// asking has a semaphore for each kind, so that questions about one cannot hold up those about another.
	asking sync.Map
}

// New returns a Resolver that keeps its links in st.
func New(client metadata.Interface, mapper meta.ResettableRESTMapper, problems *problem.Tally) *Resolver {
	r := &Resolver{ask: owner.Ask(client, mapper), problems: problems, links: newLinks(), watched: map[schema.GroupKind]*informer.Informer[controlled]{}}
	r.rechecks = make(chan workload.Ref, 1024)
	for _, kind := range []schema.GroupKind{workload.ReplicaSet, workload.Job} {
		r.watched[kind] = informer.New(workload.Intermediates[kind].Resource, informer.From(client.Resource(workload.Intermediates[kind])),
			func(object *metav1.PartialObjectMetadata) *controlled { return &controlled{by: owner.Of(object)} },
			func(name informer.Name, before, after *controlled) {
				if after == nil {
					r.links.set(workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: name.Namespace, Name: name.Name}, before.by, time.Now())
				}
			})
	}
	return r
}

// Run watches ReplicaSets and Jobs, and rechecks other links, until ctx ends.
func (r *Resolver) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, m := range r.watched {
		running.Go(func() { m.Run(ctx) })
	}
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case ref := <-r.rechecks:
			if parent, err := r.ask(ctx, ref); err == nil {
				r.links.set(ref, parent, time.Now())
			}
		}
	}
}

// AwaitSync returns when the first lists are in.
func (r *Resolver) AwaitSync(ctx context.Context) error {
	return cmp.Or(r.watched[workload.ReplicaSet].AwaitSync(ctx), r.watched[workload.Job].AwaitSync(ctx))
}

// Err says why the API server cannot be watched, if it cannot.
func (r *Resolver) Err() error {
	return errors.Join(r.watched[workload.ReplicaSet].Err(), r.watched[workload.Job].Err())
}

// Attribute gives each pod of a report its workload, and drops those that have none. Its errors call for a retry.
func (r *Resolver) Attribute(ctx context.Context, usage *update.Report) (err error) {
	for i := range usage.Pods {
		pod := &usage.Pods[i]
		if pod.Workload, err = r.Workload(ctx, owner.OfReported(pod.Usage.GetPod())); err != nil {
			return err
		}
	}
	usage.Pods = slices.DeleteFunc(usage.Pods, func(pod update.Pod) bool { return pod.Workload == workload.Ref{} })
	return nil
}

// Workload returns the workload of a pod, or the zero Ref if it has none. Its errors are the API
// server's, and call for a retry.
func (r *Resolver) Workload(ctx context.Context, pod owner.Pod) (workload.Ref, error) {
	ref, err := pod.Workload(ctx, r.parentOf)
	if errors.Is(err, errUnknown) {
		r.problems.Note(problem.UnknownOwner, err)
	} else if !errors.Is(err, owner.ErrNoWorkload) {
		return ref, err
	}
	return ref, nil
}

func (r *Resolver) parentOf(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	now := time.Now()
	if m := r.watched[ref.GroupKind()]; m != nil {
		if object := m.Get(ref.Namespace, ref.Name); object != nil {
			if hour := now.Unix() / 3600; object.linkedHour.Swap(hour) != hour {
				r.links.set(ref, object.by, now)
			}
			return object.by, nil
		}
	}
	known := r.links.get(ref)
	if now.Sub(known.checked) < recheckAfter {
		return known.Parent, known.err
	}
	if !known.Seen.IsZero() {
		r.links.set(ref, known.Parent, now)
		if r.watched[ref.GroupKind()] == nil {
			select {
			case r.rechecks <- ref:
			default:
			}
		}
		return known.Parent, nil
	}
	parent, err := r.askInTurn(ctx, ref)
	switch {
	case err == nil:
	case errors.Is(err, errStalled):
		return parent, nil
	case errors.Is(err, owner.ErrClusterScoped):
		return parent, r.links.fail(ref, err, now)
	case !ref.IsIntermediate():
		// Waiting for a custom controller would let one broken webhook stop all ingest.
		if errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err) || apierrors.IsInternalError(err) {
			r.stalled.Store(ref.GroupKind(), now)
		}
		return parent, r.links.fail(ref, nil, now)
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return parent, r.links.fail(ref, fmt.Errorf("%w: %w", errUnknown, err), now)
	default:
		return parent, err
	}
	r.links.set(ref, parent, now)
	return parent, nil
}

// openQuestions is how many objects of one kind are asked about at once.
const openQuestions = 8

func (r *Resolver) askInTurn(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	found, _ := r.asking.LoadOrStore(ref.GroupKind(), make(chan struct{}, openQuestions))
	turns := found.(chan struct{})
	turns <- struct{}{}
	defer func() { <-turns }()
	if r.isStalled(ref) { // as it may have become meanwhile
		return workload.Ref{}, errStalled
	}
	return r.ask(ctx, ref)
}

var errStalled = errors.New("its kind did not answer lately")

func (r *Resolver) isStalled(ref workload.Ref) bool {
	since, stalled := r.stalled.Load(ref.GroupKind())
	return stalled && time.Since(since.(time.Time)) < recheckAfter
}
