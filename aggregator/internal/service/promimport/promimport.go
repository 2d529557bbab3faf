// Package promimport reads workloads' past usage and OOM kills from Prometheus, or from a server with its query API.
//
// It goes a namespace at a time. It first finds the pods and their workloads, and then reads a few workloads at a time,
// day by day. A workload is handed on only once all of its days are read, so no failure leaves half of its history.
package promimport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// Longest is as far back as an import goes: no policy keeps history for longer.
const Longest = 60 * day

// settlingTime is how long samples may take to reach a remote store. An hour is read only once it is whole.
const settlingTime = 5 * time.Minute

// Options say what to import.
type Options struct {
	Prometheus *Client
	Cluster    *kube.Clients
	// Namespace is the one to import, or "" for all.
	Namespace string
	// Match has the labels that each series must have, as LABEL=VALUE.
	Match []string
	// OtherCluster allows series that are not of this cluster.
	OtherCluster bool
	Now          time.Time
	Since        time.Duration
	// Aggregator takes the history. It is nil for a dry run.
	Aggregator *apiclient.Client
	// Progress is told the share that is done, one call at a time.
	Progress func(share float64)
}

type run struct {
	Options
	matchers []string
	// span reaches into the present hour for its kills, but usage is taken only up to until.
	span        span
	days        []span
	until       time.Time
	customKinds func() []kind
	tally       *tally
	importer    *apiclient.Importer // nil for a dry run
}

// Run imports. After an error, the Summary still says what was handed on.
func Run(ctx context.Context, options Options) (Summary, error) {
	now := options.Now.UTC()
	r := &run{
		Options: options, tally: newTally(options.Progress),
		span:        span{now.Add(-options.Since).Truncate(time.Hour), now.Truncate(time.Hour).Add(time.Hour)},
		until:       now.Add(-settlingTime).Truncate(time.Hour),
		customKinds: sync.OnceValue(func() []kind { return discoverKinds(options.Cluster.Typed.Discovery()) }),
	}
	r.days = r.span.days()
	var err error
	if r.matchers, err = matchersOf(options.Match); err != nil {
		return Summary{}, err
	}
	if r.Aggregator != nil {
		if r.importer, err = r.Aggregator.Importer(ctx, r.Cluster.Typed.CoreV1()); err != nil {
			return Summary{}, err
		}
		defer r.importer.Close(ctx)
	}
	namespaces, err := r.survey(ctx)
	if err != nil {
		return Summary{}, fmt.Errorf("read from %s: %w", r.Prometheus.Name, err)
	}

	// The scan of the next namespace takes one of the places, so it never runs far ahead.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cap(r.Prometheus.slots) + 1)
	group.Go(func() error {
		for _, namespace := range namespaces {
			if err := r.importNamespace(ctx, group, namespace, 1/float64(len(namespaces))); err != nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	return r.tally.summary(), err
}

// Undo removes what was imported in a namespace, or in all if that is "", and says of how many workloads.
func Undo(ctx context.Context, cluster *kube.Clients, aggregator *apiclient.Client, namespace string, dryRun bool) (int, error) {
	status, err := aggregator.ImportStatus(ctx, namespace)
	if err != nil || dryRun {
		return status.Workloads, err
	}
	importer, err := aggregator.Importer(ctx, cluster.Typed.CoreV1())
	if err != nil {
		return 0, err
	}
	defer importer.Close(ctx)
	return status.Workloads, importer.Remove(ctx, namespace)
}

// importNamespace starts the work on each batch of workloads. The namespace is a share of all the work.
func (r *run) importNamespace(ctx context.Context, group *errgroup.Group, namespace string, share float64) error {
	failed := func(err error) error {
		return fmt.Errorf("read the namespace %s from %s: %w", namespace, r.Prometheus.Name, err)
	}
	s := newScope(r.Prometheus, r.matchers, namespace)
	targets, err := r.scan(ctx, s, namespace)
	if err != nil {
		return failed(err)
	}
	all := batches(targets, target.size)
	share /= float64(1 + len(all)*len(r.days))
	r.tally.advance(share)
	for _, batch := range all {
		group.Go(func() error {
			pasts, err := r.readPasts(ctx, s, batch, func() { r.tally.advance(share) })
			if err != nil {
				return failed(err)
			}
			for i, p := range pasts {
				if err := r.put(ctx, batch[i], p); err != nil {
					return fmt.Errorf("import %s: %w", batch[i].Ref, err)
				}
			}
			return nil
		})
	}
	return nil
}

func (r *run) put(ctx context.Context, t target, p past) error {
	in := &api.Import{Ref: t.Ref}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if c := p[name]; len(c.Hours)+len(c.Kills) > 0 {
			in.Containers = append(in.Containers, c.ImportedContainer)
		}
	}
	if len(in.Containers) == 0 {
		r.tally.skip("workload", "no hour that has ended has samples of both CPU and memory", t.String())
		return nil
	}
	if r.importer == nil {
		r.tally.count(t, p, api.ImportResult{})
		return nil
	}
	result, err := r.importer.Put(ctx, in)
	if why, refused := errors.AsType[apiclient.Refusal](err); refused {
		r.tally.skip("workload", string(why), t.String())
		return nil
	}
	if err == nil {
		r.tally.count(t, p, result)
	}
	return err
}
