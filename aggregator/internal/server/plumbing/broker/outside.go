package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/util/version"
)

// join connects to an outside NATS, and reconnects for as long as the client will.
func (b *Broker) join(ctx context.Context, cfg Config, log *slog.Logger) (*nats.Conn, error) {
	connected := make(chan struct{})
	onConnect := sync.OnceFunc(func() { close(connected) })
	warn := rarely(log, time.Minute)
	options := []nats.Option{
		nats.Name("snug-aggregator"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500 * time.Millisecond),
		// A server that lost power sends no reset; only pings notice.
		nats.PingInterval(5 * time.Second),
		// A write held back for a reconnect would land long after its caller gave up on it.
		nats.ReconnectBufSize(-1),
		nats.ConnectHandler(func(conn *nats.Conn) {
			log.Info("connected to NATS", "server", conn.ConnectedUrlRedacted())
			onConnect()
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			log.Info("connected to NATS again", "server", conn.ConnectedUrlRedacted())
			onConnect()
		}),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("lost NATS", "error", err)
			}
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { warn("cannot reach NATS; retrying", "error", err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { warn("NATS reports an error", "error", err) }),
	}
	if cfg.Creds != "" {
		options = append(options, nats.UserCredentials(cfg.Creds))
	}
	if cfg.CA != "" {
		options = append(options, nats.RootCAs(cfg.CA))
	}
	if cfg.Cert != "" {
		options = append(options, nats.ClientCert(cfg.Cert, cfg.Key))
	}

	conn, err := nats.Connect(cfg.URL, options...)
	// A parse error quotes the URL, password and all.
	if bad := (*url.Error)(nil); errors.As(err, &bad) {
		return nil, errors.New("--nats-url is not a list of URLs such as nats://host:4222; a password in it must be percent-encoded")
	}
	if err != nil {
		return nil, fmt.Errorf("connect to --nats-url: %w", err)
	}
	b.onClose(conn.Close)
	b.storage = func() error {
		if conn.IsClosed() {
			return errors.Join(errors.New("NATS closed the connection for good"), conn.LastError())
		}
		return nil
	}
	select {
	case <-connected:
		return conn, checkVersion(conn.ConnectedServerVersion())
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for NATS: %w", context.Cause(ctx))
	}
}

// checkVersion refuses a server without streams' metadata, which it would drop in silence. That is where a log's identity is kept.
func checkVersion(server string) error {
	if v, err := version.ParseGeneric(server); err == nil && v.LessThan(version.MajorMinor(2, 10)) {
		return fmt.Errorf("the NATS at --nats-url is version %s, and snug needs 2.10 or later: upgrade it, or use the embedded one", server)
	}
	return nil
}
