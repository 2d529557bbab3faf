package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	handshakesPerSecond = 200
	// longestHold keeps a start that is stuck from keeping agents out.
	longestHold = 30 * time.Second
	// longestWait is under the server's TLSTimeout, and the 30 s that an agent gives a connection.
	longestWait = 25 * time.Second
)

// handshakes lines agents up before the costly part of their handshake. After a restart all of them come at once. Left to
// it, they take the CPU from the start and from kills, time out, and come again.
type handshakes struct {
	// open ends with the broker, whose server would wait for every agent in line.
	open  context.Context
	close context.CancelFunc
	// starting ends when the aggregator can act on what agents say. Until then only the first few get in.
	starting context.Context
	started  context.CancelFunc
	arrivals atomic.Int64
	pace     *rate.Limiter
}

func newHandshakes() *handshakes {
	q := &handshakes{pace: rate.NewLimiter(handshakesPerSecond, handshakesPerSecond)}
	q.open, q.close = context.WithCancel(context.Background())
	q.starting, q.started = context.WithTimeout(q.open, longestHold)
	return q
}

// admit is a GetConfigForClient. It refuses at once an agent whose turn would come too late.
func (q *handshakes) admit(*tls.ClientHelloInfo) (*tls.Config, error) {
	ctx, cancel := context.WithTimeout(q.open, longestWait)
	defer cancel()
	if q.arrivals.Add(1) > handshakesPerSecond {
		select {
		case <-q.starting.Done():
		case <-ctx.Done():
		}
	}
	if q.pace.Wait(ctx) != nil {
		return nil, errors.New("too many agents are connecting at once")
	}
	return nil, nil
}
