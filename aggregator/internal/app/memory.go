package app

import (
	"context"
	"os"
	"runtime/debug"
	"time"
)

// Most of the heap is history, which lives long and has few pointers. So the garbage collector can leave little room
// above it, except while a start or a backlog makes garbage ten times as fast.
const (
	calmGCPercent = 10
	busyGCPercent = 30
)

// paceGC follows busy until ctx ends, unless GOGC is set.
func paceGC(ctx context.Context, busy func() bool) {
	if os.Getenv("GOGC") != "" {
		return
	}
	for current := 0; ; {
		wanted := calmGCPercent
		if busy() {
			wanted = busyGCPercent
		}
		if wanted != current {
			current = wanted
			debug.SetGCPercent(wanted)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}
