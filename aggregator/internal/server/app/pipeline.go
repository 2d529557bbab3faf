package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/advisor"
	"github.com/snug-dev/snug/aggregator/internal/server/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/idlenodes"
	"github.com/snug-dev/snug/aggregator/internal/server/ingest"
	"github.com/snug-dev/snug/aggregator/internal/server/owners"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/publish"
	"github.com/snug-dev/snug/aggregator/internal/server/readapi"
	"github.com/snug-dev/snug/aggregator/internal/server/resize"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
)

// lastCheckpointTimeout fits in a pod's default grace period. Whatever is not stored by then is still in the log.
const lastCheckpointTimeout = 20 * time.Second

var errListing = errors.New("listing the cluster's objects")

// pipeline is the active aggregator's stages, in the order of the data.
type pipeline struct {
	*process
	// objects says that Analytics and Recommendations are both wanted and served.
	objects   bool
	problems  *problem.Tally
	ingest    *ingest.Ingest
	owners    *owners.Resolver
	ledger    *histories.Histories
	catalog   *catalog.Catalog
	advisor   *advisor.Advisor
	publisher *publish.Publisher
	resizer   *resize.Resizer // nil without --resize
}

// lead is the work of the active aggregator.
func (p *process) lead(ctx context.Context) error {
	pl := &pipeline{process: p, problems: problem.NewTally(p.log, p.metrics)}
	st := store.New(p.broker.JetStream(), p.Options.broker.Replicas, p.Options.broker.MaxDisk, pl.problems)
	pl.owners = owners.New(p.clients.Metadata, p.clients.Mapper, st)
	pl.ledger = histories.New(st, p.maxSeries)
	pl.ingest = ingest.New(st, pl.owners, pl.ledger, pl.problems, p.log, p.metrics)
	if err := pl.run(ctx); err != nil {
		return err
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTimeout)
	defer cancel()
	if err := pl.ingest.Checkpoint(last); err != nil {
		p.log.Warn("the last checkpoint failed; the next start reads the log instead", "error", err)
	}
	return nil
}

// connect makes the stages that need the API server.
func (pl *pipeline) connect(ctx context.Context, s *step) error {
	if err := s.retry(ctx, func(ctx context.Context) error {
		served, err := pl.clients.ServesAnalysis(ctx)
		pl.objects = pl.craneObjects && served
		return err
	}); err != nil {
		return err
	}
	if pl.objects != pl.craneObjects {
		pl.log.Info("the CRDs of analysis.crane.io are not installed, so every workload is selected and no Recommendation is written")
	}
	pl.catalog = catalog.New(catalog.Config{Namespace: pl.namespace, ConfigMap: pl.configMap, Flags: pl.flags, Analytics: pl.objects},
		pl.clients, pl.problems, pl.log)
	pl.advisor = advisor.New(pl.catalog, pl.ledger, pl.metrics)
	pl.publisher = publish.New(publish.Config{CraneAnnotation: pl.craneAnnotation, CraneObjects: pl.objects},
		pl.clients, pl.catalog, pl.ledger, pl.advisor, pl.problems, pl.metrics)
	if pl.resize {
		pl.resizer = resize.New(pl.clients, pl.catalog, pl.owners, pl.advisor, pl.problems, pl.metrics)
	}
	return nil
}

func (pl *pipeline) run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	setGCPercent(startingGCPercent)
	// Neither waits for the other: it shortens the start, and agents can deliver while the API server is away.
	start, starting := errgroup.WithContext(ctx)
	loading, connecting := pl.newStep("loading the state from NATS"), pl.newStep("waiting for the API server")
	pl.httpServers.phase.Store(&phase{ready: func() error { return cmp.Or(errors.Join(loading.err(), connecting.err()), errListing) }})
	start.Go(func() error { return loading.retry(starting, pl.ingest.Restore) })
	start.Go(func() error {
		if err := pl.connect(starting, connecting); err != nil {
			return err
		}
		running.Go(func() { pl.owners.Run(ctx) })
		running.Go(func() { pl.catalog.Run(ctx, pl.publisher.Changed) })
		return nil
	})
	if err := start.Wait(); err != nil {
		return err
	}
	pl.httpServers.phase.Store(&phase{ready: func() error { return cmp.Or(pl.reachable(), errListing) }})
	if err := errors.Join(pl.owners.AwaitSync(ctx), pl.catalog.AwaitSync(ctx)); err != nil {
		return err
	}

	running.Go(func() {
		select {
		case <-pl.ingest.CaughtUp():
			setGCPercent(runningGCPercent)
			pl.broker.Started()
		case <-ctx.Done():
		}
	})
	running.Go(func() { pl.advisor.Run(ctx, pl.ingest.CaughtUp()) })
	running.Go(func() { pl.publisher.Run(ctx, pl.ingest.CaughtUp()) })
	if pl.resizer != nil {
		running.Go(func() { pl.resizer.Run(ctx) })
	}
	if pl.objects {
		period := func() time.Duration { return pl.catalog.ClusterPolicy().Period }
		running.Go(func() { idlenodes.Run(ctx, pl.clients, pl.namespace, period, pl.problems) })
	}
	pl.httpServers.phase.Store(&phase{ready: pl.ready, alive: pl.alive, api: readapi.Handler(pl.ledger, pl.catalog, pl.status)})
	workloads, series, _ := pl.ledger.Size()
	pl.log.Info("active", "workloads", workloads, "series", series)
	return pl.ingest.Run(ctx, pl.checkpointInterval, pl)
}

// Sampled passes usage on from ingest.
func (pl *pipeline) Sampled(s ingest.Sampled) {
	pl.advisor.Sampled(s)
	if pl.resizer != nil {
		pl.resizer.Sampled(s)
	}
}

// Heard passes urgent news on from ingest.
func (pl *pipeline) Heard(news ingest.News) {
	pl.publisher.Heard(news)
	if pl.resizer != nil {
		pl.resizer.Heard(news)
	}
}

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
	pl.ledger.Size()
	return nil
}

func (pl *pipeline) status() api.Status {
	s := api.Status{
		Version: pl.version, Now: time.Now(), Started: pl.started,
		Unpublished: pl.publisher.Waiting(), Nodes: pl.ingest.Nodes(), Problems: pl.problems.All(),
	}
	s.Workloads, s.Series, s.MaxSeries = pl.ledger.Size()
	s.Backlog, s.LastCheckpoint = pl.ingest.Progress()
	if err := pl.ready(); err != nil {
		s.NotReady = err.Error()
	}
	refused := pl.broker.Refused()
	for i := range s.Nodes {
		s.Nodes[i].Refused = refused[s.Nodes[i].Name]
	}
	return s
}
