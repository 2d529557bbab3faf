package owners

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
)

const (
	// A link outlives its object by long enough for an agent's backlog to arrive.
	linkLifetime = 72 * time.Hour
	// A link in use is stored again this often, so that it does not expire.
	renewAfter = 24 * time.Hour
	// maxLinks is about three for each workload of the largest cluster. Frequent CronJobs would pass it.
	maxLinks = 100_000
)

// link is what is known of one object's controller.
type link struct {
	// Parent is the zero Ref for an object with no controller. Such a link is not stored.
	Parent workload.Ref `json:"parent"`
	// Seen is about when the link was last of use. It is zero if the object could never be read.
	Seen time.Time `json:"seen"`

	checked time.Time
	err     error
}

// links remembers owners after their objects are gone, and across restarts.
type links struct {
	store  *store.Store
	saving sync.Mutex
	swept  time.Time

	mu    sync.Mutex
	known map[workload.Ref]link
	dirty map[workload.Ref]struct{}
}

func newLinks(st *store.Store) *links {
	return &links{store: st, known: map[workload.Ref]link{}, dirty: map[workload.Ref]struct{}{}}
}

func (l *links) get(child workload.Ref) link {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.known[child]
}

func (l *links) set(child, parent workload.Ref, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	current := l.known[child]
	if current.Parent != parent || now.Sub(current.Seen) > renewAfter {
		current = link{Parent: parent, Seen: now}
		l.dirty[child] = struct{}{}
	}
	current.checked = now
	l.known[child] = current
}

// fail remembers for a while that child could not be read, and returns err.
func (l *links) fail(child workload.Ref, err error, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known[child] = link{checked: now, err: err}
	return err
}

func (l *links) restore(child workload.Ref, data []byte) error {
	var stored link
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("decode link: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, fresher := l.known[child]; !fresher {
		l.known[child] = stored
	}
	return nil
}

func (l *links) save(ctx context.Context, now time.Time) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	batch := l.take(now)
	for child := range batch {
		if err := l.write(ctx, child); err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			maps.Copy(l.dirty, batch)
			return err
		}
		delete(batch, child)
	}
	return nil
}

// take returns the links that must be written or deleted.
func (l *links) take(now time.Time) map[workload.Ref]struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.swept) > recheckAfter {
		l.swept = now
		for child, known := range l.known {
			if now.Sub(known.Seen) > linkLifetime && now.Sub(known.checked) > recheckAfter {
				delete(l.known, child)
				l.dirty[child] = struct{}{}
			}
		}
	}
	if len(l.known) > maxLinks {
		l.forgetOldest(len(l.known) - maxLinks*9/10)
	}
	batch := l.dirty
	l.dirty = map[workload.Ref]struct{}{}
	return batch
}

func (l *links) forgetOldest(n int) {
	type use struct {
		child workload.Ref
		unix  int64
	}
	uses := make([]use, 0, len(l.known))
	for child, known := range l.known {
		uses = append(uses, use{child, max(known.Seen.Unix(), known.checked.Unix())})
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.unix, b.unix) })
	for _, old := range uses[:n] {
		delete(l.known, old.child)
		l.dirty[old.child] = struct{}{}
	}
}

func (l *links) write(ctx context.Context, child workload.Ref) error {
	key, known := store.Key{Prefix: store.Links, Ref: child}, l.get(child)
	if known.Parent == (workload.Ref{}) {
		return l.store.Delete(ctx, key)
	}
	data, err := json.Marshal(known)
	if err != nil {
		return fmt.Errorf("encode link: %w", err)
	}
	return l.store.Put(ctx, key, store.Value{Data: data})
}
