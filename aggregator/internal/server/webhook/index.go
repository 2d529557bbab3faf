package webhook

import (
	"reflect"
	"sync"

	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

// An index groups the objects of one kind by a key. The zero value is empty.
type index[K comparable, V any] struct {
	mu      sync.Mutex
	members map[K]map[informer.Name]*keyed[K, V]
	// lists are made when they are first asked for after a change, and never changed.
	lists map[K][]V
}

type keyed[K comparable, V any] struct {
	key   K
	value V
}

func follow[O any, K comparable, V any](into *index[K, V], what string, from informer.Source, reduce func(O) (K, V)) source {
	into.members, into.lists = map[K]map[informer.Name]*keyed[K, V]{}, map[K][]V{}
	return informer.New(what, from, func(object O) *keyed[K, V] {
		key, value := reduce(object)
		return &keyed[K, V]{key, value}
	}, into.changed)
}

func (x *index[K, V]) changed(name informer.Name, before, after *keyed[K, V]) {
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
			x.members[after.key] = map[informer.Name]*keyed[K, V]{}
		}
		x.members[after.key][name] = after
	}
}

func (x *index[K, V]) get(key K) []V {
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
