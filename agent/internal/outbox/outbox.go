// Package outbox delivers reports and urgent messages to NATS, and holds them in bounded memory while it is away.
package outbox

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/pkg/report"
)

const (
	// Kills have their own bound, so that other messages cannot push one out.
	maxKills, maxOtherUrgent = 4096, 512

	firstRetry, longestRetry = 50 * time.Millisecond, 2 * time.Second
)

// Message is one publication.
type Message struct {
	Subject string
	// ID lets NATS drop a repeat. Urgent messages have none.
	ID   string
	Data []byte
}

// Publisher stores a message durably, or fails.
type Publisher interface {
	Publish(ctx context.Context, message Message) error
}

// Stats is the outbox's state, for metrics.
type Stats struct {
	Reports, ReportBytes, Urgent  int
	DroppedWindows, DroppedUrgent uint64
}

// Outbox has two senders, so that an urgent message never waits behind a report.
type Outbox struct {
	node          string
	describe      func() *report.Node
	run           uint64
	publisher     Publisher
	usage, urgent sender

	mu            sync.Mutex // guards the rest, and each sender's inFlight
	backlog       backlog
	sequence      uint64
	kills, others [][]byte
	droppedUrgent uint64
	finishing     bool
}

// sender sends one message at a time, again and again until it is acknowledged.
type sender struct {
	wake     chan struct{}
	next     func() (*Message, error)
	inFlight int
}

// New returns an outbox for a node. describe makes the Node message for each report.
func New(node string, describe func() *report.Node, publisher Publisher) *Outbox {
	o := &Outbox{node: node, describe: describe, run: rand.Uint64(), publisher: publisher}
	o.usage = sender{wake: make(chan struct{}, 1), next: o.nextReport}
	o.urgent = sender{wake: make(chan struct{}, 1), next: o.nextUrgent}
	return o
}

// Report queues a window's usage.
func (o *Outbox) Report(r *report.Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.backlog.push(r); err != nil {
		o.backlog.droppedWindows++
		slog.Error("Dropped a window", "error", err)
	}
	o.usage.signal()
}

// Urgent queues an urgent message.
func (o *Outbox) Urgent(urgent *report.Urgent) {
	data, err := report.Encode(urgent)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil {
		o.droppedUrgent++
		slog.Error("Dropped an urgent message", "error", err)
		return
	}
	queue, bound := &o.others, maxOtherUrgent
	if urgent.GetKill() != nil {
		queue, bound = &o.kills, maxKills
	}
	if len(*queue) == bound {
		*queue = slices.Delete(*queue, 0, 1)
		o.droppedUrgent++
	}
	*queue = append(*queue, data)
	o.urgent.signal()
}

// Finish makes Run return once everything is delivered.
func (o *Outbox) Finish() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finishing = true
	o.usage.signal()
	o.urgent.signal()
}

// Stats returns what waits and what was lost.
func (o *Outbox) Stats() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	return Stats{
		Reports:        len(o.backlog.entries) + o.usage.inFlight,
		ReportBytes:    o.backlog.bytes,
		Urgent:         len(o.kills) + len(o.others) + o.urgent.inFlight,
		DroppedWindows: o.backlog.droppedWindows,
		DroppedUrgent:  o.droppedUrgent,
	}
}

// Run delivers until ctx ends, or until nothing is left after Finish.
func (o *Outbox) Run(ctx context.Context) {
	var senders sync.WaitGroup
	senders.Go(func() { o.drain(ctx, &o.usage) })
	senders.Go(func() { o.drain(ctx, &o.urgent) })
	senders.Wait()
}

func (o *Outbox) drain(ctx context.Context, s *sender) {
	for {
		o.mu.Lock()
		message, err := s.next()
		finishing := o.finishing
		if s.inFlight = 0; message != nil {
			s.inFlight = 1
		}
		o.mu.Unlock()

		switch {
		case err != nil:
			slog.Error("Dropped a report", "error", err)
		case message != nil:
			if !o.deliver(ctx, *message) {
				return
			}
		case finishing:
			return
		default:
			select {
			case <-s.wake:
			case <-ctx.Done():
				return
			}
		}
	}
}

// deliver returns false if ctx ended first.
func (o *Outbox) deliver(ctx context.Context, message Message) bool {
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		if o.publisher.Publish(ctx, message) == nil {
			return true
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
}

// nextReport gives the oldest report its name. From here on it never changes.
func (o *Outbox) nextReport() (*Message, error) {
	if len(o.backlog.entries) == 0 {
		return nil, nil
	}
	var r report.Report
	if err := proto.Unmarshal(o.backlog.pop().data, &r); err != nil {
		return nil, err
	}
	r.Run, r.Sequence = o.run, o.sequence+1
	r.Node = o.describe()
	r.Node.Backlog, r.Node.DroppedWindows = uint32(len(o.backlog.entries)), o.backlog.droppedWindows
	data, err := report.Encode(&r)
	if err != nil {
		return nil, err
	}
	o.sequence++
	return &Message{Subject: report.UsageSubject(o.node), ID: fmt.Sprintf("%x-%d", r.Run, r.Sequence), Data: data}, nil
}

func (o *Outbox) nextUrgent() (*Message, error) {
	for _, queue := range []*[][]byte{&o.kills, &o.others} {
		if len(*queue) > 0 {
			data := (*queue)[0]
			*queue = slices.Delete(*queue, 0, 1)
			return &Message{Subject: report.UrgentSubject(o.node), Data: data}, nil
		}
	}
	return nil, nil
}

func (s *sender) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
