package app

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/checkpoint"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/advisor"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/harms"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/idlenodes"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/imports"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/ingest"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/owners"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/pools"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/publish"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/readapi"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/resize"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/savingsrecord"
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
	histories *histories.Histories
	pools     *pools.Pools
	harms     *harms.Harms
	savings   *savingsrecord.Record
	advisor   *advisor.Advisor
	publisher *publish.Publisher
	resizer   *resize.Resizer

	catalog     *catalog.Catalog
	policies    catalog.LastGood
	resizing    resize.States
	checkpoints *checkpoint.Checkpointer
}

// newPipeline makes the stages that need only NATS. connect makes the rest.
func (p *process) newPipeline() *pipeline {
	pl := &pipeline{process: p, problems: problem.NewTally(p.log, p.metrics)}
	st := store.New(p.broker.JetStream(), p.Options.broker.Replicas, p.Options.broker.MaxDisk)
	st.BeforeTrim = p.broker.BeforeTrim
	pl.noteDamage()
	pl.ingest = ingest.New(st, pl.problems, p.log, p.metrics)
	pl.owners = owners.New(p.clients.Metadata, p.clients.Mapper, pl.problems)
	pl.histories = histories.New(st, p.maxSeries, pl.problems, p.metrics)
	pl.pools, pl.harms = pools.New(p.maxSeries, pl.problems), harms.New(p.maxSeries)
	pl.savings = savingsrecord.New(st, savingsSource{pl}, wallClock, pl.problems)
	parts := map[store.Prefix]checkpoint.Part{
		store.History: pl.histories, store.Links: pl.owners, store.Policies: checkpoint.Policies{LastGood: &pl.policies},
		pools.Prefix: pl.pools, harms.Prefix: pl.harms, resize.Prefix: &pl.resizing, store.Savings: pl.savings,
	}
	pl.checkpoints = checkpoint.New(st, pl.ingest, parts, p.broker.Gate(), pl.problems, p.metrics)
	return pl
}

