package outbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/snug-dev/snug/pkg/report"
)

const (
	// serverName is on the embedded server's certificate, whatever the URL.
	serverName = "snug-nats"
	// After an aggregator restarts, every node's handshake and token review wait in one queue.
	connectTimeout = 30 * time.Second
	urgentTimeout  = 5 * time.Second
	// After an outage, every node's reports wait in one queue too. Sending one again would only lengthen it.
	usageTimeout = 30 * time.Second
	pingTimeout  = 10 * time.Second
)

// NATSConfig says how to reach NATS.
type NATSConfig struct {
	URL string
	// For an outside NATS.
	CredsFile, CAFile, CertFile, KeyFile string
	// For the embedded one. Both are read at each connect, so renewing them needs no restart.
	TokenFile string
	FetchCA   func() (*x509.CertPool, error)
}

// Connection is a Publisher on JetStream that reconnects for ever. It dials for itself, because the
// client's own reconnecting gives up on some server errors, and blocks all callers while it dials.
type Connection struct {
	urls    string
	options []nats.Option

	mu       sync.Mutex
	stream   jetstream.JetStream
	down     error            // nil while connected
	failures map[string]error // by subject
}

// NewConnection fails if the configuration is wrong. Run connects.
func NewConnection(node string, config NATSConfig) (*Connection, error) {
	for server := range strings.SplitSeq(strings.Trim(config.URL, ", "), ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		// The URL may hold a password, so the error does not quote it.
		if parsed, err := url.Parse(server); err != nil || parsed.Hostname() == "" {
			return nil, errors.New("the URL is not of the form nats://HOST:PORT")
		}
	}
	options := append(config.credentials(),
		nats.Name("snug-agent "+node),
		nats.CustomInboxPrefix(report.InboxPrefixOf(node)),
		nats.Timeout(connectTimeout),
		nats.NoReconnect(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS refused", "error", err) }),
	)
	for _, option := range options {
		if err := option(&nats.Options{}); err != nil {
			return nil, err
		}
	}
	return &Connection{urls: config.URL, options: options, down: errors.New("still connecting"), failures: map[string]error{}}, nil
}

func (n NATSConfig) credentials() (options []nats.Option) {
	if n.CredsFile != "" {
		options = append(options, nats.UserCredentials(n.CredsFile))
	}
	if n.CAFile != "" {
		options = append(options, nats.RootCAs(n.CAFile))
	}
	if n.CertFile != "" {
		options = append(options, nats.ClientCert(n.CertFile, n.KeyFile))
	}
	if n.TokenFile != "" {
		options = append(options, nats.TokenHandler(func() string {
			token, err := os.ReadFile(n.TokenFile)
			if err != nil {
				slog.Warn("Cannot read the NATS token", "error", err)
			}
			return strings.TrimSpace(string(token))
		}))
	}
	if n.FetchCA != nil {
		options = append(options, nats.Secure(&tls.Config{ServerName: serverName, MinVersion: tls.VersionTLS13}),
			// nats.ClientTLSConfig would fetch at once, and fail for good if the aggregator is yet to start.
			func(o *nats.Options) error { o.RootCAsCB = n.FetchCA; return nil })
	}
	return options
}

// Run keeps the connection up until ctx ends.
func (c *Connection) Run(ctx context.Context) {
	var logged string
	for attempts := 0; ; attempts++ {
		connected, err := c.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		c.set(nil, err)
		if connected {
			attempts, logged = 0, ""
		}
		// The first cause is logged, and then a changed one now and then: they differ by port.
		if logged == "" || err.Error() != logged && attempts%8 == 0 {
			logged = err.Error()
			slog.Warn("Not connected to NATS; holding messages and retrying", "error", err)
		}
		select {
		case <-time.After(reconnectDelay(attempts)):
		case <-ctx.Done():
			return
		}
	}
}

// connect connects, and returns why the connection failed or ended.
func (c *Connection) connect(ctx context.Context) (connected bool, err error) {
	closed := make(chan struct{})
	onClose := nats.ClosedHandler(func(*nats.Conn) { close(closed) })
	conn, err := nats.Connect(c.urls, append([]nats.Option{onClose}, c.options...)...)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	stream, err := jetstream.New(conn)
	if err != nil {
		return false, err
	}
	c.set(stream, nil)
	slog.Info("Connected to NATS", "server", conn.ConnectedUrlRedacted())
	select {
	case <-closed:
	case <-ctx.Done():
	}
	return true, cmp.Or(conn.LastError(), nats.ErrConnectionClosed)
}

// reconnectDelay grows to between 5 and 10 s, and is random so that nodes do not come back together.
func reconnectDelay(attempts int) time.Duration {
	half := min(100*time.Millisecond<<min(attempts, 6), 5*time.Second)
	return half + rand.N(half)
}

func (c *Connection) set(stream jetstream.JetStream, down error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stream, c.down = stream, down
}

// Publish returns nil once JetStream has stored the message.
func (c *Connection) Publish(ctx context.Context, message Message) error {
	c.mu.Lock()
	stream, down := c.stream, c.down
	c.mu.Unlock()
	if down != nil {
		return down
	}
	timeout := urgentTimeout
	if strings.HasPrefix(message.Subject, report.UsagePrefix) {
		timeout = usageTimeout
	}
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := stream.Publish(attempt, message.Subject, message.Data, jetstream.WithMsgID(message.ID), jetstream.WithRetryAttempts(0))
	if errors.Is(err, context.DeadlineExceeded) {
		dropIfSilent(ctx, stream.Conn())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch failed := c.failures[message.Subject] != nil; {
	case err != nil && !failed:
		slog.Warn("Cannot publish; holding messages and retrying", "subject", message.Subject, "error", err)
	case err == nil && failed:
		slog.Info("Publishing again", "subject", message.Subject)
	}
	c.failures[message.Subject] = err
	return err
}

// dropIfSilent tells a slow server from a dead one. Frequent pings would too, but from every node of a large cluster
// they cost the aggregator as much as the reports do.
func dropIfSilent(ctx context.Context, conn *nats.Conn) {
	ping, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if conn.FlushWithContext(ping) != nil && ctx.Err() == nil {
		conn.Close()
	}
}

// Ready says why messages cannot be delivered at present.
func (c *Connection) Ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down != nil {
		return fmt.Errorf("not connected to NATS: %w", c.down)
	}
	for subject, err := range c.failures {
		if err != nil {
			return fmt.Errorf("cannot publish on %s: %w", subject, err)
		}
	}
	return nil
}
