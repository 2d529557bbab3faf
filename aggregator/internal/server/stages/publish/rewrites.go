package publish

import (
	"maps"
	"sync"
	"time"
)

const (
	// The first pause is long enough for a write to come back through the watch.
	firstPause   = time.Second
	longestPause = 12 * time.Hour
)

// rewrites ends a fight with whatever undoes snug's writes. New content goes out at once; the same content again
// waits four times longer each time.
type rewrites struct {
	mu   sync.Mutex
	last map[target]written
}

// target is a hash of what was written to.
type target uint64

type written struct {
	digest uint64
	at     time.Time
	pause  time.Duration
}

// forgiven says that the write has stood for so long that any fight is over.
func (w written) forgiven(now time.Time) bool { return now.Sub(w.at) > time.Hour+2*w.pause }

// wait says how long to hold a write back.
func (r *rewrites) wait(t target, digest uint64, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, found := r.last[t]; found && last.digest == digest {
		return last.at.Add(last.pause).Sub(now)
	}
	return 0
}

// record notes a write, and returns how long a repeat of it would have to wait.
func (r *rewrites) record(t target, digest uint64, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, pause := r.last[t], firstPause
	if !last.forgiven(now) {
		pause = last.pause
		if last.digest == digest {
			pause = min(4*pause, longestPause)
		}
	}
	r.last[t] = written{digest: digest, at: now, pause: pause}
	return pause
}

func (r *rewrites) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.last, func(_ target, w written) bool { return w.forgiven(now) })
}
