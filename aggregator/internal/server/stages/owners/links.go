package owners

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

const (
	// A link outlives its object by long enough for an agent's backlog to arrive.
	linkLifetime = 72 * time.Hour
	// A link in use is stored again this often, so that it does not expire.
	renewAfter = 24 * time.Hour
	// maxLinks is about three for each workload of the largest cluster. Frequent CronJobs would pass it.
	maxLinks = 100_000
)

// link is what is known of one object's controller. Format 1 stored each as JSON.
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
	mu    sync.Mutex
	known map[workload.Ref]link
	// dirty are those that were not stored yet.
	dirty map[workload.Ref]struct{}
}

func newLinks() *links {
	return &links{known: map[workload.Ref]link{}, dirty: map[workload.Ref]struct{}{}}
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

// expire forgets the links that have long been of no use, and the oldest if there are too many.
func (l *links) expire(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.known, func(_ workload.Ref, known link) bool {
		return now.Sub(known.Seen) > linkLifetime && now.Sub(known.checked) > recheckAfter
	})
	if len(l.known) > maxLinks {
		l.forgetOldest(len(l.known) - maxLinks*9/10)
	}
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
	}
}
