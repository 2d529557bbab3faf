package app

import (
	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/exporter"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// savingsSource goes through the pipeline, since the savings record is restored before there is a catalog.
type savingsSource struct{ pl *pipeline }

func (s savingsSource) Advice(ref workload.Ref) (advice []annotation.Container, kept bool) {
	kept = s.pl.histories.ViewFacts(ref, func(r *histories.Record) { advice = r.Published.Advice.Containers })
	return advice, kept
}

func (s savingsSource) Labels(ref workload.Ref) (group.Labels, bool) { return s.pl.catalog.Labels(ref) }

func (s savingsSource) Allocatable() (unit.Resources, int) { return s.pl.catalog.Allocatable() }

// exportWorkloads waits for the log to be read, so that no counter goes back after a restart.
func (pl *pipeline) exportWorkloads() {
	if pl.exporter.Enabled {
		pl.metrics.MustRegister(exporter.New(pl.exporter, pl.histories, pl.catalog, pl.savings.Kills, pl.ingest.Nodes, wallClock))
	}
}
