// Package informer keeps an up-to-date, reduced copy of one kind of Kubernetes object.
//
// It is client-go's reflector without an informer's store. Each object is reduced as it arrives, a page at a time,
// so even the first list of a large cluster never holds the whole objects.
package informer

import (
	"context"
	"maps"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// Name is an object's namespace and name.
type Name = cache.ObjectName

// Informer holds a T for each object. Values are shared, so nobody may change them.
type Informer[T any] struct {
	reflector *cache.Reflector
	changed   func(name Name, before, after *T)
	synced    chan struct{}
	markOnce  sync.Once

	mu     sync.RWMutex
	values map[Name]*T
	err    error
}

// New follows a source of objects of type O. Reduce may return nil to leave an object out. Changed is called after
// each change, one at a time, with nil for an object that was not there before or is not now.
func New[O, T any](what string, source Source, reduce func(O) *T, changed func(name Name, before, after *T)) *Informer[T] {
	m := &Informer[T]{changed: changed, synced: make(chan struct{}), values: map[Name]*T{}}
	m.reflector = cache.NewReflectorWithOptions(reducing(source, reduce, m.setErr), &item[T]{}, sink[T]{m}, cache.ReflectorOptions{
		Name: what, TypeDescription: what,
		// The default waits up to a minute, which a kill would have to sit out after the API server came back.
		Backoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 8, Cap: 10 * time.Second},
	})
	return m
}

// Run follows the source until ctx ends, and retries whatever fails.
func (m *Informer[T]) Run(ctx context.Context) { m.reflector.RunWithContext(ctx) }

// Synced says whether the first list is in.
func (m *Informer[T]) Synced() bool {
	select {
	case <-m.synced:
		return true
	default:
		return false
	}
}

// AwaitSync returns once the first list is in, or ctx has ended.
func (m *Informer[T]) AwaitSync(ctx context.Context) error {
	select {
	case <-m.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Err is why the latest request to the API server failed, if it did.
func (m *Informer[T]) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.err
}

func (m *Informer[T]) setErr(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

// Get returns one object's value, or nil.
func (m *Informer[T]) Get(namespace, name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values[Name{Namespace: namespace, Name: name}]
}

// All returns every value as of now.
func (m *Informer[T]) All() map[Name]*T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return maps.Clone(m.values)
}

func (m *Informer[T]) set(name Name, after *T) {
	m.mu.Lock()
	before := m.values[name]
	if after == nil {
		delete(m.values, name)
	} else {
		m.values[name] = after
	}
	m.mu.Unlock()
	if before != nil || after != nil {
		m.changed(name, before, after)
	}
}

// Shared returns the one copy of a text that many objects have, such as a namespace's name.
func Shared[S ~string](text S) S { return unique.Make(text).Value() }

// sink is the face that a Informer turns to its reflector.
type sink[T any] struct{ *Informer[T] }

func (s sink[T]) Add(object any) error { return s.Update(object) }

func (s sink[T]) Update(object any) error {
	it := object.(*item[T])
	s.set(cache.MetaObjectToName(it), it.value)
	return nil
}

func (s sink[T]) Delete(object any) error {
	s.set(cache.MetaObjectToName(object.(*item[T])), nil)
	return nil
}

func (s sink[T]) Replace(objects []any, _ string) error {
	gone := s.All()
	for _, object := range objects {
		it := object.(*item[T])
		name := cache.MetaObjectToName(it)
		delete(gone, name)
		s.set(name, it.value)
	}
	for name := range gone {
		s.set(name, nil)
	}
	s.markOnce.Do(func() { close(s.synced) })
	return nil
}

func (sink[T]) Resync() error { return nil }
