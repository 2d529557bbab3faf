// Package owners finds the workload that a pod belongs to, by following controller references.
package owners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/report"
)

const (
	// maxDepth ends a cycle of owners.
	maxDepth = 8
	// recheckAfter is how long an answer that no watch keeps fresh is trusted.
	recheckAfter = 10 * time.Minute
	getTimeout   = 10 * time.Second
)

// Outcomes of Resolve that asking again will not change.
var (
	// ErrNoWorkload is for bare and static pods, and those of one-off Jobs.
	ErrNoWorkload = errors.New("pod has no workload")
	// ErrUnknown is for a pod whose ReplicaSet or Job was gone before it was seen.
	ErrUnknown = errors.New("owner is unknown")
)

// controlled is a ReplicaSet or a Job.
type controlled struct {
	by workload.Ref // the zero Ref if it has no controller
	// linkedHour spares every pod of every report the renewal of the link.
	linkedHour atomic.Int64
}

// Resolver follows owners.
type Resolver struct {
	client metadata.Interface
	mapper meta.ResettableRESTMapper
	// watched has each object's controller. A Job may be deleted before its only report arrives,
	// so asking when the report comes would be too late.
	watched map[schema.GroupKind]*informer.Informer[controlled]
	links   *links
	// rechecks are known links to ask about again, which no log's reader should wait for.
	rechecks chan workload.Ref
	// stalled has the time at which each custom kind last failed to answer. Its other objects are not asked for a while.
	stalled sync.Map
}

// New returns a Resolver that keeps its links in st.
func New(client metadata.Interface, mapper meta.ResettableRESTMapper, st *store.Store) *Resolver {
	r := &Resolver{client: client, mapper: mapper, links: newLinks(st), watched: map[schema.GroupKind]*informer.Informer[controlled]{}}
	r.rechecks = make(chan workload.Ref, 1024)
	for _, kind := range []schema.GroupKind{workload.ReplicaSet, workload.Job} {
		r.watched[kind] = informer.New(workload.Intermediates[kind].Resource, informer.From(client.Resource(workload.Intermediates[kind])),
			func(object *metav1.PartialObjectMetadata) *controlled { return &controlled{by: controllerOf(object)} },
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

// Restore takes back a link that Save stored.
func (r *Resolver) Restore(child workload.Ref, data []byte) error {
	return r.links.restore(child, data)
}

// Save stores the links learnt since the last call, and forgets old ones.
func (r *Resolver) Save(ctx context.Context) error { return r.links.save(ctx, time.Now()) }

// Resolve returns a pod's workload: the first Deployment, StatefulSet, DaemonSet or CronJob above it, or else the top
// custom controller. An error other than ErrNoWorkload and ErrUnknown is the API server's, and worth a retry.
func (r *Resolver) Resolve(ctx context.Context, pod *report.Pod) (workload.Ref, error) {
	owner := pod.GetOwner()
	ref, top := refTo(owner.GetApiVersion(), owner.GetKind(), pod.GetNamespace(), owner.GetName()), workload.Ref{}
	for range maxDepth {
		if ref.IsBuiltIn() {
			return ref, nil
		}
		_, intermediate := workload.Intermediates[ref.GroupKind()]
		if !intermediate && ref.Group == "" { // nothing, a Node or a Pod
			break
		}
		parent, err := r.parentOf(ctx, ref, intermediate)
		if errors.Is(err, errClusterScoped) {
			break
		}
		if err != nil {
			return workload.Ref{}, err
		}
		if !intermediate {
			top = ref
		}
		ref = parent
	}
	if top == (workload.Ref{}) {
		return top, ErrNoWorkload
	}
	return top, nil
}

func (r *Resolver) parentOf(ctx context.Context, ref workload.Ref, intermediate bool) (workload.Ref, error) {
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
	if since, stalled := r.stalled.Load(ref.GroupKind()); stalled && now.Sub(since.(time.Time)) < recheckAfter {
		return workload.Ref{}, nil
	}
	parent, err := r.ask(ctx, ref)
	switch {
	case err == nil:
	case errors.Is(err, errClusterScoped):
		return parent, r.links.fail(ref, err, now)
	case !intermediate:
		// A custom controller that cannot be read is the top, as far as can be told. Waiting for it would let
		// one broken webhook stop all ingest.
		if errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err) || apierrors.IsInternalError(err) {
			r.stalled.Store(ref.GroupKind(), now)
		}
		return parent, r.links.fail(ref, nil, now)
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return parent, r.links.fail(ref, fmt.Errorf("%w: %w", ErrUnknown, err), now)
	default:
		return parent, err
	}
	r.links.set(ref, parent, now)
	return parent, nil
}

var errClusterScoped = errors.New("owner is not namespaced")

func (r *Resolver) ask(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	resource, intermediate := workload.Intermediates[ref.GroupKind()]
	if !intermediate {
		mapping, err := kube.Mapping(r.mapper, ref.GroupKind())
		if err != nil {
			return workload.Ref{}, err
		}
		if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			return workload.Ref{}, errClusterScoped
		}
		resource = mapping.Resource
	}
	ctx, cancel := context.WithTimeout(ctx, getTimeout)
	defer cancel()
	object, err := r.client.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return workload.Ref{}, fmt.Errorf("get %s: %w", ref, err)
	}
	return controllerOf(object), nil
}

func controllerOf(object *metav1.PartialObjectMetadata) workload.Ref {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return workload.Ref{}
	}
	return refTo(informer.Shared(owner.APIVersion), informer.Shared(owner.Kind), informer.Shared(object.Namespace), owner.Name)
}

// refTo returns the zero Ref for a reference that can name no object: the API server checks none of it.
func refTo(apiVersion, kind, namespace, name string) workload.Ref {
	ref := workload.RefTo(apiVersion, kind, namespace, name)
	if !workload.IsName(kind) || !workload.IsName(name) || ref.Group != "" && !workload.IsName(ref.Group) {
		return workload.Ref{}
	}
	return ref
}
