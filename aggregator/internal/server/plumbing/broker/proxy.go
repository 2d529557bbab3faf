package broker

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/natswire"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/priority"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/ratelimit"
	"github.com/snug-dev/snug/pkg/report"
)

// What one node may write to each log. A full node sends about 20 KiB a minute.
const (
	bytesPerSecond = 64 << 10
	burstBytes     = 8 << 20
	// The least that a message costs. It keeps a node below the rate at which
	// ingest would set aside messages that are already acknowledged.
	leastCost = 5 << 10

	// All nodes' usage together is let through at this pace, twelve times the largest cluster's own. Unpaced, a
	// backlog keeps thousands of connections' goroutines ready to run, and a kill waits behind them at every step.
	usagePerSecond = 5 << 20
	usageBurst     = server.MAX_PAYLOAD_SIZE

	// A report from a node that has been silent this long is no backlog. It waits for the next full second, since
	// reports that come one by one find the processor's caches cold.
	routineSilence = 10 * time.Second

	maxHeader    = 512
	maxReply     = 512
	routePending = 32 << 20
)

// Refusals as JetStream words them.
const (
	tooFast    = `{"error":{"code":429,"description":"this node sends too much; try again later"}}`
	notStoring = `{"error":{"code":503,"description":"the aggregator cannot store anything just now; see its log"}}`
)

// proxy carries agents' messages to the log, and acknowledgements back.
//
// The server would answer at any reply subject and obey any header, with its own rights. So the proxy lets
// through the payload and the message's ID, and answers only in the sender's inbox.
type proxy struct {
	peers  *peers
	routes []*route
	warn   func(string, ...any)

	mu      sync.Mutex
	refused map[string]uint64
}

// route is the way of one kind of message. Each has a connection of its own, so
// that a kill never waits behind a backlog of usage.
type route struct {
	*proxy
	subjectOf func(node string) string
	// await returns when a message may pass.
	await func(data []byte)
	// hold says how long one waits before that, while others go ahead.
	hold    func(from *agentConn, now time.Time) time.Duration
	budgets *ratelimit.PerSender

	store *nats.Conn
	// returns prefixes replies on the store's side.
	returns string
	queue   chan *nats.Msg
	room    *semaphore.Weighted
}

func (b *Broker) startProxy(ctx context.Context, peers *peers, log *slog.Logger) (*proxy, error) {
	p := &proxy{peers: peers, warn: rarely(log, time.Minute), refused: map[string]uint64{}, routes: []*route{
		{subjectOf: report.UsageSubject, await: paced(b.gate), hold: holdRoutine, returns: "proxy.usage."},
		{subjectOf: report.UrgentSubject, await: ahead(b.gate), hold: holdNone, returns: "proxy.urgent."},
	}}
	for _, r := range p.routes {
		r.proxy, r.budgets = p, ratelimit.New(bytesPerSecond, burstBytes)
		r.queue, r.room = make(chan *nats.Msg, mostConnections), semaphore.NewWeighted(routePending)
		var err error
		if r.store, err = b.connect(log); err != nil {
			return nil, err
		}
		if _, err := r.store.Subscribe(r.returns+">", r.answer); err != nil {
			return nil, err
		}
		b.background(ctx, r.run)
	}
	return p, nil
}

func paced(gate *priority.Gate) func([]byte) {
	pace := rate.NewLimiter(usagePerSecond, usageBurst)
	return func(data []byte) {
		time.Sleep(pace.ReserveN(time.Now(), min(len(data), usageBurst)).Delay())
		gate.Wait()
	}
}

func holdRoutine(from *agentConn, now time.Time) time.Duration {
	last := from.lastReport
	if from.lastReport = now; last.IsZero() || now.Sub(last) < routineSilence {
		return 0
	}
	return time.Second - time.Duration(now.Nanosecond())
}

func holdNone(*agentConn, time.Time) time.Duration { return 0 }

// ahead never waits. Most urgent messages are containers' starts, for which nothing need stand aside.
func ahead(gate *priority.Gate) func([]byte) {
	return func(data []byte) {
		if u := new(report.Urgent); report.Decode(data, u) == nil && u.GetKill() != nil {
			gate.Urgent()
		}
	}
}

// publish says whether the subject is one of the agent's own.
func (p *proxy) publish(from *agentConn, op *natswire.Op) bool {
	for _, r := range p.routes {
		if op.Subject == r.subjectOf(from.node) {
			r.take(from, op)
			return true
		}
	}
	return false
}

func (r *route) take(from *agentConn, op *natswire.Op) {
	if !from.inInbox(op.Reply) || !server.IsValidPublishSubject(op.Reply) || len(op.Reply) > maxReply || len(op.Header) > maxHeader {
		r.refuse(from.node, "its reply subject or its headers are not an agent's")
		return
	}
	if !r.budgets.Allow(from.node, max(len(op.Data), leastCost), time.Now()) {
		r.refuse(from.node, "the node sends too much")
		from.write(from.framesFor(op.Reply, "", []byte(tooFast)))
		return
	}
	out := &nats.Msg{Subject: op.Subject, Reply: r.returns + op.Reply, Data: op.Data}
	header, _ := nats.DecodeHeadersMsg(op.Header) // one that is malformed has no ID
	if id := header.Get(nats.MsgIdHdr); id != "" {
		// Scoped, or one node could have another's next message dropped as a duplicate.
		out.Header = nats.Header{nats.MsgIdHdr: {from.node + "/" + id}}
	}
	// What is dropped here is not acknowledged, so its agent sends it again.
	if !r.room.TryAcquire(int64(len(out.Data))) {
		return
	}
	if wait := r.hold(from, time.Now()); wait > 0 {
		time.AfterFunc(wait, func() { r.enqueue(out) })
	} else {
		r.enqueue(out)
	}
}

func (r *route) enqueue(out *nats.Msg) {
	select {
	case r.queue <- out:
	default:
		r.room.Release(int64(len(out.Data)))
	}
}

func (r *route) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case out := <-r.queue:
			r.await(out.Data)
			if err := r.store.PublishMsg(out); err != nil {
				r.warn("cannot pass a message on", "subject", out.Subject, "error", err)
				r.answer(&nats.Msg{Subject: out.Reply, Data: []byte(notStoring)})
			}
			r.room.Release(int64(len(out.Data)))
		}
	}
}

func (r *route) answer(in *nats.Msg) {
	inbox := strings.TrimPrefix(in.Subject, r.returns)
	r.peers.deliver(nodeOfInbox(inbox), inbox, in.Header.Get("Status"), in.Data)
}

func nodeOfInbox(subject string) string {
	token, _, _ := strings.Cut(strings.TrimPrefix(subject, report.InboxPrefixOf("")), ".")
	return report.NodeOf(token)
}

func (p *proxy) refuse(node, why string) {
	p.warn("refused a message", "node", node, "why", why)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused[node]++
}

func (p *proxy) refusals() map[string]uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.refused)
}
