package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/aggregator/internal/server/update"
	"github.com/snug-dev/snug/pkg/report"
)

// Urgent checks one message of the urgent log, and hands it to next.
func (in *Ingest) Urgent(ctx context.Context, m store.Message, next func(context.Context, update.Urgent) error) error {
	node, stored := report.NodeOf(m.Subject), m.Position.Time()
	setAside := func(kind problem.Kind, err error) error {
		in.problems.Note(kindOf(err, kind), fmt.Errorf("urgent message from node %s: %w", node, err))
		return nil
	}
	if !in.urgentRate.allows(node, m.Position) {
		return setAside(problem.RateLimit, errTooMany)
	}
	u := &report.Urgent{}
	if err := report.Decode(m.Data, u); err != nil {
		return setAside(problem.Malformed, err)
	}
	if err := checkUrgent(u, stored); err != nil {
		return setAside(problem.Impossible, err)
	}
	return next(ctx, update.Urgent{Urgent: u, Node: node, Fresh: isFresh(stored, time.Unix(0, u.GetUnixNanos()))})
}
