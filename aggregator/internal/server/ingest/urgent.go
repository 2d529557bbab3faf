package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// urgent counts a kill, and passes on other news. It returns an error only if the same message should be tried again.
func (in *Ingest) urgent(ctx context.Context, m store.Message, next Listener) error {
	node, stored := report.NodeOf(m.Subject), time.Unix(0, m.Position.UnixNanos)
	setAside := func(kind problem.Kind, err error) {
		in.problems.Note(kindOf(err, kind), fmt.Errorf("urgent message from node %s: %w", node, err))
	}
	if !in.nodes.hear(node, stored).urgent.allows(m.Position) {
		setAside(problem.RateLimit, errTooMany)
		return nil
	}
	u := &report.Urgent{}
	if err := report.Decode(m.Data, u); err != nil {
		setAside(problem.Malformed, err)
		return nil
	}
	if err := checkUrgent(u, stored); err != nil {
		setAside(problem.Impossible, err)
		return nil
	}
	ref, err := in.workloadOf(ctx, u.GetPod())
	if err != nil {
		return err
	}
	if kill := u.GetKill(); kill != nil && ref != (workload.Ref{}) {
		isNew, err := in.ledger.CountKill(ref, u.GetContainer(), kill)
		switch {
		case err != nil: // there is no room for its series, but its owner should still hear of it
			setAside(problem.SeriesLimit, err)
		case isNew:
			in.kills.Inc()
		default:
			return nil
		}
	}
	if warning := u.GetWarning(); warning != nil && ref != (workload.Ref{}) {
		err := in.ledger.CountPeak(ref, u.GetContainer(), time.Unix(0, u.GetUnixNanos()), unit.Bytes(warning.GetUnreclaimableBytes()))
		if err != nil {
			setAside(problem.SeriesLimit, err)
		}
	}
	next.Heard(News{Urgent: u, Node: node, Workload: ref, Fresh: isFresh(stored, time.Unix(0, u.GetUnixNanos()))})
	return nil
}
