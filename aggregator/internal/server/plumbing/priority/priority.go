// Package priority has routine work stand aside while a kill is on its way to the API server. Go's scheduler knows no
// priorities, so with every core busy a kill would wait its turn at each of a dozen steps.
package priority

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
)

const (
	// pause is about what a kill takes from NATS to its annotation on a slow machine.
	pause = 50 * time.Millisecond
	// mostPaused is of each second, so that no storm of kills stops routine work.
	mostPaused = 400 * time.Millisecond
)

// Gate is safe for concurrent use.
type Gate struct {
	clock  clock.Clock
	budget *rate.Limiter // of microseconds

	mu    sync.Mutex
	opens time.Time
}

// NewGate returns one that is open.
func NewGate(clock clock.Clock) *Gate {
	micros := mostPaused.Microseconds()
	return &Gate{clock: clock, budget: rate.NewLimiter(rate.Limit(micros), int(micros))}
}

// Urgent says that a kill or a warning has arrived.
func (g *Gate) Urgent() {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	added := pause - max(g.opens.Sub(now), 0)
	if g.budget.AllowN(now, int(added.Microseconds())) {
		g.opens = now.Add(pause)
	}
}

// Remaining is how long routine work should still wait.
func (g *Gate) Remaining() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return max(g.opens.Sub(g.clock.Now()), 0)
}

// Wait is for routine work to call between two pieces.
func (g *Gate) Wait() { g.clock.Sleep(g.Remaining()) }
