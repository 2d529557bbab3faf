package broker

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/natswire"
	"github.com/snug-dev/snug/pkg/report"
)

const (
	// After a restart all agents shake hands at once, on a fraction of a core.
	handshakeTimeout = 28 * time.Second
	connectTimeout   = 20 * time.Second
	writeTimeout     = 10 * time.Second
	// An agent has one.
	mostSubscriptions = 4
)

// gateway is the port for agents. It speaks NATS to them itself, and hands their messages to the proxy.
//
// A client of the server costs four times the memory, and the server's permissions would cover only a message's subject.
// So no agent ever reaches the server.
type gateway struct {
	tls    *tls.Config
	logins *logins
	peers  *peers
	proxy  *proxy
	warn   func(string, ...any)
}

// agentConn is one agent that has logged in.
type agentConn struct {
	conn net.Conn
	in   natswire.Reader
	node string
	// lastReport is for the goroutine that reads.
	lastReport time.Time

	writing sync.Mutex

	mu            sync.Mutex
	subscriptions []subscription
}

type subscription struct{ id, subject string }

func newGateway(config *tls.Config, logins *logins, peers *peers, proxy *proxy, log *slog.Logger) *gateway {
	return &gateway{tls: config, logins: logins, peers: peers, proxy: proxy, warn: rarely(log, 10*time.Second)}
}

func (g *gateway) admit(conn net.Conn) {
	from := conn.RemoteAddr().String()
	p, err := g.peers.admit(conn)
	if err != nil {
		g.warn("refused a connection", "from", from, "error", err)
		_ = conn.Close()
		return
	}
	secure := tls.Server(conn, g.tls)
	a := &agentConn{conn: secure, in: natswire.NewReader(secure)}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // a closed connection fails in the next line
	if _, err = conn.Write(natswire.Info()); err == nil {
		err = secure.Handshake()
	}
	if err != nil {
		g.warn("a TLS handshake failed", "from", from, "error", err)
		g.peers.drop(p)
		return
	}
	if err := g.login(a); err != nil {
		g.warn("refused a login", "from", from, "error", err)
		a.write(natswire.Failed(natswire.ErrLogin))
		g.peers.drop(p)
		return
	}
	g.peers.loggedIn(p, a)
	// The handshake has left this goroutine a large stack.
	go func() {
		defer g.peers.drop(p)
		g.serve(a)
	}()
}

// login lets the connection live for as long as its token.
func (g *gateway) login(a *agentConn) error {
	_ = a.conn.SetReadDeadline(time.Now().Add(connectTimeout))
	op, err := a.in.Read(0)
	if err != nil {
		return err
	}
	var options struct {
		Token string `json:"auth_token"`
	}
	if op.Verb != natswire.Connect || json.Unmarshal(op.Data, &options) != nil {
		return errors.New("it did not start with CONNECT")
	}
	var expiry time.Time
	if a.node, expiry, err = g.logins.identify(options.Token); err != nil {
		return err
	}
	return a.conn.SetReadDeadline(expiry)
}

func (g *gateway) serve(a *agentConn) {
	for {
		op, err := a.in.Read(natswire.MaxPayload)
		if err != nil {
			a.end(err)
			return
		}
		g.handle(a, &op)
	}
}

func (g *gateway) handle(a *agentConn, op *natswire.Op) {
	allowed := true
	switch op.Verb {
	case natswire.Ping:
		a.write(natswire.Ponged())
	case natswire.Sub:
		allowed = a.subscribe(op.ID, op.Subject)
	case natswire.Unsub:
		a.unsubscribe(op.ID)
	case natswire.Pub:
		allowed = g.proxy.publish(a, op)
	case natswire.Connect, natswire.Pong:
	}
	if !allowed {
		g.warn("refused a subject", "node", a.node, "subject", op.Subject)
		a.write(natswire.Denied(*op))
	}
}

func (a *agentConn) end(cause error) {
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		cause = natswire.ErrExpired
	}
	if violation, ok := errors.AsType[natswire.Violation](cause); ok {
		a.write(natswire.Failed(violation))
	}
}

func (a *agentConn) inInbox(subject string) bool {
	return strings.HasPrefix(subject, report.InboxPrefixOf(a.node)+".")
}

func (a *agentConn) subscribe(id, subject string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.inInbox(subject) || !server.IsValidSubject(subject) || len(a.subscriptions) >= mostSubscriptions {
		return false
	}
	a.subscriptions = append(a.subscriptions, subscription{id, subject})
	return true
}

func (a *agentConn) unsubscribe(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.subscriptions = slices.DeleteFunc(a.subscriptions, func(s subscription) bool { return s.id == id })
}

// deliver does not wait for the agent, which may have stopped reading.
func (a *agentConn) deliver(subject, status string, data []byte) {
	if frames := a.framesFor(subject, status, data); frames != nil {
		go a.write(frames)
	}
}

func (a *agentConn) framesFor(subject, status string, data []byte) (frames []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.subscriptions {
		if server.SubjectMatchesFilter(subject, s.subject) {
			frames = append(frames, natswire.Message(subject, s.id, status, data)...)
		}
	}
	return frames
}

// write hangs up on an agent that does not read.
func (a *agentConn) write(frames []byte) {
	a.writing.Lock()
	defer a.writing.Unlock()
	_ = a.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	if _, err := a.conn.Write(frames); err != nil {
		_ = a.conn.Close()
	}
}
