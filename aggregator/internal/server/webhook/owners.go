package webhook

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
)

// An answer about an owner that is not watched is used for this long.
const mostAsked, askedLifetime = 4096, 5 * time.Minute

// owners leads from a new pod to its workload.
type owners struct {
	// watched are the ReplicaSets and Jobs that may make pods. Others, and those newer than the watch, are asked for.
	watched map[schema.GroupKind]*informer.Informer[workload.Ref]
	ask     owner.Lookup
	asked   *cache.LRUExpireCache
}

func newOwners(clients *kube.Clients) *owners {
	return &owners{
		ask: owner.Ask(clients.Metadata, clients.Mapper), asked: cache.NewLRUExpireCache(mostAsked),
		watched: map[schema.GroupKind]*informer.Informer[workload.Ref]{
			workload.ReplicaSet: watch("replicasets", informer.From(clients.Typed.AppsV1().ReplicaSets("")), func(r *appsv1.ReplicaSet) bool { return ptr.Deref(r.Spec.Replicas, 1) > 0 }),
			workload.Job:        watch("jobs", informer.From(clients.Typed.BatchV1().Jobs("")), func(j *batchv1.Job) bool { return j.Status.CompletionTime == nil }),
		},
	}
}

func watch[O metav1.Object](what string, from informer.Source, makesPods func(O) bool) *informer.Informer[workload.Ref] {
	return informer.New(what, from, func(object O) *workload.Ref {
		if !makesPods(object) {
			return nil
		}
		return new(owner.Of(object))
	}, func(informer.Name, *workload.Ref, *workload.Ref) {})
}

func (o *owners) watches() informer.Set {
	return informer.Set{o.watched[workload.ReplicaSet], o.watched[workload.Job]}
}

func (o *owners) parentOf(ctx context.Context, ref workload.Ref) (workload.Ref, error) {
	if watched := o.watched[ref.GroupKind()]; watched != nil {
		if parent := watched.Get(ref.Namespace, ref.Name); parent != nil {
			return *parent, nil
		}
	}
	if parent, found := o.asked.Get(ref); found {
		return parent.(workload.Ref), nil
	}
	parent, err := o.ask(ctx, ref)
	if err == nil || apierrors.IsForbidden(err) {
		o.asked.Add(ref, parent, askedLifetime)
	}
	return parent, err
}
