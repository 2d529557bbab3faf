package informer

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// lookAgainAfter is how long a kind that is absent is taken to stay so.
const lookAgainAfter = 10 * time.Second

// Optional makes a Source have no objects while its CRD is not installed, or while there is no right to read it.
// Absent is told each time that it finds so.
func Optional(source Source, absent func(error)) Source {
	isAbsent := func(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			if isAbsent(err) {
				absent(err)
				return &metav1.List{}, nil
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := source.WatchWithContext(ctx, options)
			switch {
			case !isAbsent(err):
				return events, err
			case options.SendInitialEvents != nil: // a streamed list that fails is followed by a plain one
				return failsAfter(0, apierrors.NewBadRequest(err.Error())), nil
			}
			// A watch that has expired makes the reflector list again, and log nothing.
			return failsAfter(lookAgainAfter, apierrors.NewResourceExpired(err.Error())), nil
		},
	}
}

// failsAfter fails by an event, which unlike a failed request does not show in Err.
func failsAfter(wait time.Duration, err *apierrors.StatusError) watch.Interface {
	events := make(chan watch.Event, 1)
	time.AfterFunc(wait, func() { events <- watch.Event{Type: watch.Error, Object: &err.ErrStatus} })
	return watch.NewProxyWatcher(events)
}
