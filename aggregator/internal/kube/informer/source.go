package informer

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Source lists and watches one kind of object.
type Source = cache.ListerWatcherWithContext

// client is any typed, dynamic or metadata client.
type client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// From makes a Source of all that a client can list.
func From[L runtime.Object](c client[L]) Source { return Selected(c, "", "") }

// Selected makes a Source of the objects that match a label and a field selector.
func Selected[L runtime.Object](c client[L], labels, fields string) Source {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector, options.FieldSelector = labels, fields
			return c.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = labels, fields
			return c.Watch(ctx, options)
		},
	}
}

// item carries a reduced value through the reflector.
type item[T any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	value *T
}

func (i *item[T]) DeepCopyObject() runtime.Object {
	same := *i
	return &same
}

func newItem[T any](object runtime.Object, value *T) *item[T] {
	o := object.(metav1.Object)
	return &item[T]{
		ObjectMeta: metav1.ObjectMeta{Namespace: Shared(o.GetNamespace()), Name: o.GetName(), ResourceVersion: o.GetResourceVersion()},
		value:      value,
	}
}

const pageSize = 500

func reducing[O, T any](source Source, reduce func(O) *T, report func(error)) *cache.ListWatch {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// Older servers page only a list that names no resource version.
		options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", pageSize
		page, err := source.ListWithContext(ctx, options)
		report(err)
		if apierrors.IsResourceExpired(err) {
			// On that error the pager would ask once more, and take the one page that it gets for the whole list.
			return nil, errors.New("the list expired between two pages")
		}
		if err != nil {
			return nil, err
		}
		position := page.(metav1.ListInterface)
		reduced := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
		return reduced, meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			reduced.Items = append(reduced.Items, newItem(object, reduce(object.(O))))
			return nil
		})
	}
	convert := func(event watch.Event) watch.Event {
		switch event.Type {
		case watch.Added, watch.Modified:
			event.Object = newItem(event.Object, reduce(event.Object.(O)))
		case watch.Deleted:
			event.Object = newItem[T](event.Object, nil)
		case watch.Bookmark:
			mark := newItem[T](event.Object, nil)
			mark.Annotations = event.Object.(metav1.Object).GetAnnotations() // one of them ends a streamed list
			event.Object = mark
		case watch.Error:
		}
		return event
	}
	return &cache.ListWatch{
		ListWithContextFunc: list,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := source.WatchWithContext(ctx, options)
			if report(err); err != nil {
				return nil, err
			}
			return newConverted(events, convert), nil
		},
	}
}

// newConverted is watch.Filter, but for the goroutine that Filter leaks when it is stopped with an event in hand.
func newConverted(events watch.Interface, convert func(watch.Event) watch.Event) watch.Interface {
	out := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(out)
	go func() {
		defer close(out)
		defer events.Stop()
		for {
			select {
			case <-proxy.StopChan():
				return
			case event, open := <-events.ResultChan():
				if !open {
					return
				}
				select {
				case out <- convert(event):
				case <-proxy.StopChan():
					return
				}
			}
		}
	}()
	return proxy
}
