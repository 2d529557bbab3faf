package fleet

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/pkg/report"
)

// Feed sends every node's reports for the time between from and to, a step at
// a time. The step is a minute, or up to an hour for merged reports, which
// make long histories quickly; it must divide an hour.
func (f *Fleet) Feed(ctx context.Context, js jetstream.Publisher, from, to time.Time, step time.Duration) error {
	for start, end := range Spans(from, to, step) {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(16)
		for _, node := range f.Nodes {
			group.Go(func() error { return node.Send(ctx, js, node.Report(start, end)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// Spans cuts the whole seconds between from and to at each multiple of step.
func Spans(from, to time.Time, step time.Duration) iter.Seq2[time.Time, time.Time] {
	return func(yield func(start, end time.Time) bool) {
		for start, last := from.Truncate(time.Second), to.Truncate(time.Second); start.Before(last); {
			end := start.Truncate(step).Add(step)
			if end.After(last) {
				end = last
			}
			if !yield(start, end) {
				return
			}
			start = end
		}
	}
}

// Send publishes a Report or an Urgent until it is acknowledged or ctx ends.
func (n *Node) Send(ctx context.Context, js jetstream.Publisher, message proto.Message) error {
	data, err := report.Encode(message)
	if err != nil {
		return err
	}
	subject := report.UsageSubject(n.Name)
	if _, urgent := message.(*report.Urgent); urgent {
		subject = report.UrgentSubject(n.Name)
	}
	return Publish(ctx, js, subject, data)
}

// Publish is Send for a message that is already encoded. It sets no message
// ID, so a retry may store a duplicate, which the aggregator must see through.
func Publish(ctx context.Context, js jetstream.Publisher, subject string, data []byte) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 3*time.Second)
		_, err := js.Publish(attempt, subject, data)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("publish on %s: %w", subject, errors.Join(err, ctx.Err()))
		case <-time.After(100 * time.Millisecond):
		}
	}
}
