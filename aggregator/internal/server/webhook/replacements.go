package webhook

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
)

// This file ends a loop in which each pod that the webhook sizes is deleted or refused, before any agent could see it.
// The aggregator finds the slower loops, and makes the stop last.

const (
	mostCounted = 4096
	// A controller's pods are contested once it has lost all its replicas and this many more, within countFor.
	spareLosses = 4
	countFor    = 5 * time.Minute
	// stopFor outlasts a restart of the aggregator.
	stopFor = time.Hour
	// A custom controller does not say how many pods it makes at once, so each gets this long to appear.
	appearsWithin = 5 * time.Second
)

// replacements counts the sized pods of each batch.
type replacements struct {
	mu     sync.Mutex
	counts *cache.LRUExpireCache
}

func (r *replacements) of(key batch) *count {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, known := r.counts.Get(key)
	if !known {
		found = &count{}
		r.counts.Add(key, found, countFor)
	}
	return found.(*count)
}

// A batch is the pods that one controller makes while neither the template nor the replicas change.
type batch struct {
	controller types.UID
	name, hash string
	generation int64
}

type count struct {
	mu       sync.Mutex
	admitted []time.Time
	// alive is how many of those were there at the last look.
	alive     int
	contested bool
}

// isContested says whether a pod is to be left as it came. Sized says that it would be changed, and is no dry run.
func (w *Webhook) isContested(ctx context.Context, e catalog.Entry, pod *corev1.Pod, sized bool) bool {
	if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || e.Workload.InRuns() { // its pods come and go
		return false
	}
	controller, now := metav1.GetControllerOfNoCopy(pod), time.Now()
	key := batch{controller.UID, controller.Name, pod.Labels[appsv1.ControllerRevisionHashLabelKey], e.Generation}
	c := w.replacements.of(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.contested:
		return true
	case !sized || pod.Annotations[target.SizedKey] != "": // that is a second call for the same pod
		return false
	case isFull(w.capacity.Quotas(pod.Namespace), pod): // it refuses pods of any size
		c.admitted, c.alive = nil, 0
		return false
	}
	c.admitted = append(c.admitted, now)
	if !c.lostTooMany(e, now) {
		return false
	}
	alive, err := w.alive(ctx, pod, c.admitted[0])
	if c.alive = alive; err != nil || !c.lostTooMany(e, now) {
		return false
	}
	c.contested = true
	w.replacements.counts.Add(key, c, stopFor)
	w.events.Send(event.OnWorkload(e.Workload), event.ResizeContested, "snug stands back: %s.", target.Contested)
	return true
}

// lostTooMany leaves out the pod that is being admitted.
func (c *count) lostTooMany(e catalog.Entry, now time.Time) bool {
	due := len(c.admitted) - 1
	for !e.Workload.IsBuiltIn() && due > 0 && now.Sub(c.admitted[due-1]) < appearsWithin {
		due--
	}
	return due-c.alive >= e.Workload.Replicas+spareLosses
}

// alive counts the pods of a pod's controller that were made since a time, and are not leaving.
func (w *Webhook) alive(ctx context.Context, pod *corev1.Pod, since time.Time) (alive int, err error) {
	list, err := w.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(pod.Namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return 0, err
	}
	for i := range list.Items {
		other := &list.Items[i]
		controller := metav1.GetControllerOfNoCopy(other)
		if controller != nil && controller.UID == metav1.GetControllerOfNoCopy(pod).UID && other.DeletionTimestamp == nil &&
			other.CreationTimestamp.After(since.Add(-2*time.Second)) { // that has whole seconds, and another clock
			alive++
		}
	}
	return alive, nil
}

// isFull says that some quota has no room for the pod as it came.
func isFull(quotas []corev1.ResourceQuota, pod *corev1.Pod) bool {
	needs := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), "count/pods": resource.MustParse("1")}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		needs[name], needs["requests."+name] = amount, amount
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		needs["limits."+name] = amount
	}
	for _, quota := range quotas {
		for name, need := range needs {
			after := need.DeepCopy()
			after.Add(quota.Status.Used[name])
			if hard, limited := quota.Spec.Hard[name]; limited && after.Cmp(hard) > 0 {
				return true
			}
		}
	}
	return false
}
