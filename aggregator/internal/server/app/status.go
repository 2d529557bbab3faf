package app

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

func (pl *pipeline) reachable() error {
	if err := pl.broker.Ready(); err != nil {
		return err
	}
	if err := cmp.Or(pl.catalog.Err(), pl.owners.Err(), pl.publisher.Err()); err != nil {
		return fmt.Errorf("the API server cannot be watched: %w", err)
	}
	return nil
}

func (pl *pipeline) ready() error {
	select {
	case <-pl.ingest.CaughtUp():
		return pl.reachable()
	default:
		return cmp.Or(pl.reachable(), errors.New("reading the log since the last checkpoint"))
	}
}

// alive takes the lock that every stage needs, so the probe times out if one of them is stuck with it.
func (pl *pipeline) alive() error {
	pl.histories.Size()
	return nil
}

func (pl *pipeline) status() api.Status {
	s := api.Status{
		Version: pl.version, Now: time.Now(), Started: pl.started,
		Unpublished: pl.publisher.Waiting(), Nodes: pl.ingest.Nodes(), Problems: pl.problems.All(),
	}
	s.Workloads, s.Series, s.MaxSeries = pl.histories.Size()
	s.Backlog, s.LastCheckpoint = pl.ingest.Backlog(), pl.checkpoints.Last()
	if err := pl.ready(); err != nil {
		s.NotReady = err.Error()
	}
	refused := pl.broker.Refused()
	for i := range s.Nodes {
		s.Nodes[i].Refused = refused[s.Nodes[i].Name]
	}
	return s
}
