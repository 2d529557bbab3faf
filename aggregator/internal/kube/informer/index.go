package informer

import (
	"reflect"
	"sync"
)

// An Index groups the objects of one kind by a key.
type Index[K comparable, V any] struct {
	*Informer[keyed[K, V]]
	mu      sync.Mutex
	members map[K]map[Name]*keyed[K, V]
	// lists are made when they are first asked for after a change, and never changed.
	lists map[K][]V
}

type keyed[K comparable, V any] struct {
	key   K
	value V
}

// NewIndex follows a source of objects of type O.
func NewIndex[O any, K comparable, V any](what string, source Source, reduce func(O) (K, V)) *Index[K, V] {
	x := &Index[K, V]{members: map[K]map[Name]*keyed[K, V]{}, lists: map[K][]V{}}
	x.Informer = New(what, source, func(object O) *keyed[K, V] {
		key, value := reduce(object)
		return &keyed[K, V]{key, value}
	}, x.regroup)
	return x
}

// Value returns one object's, or else the zero value.
func (x *Index[K, V]) Value(namespace, name string) (value V) {
	if found := x.Get(namespace, name); found != nil {
		value = found.value
	}
	return value
}

func (x *Index[K, V]) regroup(name Name, before, after *keyed[K, V]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	same := reflect.DeepEqual(before, after) // as with most changes of a node
	for _, k := range []*keyed[K, V]{before, after} {
		if k != nil && !same {
			delete(x.lists, k.key)
		}
	}
	if before != nil {
		if delete(x.members[before.key], name); len(x.members[before.key]) == 0 {
			delete(x.members, before.key)
		}
	}
	if after != nil {
		if x.members[after.key] == nil {
			x.members[after.key] = map[Name]*keyed[K, V]{}
		}
		x.members[after.key][name] = after
	}
}

// List returns the values of one key, in no order.
func (x *Index[K, V]) List(key K) []V {
	x.mu.Lock()
	defer x.mu.Unlock()
	if members := x.members[key]; x.lists[key] == nil && len(members) > 0 {
		list := make([]V, 0, len(members))
		for _, member := range members {
			list = append(list, member.value)
		}
		x.lists[key] = list
	}
	return x.lists[key]
}
