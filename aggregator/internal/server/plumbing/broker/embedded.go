package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"k8s.io/client-go/kubernetes"
)

// syncInterval bounds what a power cut takes from the log.
const syncInterval = 10 * time.Second

// embed starts the server and connects to it without a socket.
func (b *Broker) embed(ctx context.Context, cfg Config, client kubernetes.Interface, namespace string, log *slog.Logger) (*nats.Conn, error) {
	if err := b.lock(cfg.DataDir); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	options, err := serverOptions(cfg)
	if err != nil {
		return nil, err
	}

	var agentLogins *logins
	if cfg.AgentServiceAccount != "" {
		authority := newAuthority(client.CoreV1().ConfigMaps(namespace), cfg.CAConfigMap, log)
		b.background(ctx, authority.run)
		b.checks = append(b.checks, authority.ready)
		agentLogins = newLogins(client, namespace, cfg.AgentServiceAccount, log)
		options.TLSConfig = authority.tlsConfig()
		options.TLSConfig.GetConfigForClient = b.handshakes.admit
		options.CustomClientAuthentication = agentLogins
	}

	srv, err := b.start(ctx, options, log)
	if err != nil {
		return nil, fmt.Errorf("start the embedded NATS server: %w", err)
	}
	if agentLogins != nil {
		// Registered after the start, so that JetStream stays in the global
		// account, where the data is with logins or without.
		agents, err := srv.RegisterAccount("agents")
		if err != nil {
			return nil, fmt.Errorf("make the agents' account: %w", err)
		}
		agentLogins.agents.Store(agents)
		if b.proxy, err = b.startProxy(srv, log); err != nil {
			return nil, fmt.Errorf("open the proxy for agents: %w", err)
		}
	}
	if cfg.AdminListen != "" {
		if err := b.serveAdmin(ctx, srv, cfg.AdminListen); err != nil {
			return nil, fmt.Errorf("--nats-admin-listen: %w", err)
		}
	}
	log.Info("embedded NATS is listening", "address", b.address, "logins", agentLogins != nil)
	return b.connect(srv, log)
}

func serverOptions(cfg Config) (*server.Options, error) {
	host, port, err := splitAddress(cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("--nats-listen: %w", err)
	}
	if port == 0 {
		port = server.RANDOM_PORT
	}
	return &server.Options{
		ServerName: "snug",
		Host:       host,
		Port:       port,
		NoSigs:     true,

		JetStream:              true,
		DisableJetStreamBanner: true,
		StoreDir:               cfg.DataDir,
		SyncInterval:           syncInterval,
		// The streams bound themselves. Under a limit below what they had before, the server would refuse even to shrink them.
		JetStreamMaxStore: 1 << 50,

		// Left alone, the server would size these by the host's memory, not the pod's.
		JetStreamMaxMemory:    16 << 20,
		StreamMaxBufferedSize: 64 << 20,
		MaxConn:               12_000, // the largest cluster, while every agent is being replaced
		MaxSubs:               256,
		MaxClosedClients:      100,

		// After a restart all agents shake hands at once, on a fraction of a core.
		TLSTimeout:  28,
		AuthTimeout: 20,
		// That ping comes 2 s into a login, and a client that gets it before the answer hangs up.
		DisableShortFirstPing: true,
	}, nil
}

func (b *Broker) start(ctx context.Context, options *server.Options, log *slog.Logger) (*server.Server, error) {
	srv, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	alive, fatal := context.WithCancelCause(context.WithoutCancel(ctx))
	log = log.With("from", "nats-server")
	srv.SetLogger(serverLog{log: log, warn: rarely(log, 10*time.Second), fatal: fatal}, false, false)
	b.onClose(func() {
		if !endsInTime(func() { srv.Shutdown(); srv.WaitForShutdown() }) {
			log.Warn("the server does not stop; the next start recovers its files")
		}
	})

	srv.Start()
	for !srv.ReadyForConnections(50 * time.Millisecond) {
		if err := errors.Join(context.Cause(alive), ctx.Err()); err != nil {
			return nil, err
		}
	}
	b.address = srv.Addr().String()
	b.storage = func() error {
		if health := srv.Healthz(nil); health.Error != "" {
			return fmt.Errorf("the embedded NATS server cannot store; is the volume at %s full? %s", options.StoreDir, health.Error)
		}
		return context.Cause(alive)
	}
	b.checks = append(b.checks, b.storage)
	return srv, nil
}

// connect makes a connection inside the process.
func (b *Broker) connect(srv *server.Server, log *slog.Logger, options ...nats.Option) (*nats.Conn, error) {
	warn := rarely(log, time.Minute)
	conn, err := nats.Connect("", append(options,
		nats.InProcessServer(srv),
		nats.Timeout(time.Minute),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(100*time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { warn("NATS reports an error", "error", err) }),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to the embedded NATS server: %w", err)
	}
	b.onClose(conn.Close)
	return conn, nil
}

// lock claims the folder. Two servers on one folder would ruin its files, and
// a volume that one node mounts can still be mounted by two of its pods.
func (b *Broker) lock(dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	b.onClose(func() { _ = file.Close() })
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("lock %s, which another aggregator may be using: %w", dir, err)
	}
	return nil
}

// serveAdmin passes loopback connections to the server as its own. It is a
// port apart, since a mesh's proxy makes any peer of the agents' port look local.
func (b *Broker) serveAdmin(ctx context.Context, srv *server.Server, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	b.onClose(func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			inner, err := srv.InProcessConn()
			if err != nil {
				_ = outer.Close()
				return
			}
			go pipe(inner, outer)
			go pipe(outer, inner)
		}
	}()
	return nil
}

// background runs work until the broker closes.
func (b *Broker) background(ctx context.Context, work func(context.Context)) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	b.onClose(func() {
		stop()
		<-done
	})
}
