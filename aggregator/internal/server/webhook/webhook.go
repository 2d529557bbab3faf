// Package webhook sizes new pods at admission, from the advice that is published. It stores nothing, and needs no aggregator.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/capacity"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/aggregator/internal/kube/pause"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/pkg/podgroup"
)

// Config is what the webhook needs to know of its installation.
type Config struct {
	Catalog catalog.Config
	// Recommendations says that those are served and in use.
	Recommendations bool
	Install         target.Install
	Groups          podgroup.Rules
}

// Webhook follows what bears on new pods, and answers the API server.
type Webhook struct {
	config   Config
	clients  *kube.Clients
	events   *event.Recorder
	log      *slog.Logger
	catalog  *catalog.Catalog
	capacity *capacity.Capacity
	pause    pause.Switch
	owners   *owners
	// recommendations have the advice for custom controllers and groups. It is nil unless they are in use.
	recommendations *informer.Index[workload.Ref, annotation.Recommendation]
	watches         informer.Set
	synced          atomic.Bool
	replacements    replacements
	admissions      *prometheus.CounterVec
}

// New returns a Webhook, which changes no pod until it runs.
func New(config Config, clients *kube.Clients, events *event.Recorder, log *slog.Logger, metrics prometheus.Registerer) *Webhook {
	config.Catalog.KeepsAdvice, config.Catalog.LastGood, config.Catalog.Invalid = true, &catalog.LastGood{}, func(error) {} // the aggregator tells
	w := &Webhook{
		config: config, clients: clients, events: events, log: log, catalog: catalog.New(config.Catalog, clients, nil, log), owners: newOwners(clients),
		capacity: capacity.Watch(clients.Typed), pause: pause.Watch(clients.Typed, config.Catalog.Namespace, func() {}),
		replacements: replacements{counts: cache.NewLRUExpireCache(mostCounted)},
		admissions: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "snug_webhook_admissions_total", Help: "New pods, by whether they were sized, needed no change, or were left for a cause.",
		}, []string{"outcome"}),
	}
	w.watches = append(w.owners.watches(), w.capacity, w.pause)
	if config.Recommendations {
		custom := informer.Selected(clients.Recommendations(""), v1alpha1.LabelTargetKind+" notin (Deployment,StatefulSet,DaemonSet,CronJob,Node)", "")
		w.recommendations = informer.NewIndex("recommendations", custom, func(r *v1alpha1.Recommendation) (workload.Ref, annotation.Recommendation) {
			to := r.Spec.TargetRef // an object speaks only for its own namespace
			return workload.RefTo(to.APIVersion, to.Kind, r.Namespace, to.Name), ptr.Deref(catalog.Numbers(r.Annotations), annotation.Recommendation{})
		})
		w.watches = append(w.watches, w.recommendations)
	}
	return w
}

// Run follows the API server until ctx ends.
func (w *Webhook) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { w.catalog.Run(ctx, func(workload.Ref) {}) })
	running.Go(func() { w.watches.Run(ctx) })
	w.synced.Store(cmp.Or(w.catalog.AwaitSync(ctx), w.watches.AwaitSync(ctx)) == nil)
}

// Ready fails until the first lists are in.
func (w *Webhook) Ready() error {
	if w.synced.Load() {
		return nil
	}
	return cmp.Or(w.catalog.Err(), w.watches.Err(), errors.New("listing the cluster's objects"))
}

// adviceFor is the workload's own annotation, or else its Recommendation's.
func (w *Webhook) adviceFor(e catalog.Entry) (advice annotation.Recommendation) {
	if advice = ptr.Deref(e.Published, advice); w.recommendations == nil {
		return advice
	}
	for _, other := range w.recommendations.List(e.Workload.Ref) {
		if len(advice.Containers) == 0 || other.AsOf.After(advice.AsOf) {
			advice = other
		}
	}
	return advice
}
