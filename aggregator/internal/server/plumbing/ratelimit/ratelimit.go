// Package ratelimit gives each sender a rate of its own, so that a noisy one holds no other back.
package ratelimit

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// sweepInterval is how often the senders that have gone quiet are forgotten.
const sweepInterval = 10 * time.Minute

// PerSender is safe for concurrent use.
type PerSender struct {
	limit rate.Limit
	burst int

	mu      sync.Mutex
	senders map[string]*rate.Limiter
	swept   time.Time
}

// New allows each sender a burst, and then so much a second.
func New(perSecond rate.Limit, burst int) *PerSender {
	return &PerSender{limit: perSecond, burst: burst, senders: map[string]*rate.Limiter{}}
}

// Allow charges a sender, if it can pay. The caller names the time, so that a log can be judged by its own clock.
func (p *PerSender) Allow(sender string, cost int, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.swept) > sweepInterval {
		// A full allowance is the same as none, and senders come and go.
		maps.DeleteFunc(p.senders, func(_ string, l *rate.Limiter) bool { return l.TokensAt(now) >= float64(p.burst) })
		p.swept = now
	}
	limiter := p.senders[sender]
	if limiter == nil {
		limiter = rate.NewLimiter(p.limit, p.burst)
		p.senders[sender] = limiter
	}
	return limiter.AllowN(now, cost)
}
