// Package broker gives the aggregator its JetStream: a NATS server inside the
// process, with TLS and logins for agents, or a connection to an outside one.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/priority"
)

// Broker is an open connection to JetStream, and the server behind it if that
// is embedded.
type Broker struct {
	js         jetstream.JetStream
	address    string
	handshakes *handshakes
	gate       *priority.Gate
	proxy      *proxy       // nil without logins
	storage    func() error // fails once only a restart can help

	checks  []func() error
	closers []func()
	closed  sync.Once
}

// Open starts the embedded server or joins the outside one. It waits for an
// outside NATS until ctx ends. The broker outlives ctx, so that a last
// checkpoint can be written; Close ends it.
func Open(ctx context.Context, cfg Config, client kubernetes.Interface, namespace string, log *slog.Logger) (*Broker, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	b := &Broker{handshakes: newHandshakes(), gate: priority.NewGate(clock.RealClock{})}
	var conn *nats.Conn
	var err error
	if cfg.URL != "" {
		conn, err = b.join(ctx, cfg, log)
	} else {
		conn, err = b.embed(ctx, cfg, client, namespace, log)
	}
	if err == nil {
		b.js, err = jetstream.New(conn)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	b.checks = append(b.checks, func() error {
		if !conn.IsConnected() {
			return errors.Join(fmt.Errorf("NATS is unreachable (%s)", conn.Status()), conn.LastError())
		}
		return nil
	})
	return b, nil
}

// JetStream has every right. It is for the aggregator alone.
func (b *Broker) JetStream() jetstream.JetStream { return b.js }

// Gate is for later stages to share. The proxy is the first to hear of a kill.
func (b *Broker) Gate() *priority.Gate { return b.gate }

// Started says that the aggregator can act on a kill. A large cluster's agents are kept waiting until then.
func (b *Broker) Started() { b.handshakes.started() }

// Refused counts, by node, the messages that were turned away before the log.
func (b *Broker) Refused() map[string]uint64 {
	if b.proxy == nil {
		return nil
	}
	return b.proxy.refusals()
}

// Ready says why reports cannot be taken now, if they cannot.
func (b *Broker) Ready() error {
	for _, check := range b.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// Watch returns nil when ctx ends, and an error once the caller should exit. After one failed write, as on a full disk,
// the embedded server refuses all others. The client gives up on an outside one after an error that it does not know.
func (b *Broker) Watch(ctx context.Context) error {
	// A stream that is being created can look broken for a moment.
	const patience = 3
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		var err error
		if !endsInTime(func() { err = b.storage() }) {
			return errStuck
		}
		if err == nil {
			failures = 0
		} else if failures++; failures == patience {
			return err
		}
	}
}

// stuckAfter is how long the embedded server may take to answer or to stop. A disk that fills during a trim makes it
// wait for a lock of its own for ever.
const stuckAfter = 30 * time.Second

var errStuck = fmt.Errorf("the embedded NATS server has not answered for %s; is the volume at --data-dir full?", stuckAfter)

// endsInTime leaves work running if it does not.
func endsInTime(work func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return true
	case <-time.After(stuckAfter):
		return false
	}
}

// Close ends the connection, and flushes and stops the embedded server.
func (b *Broker) Close() {
	b.closed.Do(func() {
		b.handshakes.close()
		for _, closer := range slices.Backward(b.closers) {
			closer()
		}
	})
}

func (b *Broker) onClose(closer func()) { b.closers = append(b.closers, closer) }