// lead is the work of the active aggregator.
func (p *process) lead(ctx context.Context) error {
	if err := p.serveDashboardAPI(ctx); err != nil {
		return err
	}
	pl := p.newPipeline()
	if err := pl.run(ctx); err != nil {
		return err
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTimeout)
	defer cancel()
	if err := pl.checkpoints.Take(last); err != nil {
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
	pl.catalog = catalog.New(catalog.Config{
		Namespace: pl.namespace, ConfigMap: pl.configMap, Flags: pl.flags, Analytics: pl.objects, LastGood: &pl.policies,
		Invalid: func(err error) { pl.problems.Note(problem.InvalidPolicy, err) },
	}, pl.clients, pl.events, pl.log)
	pl.advisor = advisor.New(advisor.Sources{Catalog: pl.catalog, Histories: pl.histories, Pools: pl.pools, Harms: pl.harms},
		pl.onAdvice, pl.resize || pl.webhook, wallClock, pl.broker.Gate(), pl.problems, pl.metrics)
	pl.publisher = publish.New(publish.Config{CraneAnnotation: pl.craneAnnotation, CraneObjects: pl.objects},
		pl.clients, pl.catalog, pl.events, pl.broker.Gate(), pl.problems, pl.metrics)
	pl.resizer = resize.New(resize.Config{
		Install: target.Install{InPlace: pl.resize, Webhook: pl.webhook}, Namespace: pl.namespace,
		WorkloadOf: pl.owners.Workload, Groups: pl.groups, States: &pl.resizing, Next: pl.publisher.Publish,
		Save: func(ctx context.Context) error { return pl.checkpoints.SaveNow(ctx, &pl.resizing) },
	}, pl.clients, pl.catalog, pl.events, wallClock, pl.problems, pl.metrics)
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
	pl.http.phase.Store(&phase{ready: func() error { return cmp.Or(errors.Join(loading.err(), connecting.err()), errListing) }})
	var lost bool
	start.Go(func() error {
		return loading.retry(starting, func(ctx context.Context) error {
			damaged, err := pl.checkpoints.Restore(ctx)
			lost = lost || damaged
			return err
		})
	})
	start.Go(func() error {
		if err := pl.connect(starting, connecting); err != nil {
			return err
		}
		running.Go(func() { pl.owners.Run(ctx) })
		running.Go(func() { pl.catalog.Run(ctx, pl.advisor.Changed) })
		running.Go(func() { pl.resizer.Watches.Run(ctx) })
		return nil
	})
	if err := start.Wait(); err != nil {
		return err
	}
	pl.http.phase.Store(&phase{ready: func() error { return cmp.Or(pl.reachable(), errListing) }})
	if err := errors.Join(pl.owners.AwaitSync(ctx), pl.catalog.AwaitSync(ctx), pl.resizer.Watches.AwaitSync(ctx)); err != nil {
		return err
	}

	if lost {
		if err := pl.newStep("reading back the published advice").retry(ctx, pl.markLost); err != nil {
			return err
		}
	}
	after := func(done <-chan struct{}, then func()) {
		running.Go(func() {
			select {
			case <-done:
				then()
			case <-ctx.Done():
			}
		})
	}
	pl.broker.Started() // a kill does not wait for the log to be read, so neither does its agent
	after(pl.ingest.CaughtUp(), func() { setGCPercent(runningGCPercent) })
	after(pl.advisor.Swept(), pl.policies.Prune)
	after(pl.advisor.Swept(), debug.FreeOSMemory) // left alone, the runtime keeps a tenth of the heap of what the start has freed
	running.Go(func() { pl.advisor.Run(ctx, pl.ingest.CaughtUp()) })
	running.Go(func() { pl.publisher.Run(ctx, pl.advisor.Swept()) })
	running.Go(func() { pl.resizer.Run(ctx, pl.advisor.Swept()) })
	running.Go(func() { pl.savings.Run(ctx, pl.ingest.CaughtUp(), pl.checkpointInterval) })
	after(pl.ingest.CaughtUp(), pl.exportWorkloads)
	after(pl.ingest.CaughtUp(), func() { pl.exportSavings(ctx) })
	if pl.objects {
		selection := func() idlenodes.Selection {
			return idlenodes.Selection{Rules: pl.catalog.IdleNodeRules(), Period: pl.catalog.ClusterPolicy().Period, Reports: pl.ingest.Nodes}
		}
		running.Go(func() {
			idlenodes.Run(ctx, pl.clients, pl.namespace, selection, pl.ingest.Backlog, inLittleMemory, pl.problems, pl.metrics)
		})
	}
	reads := readapi.Handler(pl.histories, pl.catalog, wallClock, pl.advisor.Input, pl.status, pl.resizer.Explain)
	routes := imports.Handler(imports.Config{
		Histories: pl.histories, Namespace: pl.namespace, ConfigMaps: pl.clients.Typed.CoreV1().ConfigMaps(pl.namespace),
		CaughtUp: pl.ingest.CaughtUp(), Next: pl.onImport, Log: pl.log,
	}, readapi.WithSavings(reads, pl.savings, pl.catalog.Prices))
	pl.http.phase.Store(&phase{ready: pl.ready, alive: pl.alive, api: routes})
	workloads, series, _ := pl.histories.Size()
	pl.log.Info("active", "workloads", workloads, "series", series)
	// Each of these fails only if the state is no longer this aggregator's.
	reading, active := errgroup.WithContext(ctx)
	reading.Go(func() error { return pl.ingest.Run(active, pl.onReport, pl.onUrgent) })
	reading.Go(func() error {
		return pl.checkpoints.RunEagerly(active, pl.owners, pl.harms, &pl.resizing, checkpoint.Policies{LastGood: &pl.policies})
	})
	reading.Go(func() error { return pl.checkpoints.Run(active, pl.checkpointInterval) })
	return reading.Wait()
}
