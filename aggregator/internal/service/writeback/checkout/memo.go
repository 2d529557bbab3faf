package checkout

import "sync"

// A Memo works out each key's value once, even for callers that ask at the same time. The zero value is ready.
type Memo[K comparable, V any] struct{ values sync.Map }

// Get returns what compute gave for the key the first time.
func (m *Memo[K, V]) Get(key K, compute func() V) V {
	value, found := m.values.Load(key)
	if !found {
		value, _ = m.values.LoadOrStore(key, sync.OnceValue(compute))
	}
	return value.(func() V)()
}
