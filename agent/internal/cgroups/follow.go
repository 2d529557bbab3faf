package cgroups

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const pollInterval = 2 * time.Second

// Run keeps the tree up to date until ctx ends, then releases it.
func (t *Tree) Run(ctx context.Context) {
	// Only this goroutine changes t.watcher.
	if watcher := t.watcher; watcher != nil {
		defer context.AfterFunc(ctx, func() { _ = watcher.close() })()
	}
	for t.watcher != nil {
		changes, err := t.watcher.next()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			t.mu.Lock()
			t.stopWatching(err)
			t.mu.Unlock()
		}
		t.apply(changes)
	}
	t.poll(ctx)
}

// WatchError says why the tree is polled, or is nil while inotify works.
func (t *Tree) WatchError() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.watchErr
}

// stopWatching gives up every watch for one that failed, since polling covers them all, and others may need them.
func (t *Tree) stopWatching(cause error) {
	_ = t.watcher.close() // nothing was written
	t.watcher, t.watchErr = nil, cause
	slog.Warn("Polling for new containers, so the shortest-lived go unseen", "interval", pollInterval, "error", cause)
}

// poll saves most scans by the kernel's count of cgroups. That misses one that takes another's place, but
// such a one is sought as soon as its pod's status names it.
func (t *Tree) poll(ctx context.Context) {
	countFile := "/proc/cgroups"
	if t.version == V2 {
		countFile = filepath.Join(t.memory.root, "cgroup.stat")
	}
	var scanned string
	for tick := time.Tick(pollInterval); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		count, err := os.ReadFile(countFile)
		t.mu.Lock()
		due := err != nil || string(count) != scanned || t.sought
		t.mu.Unlock()
		if scanned = string(count); due {
			t.apply([]change{{kind: missed}})
		}
	}
}

// selinuxHint is for the agent's usual reason to be denied what any user may do.
func selinuxHint(err error) string {
	if errors.Is(err, unix.EACCES) {
		return " (under SELinux, the agent needs a type such as spc_t)"
	}
	return ""
}
