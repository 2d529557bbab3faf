// Package webhook sizes new pods at admission, from the advice that is published. It has no state, and needs no aggregator.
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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// Config is what the webhook needs to know of its installation.
type Config struct {
	Catalog catalog.Config
	// Recommendations says that those are served and in use.
	Recommendations bool
	// Boost says that a pod can be given more CPU for its start, since the aggregator takes that back.
	Boost bool
}

// Webhook follows what bears on new pods, and answers the API server.
type Webhook struct {
	config  Config
	log     *slog.Logger
	catalog *catalog.Catalog
	owners  *owners
	// recommendations have the advice for custom controllers, by the index.
	recommendations index[workload.Ref, annotation.Recommendation]
	quotas          index[string, corev1.ResourceQuota]
	nodes           index[struct{}, corev1.Node]
	sources         []source
	synced          atomic.Bool
	admissions      *prometheus.CounterVec
}

type source interface {
	Run(context.Context)
	AwaitSync(context.Context) error
	Err() error
}

// New returns a Webhook, which changes no pod until it runs.
func New(config Config, clients *kube.Clients, log *slog.Logger, metrics prometheus.Registerer) *Webhook {
	config.Catalog.KeepsAdvice, config.Catalog.LastGood, config.Catalog.Invalid = true, &catalog.LastGood{}, func(error) {} // the aggregator tells
	w := &Webhook{
		config: config, log: log, catalog: catalog.New(config.Catalog, clients, nil, log), owners: newOwners(clients),
		admissions: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "snug_webhook_admissions_total", Help: "New pods, by whether they were sized, needed no change, or were left for a cause.",
		}, []string{"outcome"}),
	}
	core := clients.Typed.CoreV1()
	w.sources = append(w.owners.sources(),
		follow(&w.quotas, "resourcequotas", informer.From(core.ResourceQuotas("")), func(q *corev1.ResourceQuota) (string, corev1.ResourceQuota) {
			return q.Namespace, corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: q.Name}, Spec: q.Spec, Status: q.Status}
		}),
		follow(&w.nodes, "nodes", informer.From(core.Nodes()), func(n *corev1.Node) (struct{}, corev1.Node) {
			labels := make(map[string]string, len(n.Labels))
			for key, value := range n.Labels {
				labels[informer.Shared(key)] = informer.Shared(value)
			}
			return struct{}{}, corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
				Spec:       corev1.NodeSpec{Taints: n.Spec.Taints, Unschedulable: n.Spec.Unschedulable}, Status: corev1.NodeStatus{Allocatable: n.Status.Allocatable},
			}
		}))
	if config.Recommendations {
		custom := informer.Selected(clients.Recommendations(""), v1alpha1.LabelTargetKind+" notin (Deployment,StatefulSet,DaemonSet,CronJob,Node)", "")
		w.sources = append(w.sources, follow(&w.recommendations, "recommendations", custom, func(r *v1alpha1.Recommendation) (workload.Ref, annotation.Recommendation) {
			to := r.Spec.TargetRef // an object speaks only for its own namespace
			return workload.RefTo(to.APIVersion, to.Kind, r.Namespace, to.Name), ptr.Deref(catalog.Numbers(r.Annotations), annotation.Recommendation{})
		}))
	}
	return w
}

// Run follows the API server until ctx ends.
func (w *Webhook) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { w.catalog.Run(ctx, func(workload.Ref) {}) })
	for _, s := range w.sources {
		running.Go(func() { s.Run(ctx) })
	}
	err := w.catalog.AwaitSync(ctx)
	for _, s := range w.sources {
		err = cmp.Or(err, s.AwaitSync(ctx))
	}
	w.synced.Store(err == nil)
}

// Ready fails until the first lists are in.
func (w *Webhook) Ready() error {
	if w.synced.Load() {
		return nil
	}
	err := w.catalog.Err()
	for _, s := range w.sources {
		err = cmp.Or(err, s.Err())
	}
	return cmp.Or(err, errors.New("listing the cluster's objects"))
}

// adviceFor is the workload's own annotation, or else its Recommendation's.
func (w *Webhook) adviceFor(e catalog.Entry) (advice annotation.Recommendation) {
	advice = ptr.Deref(e.Published, advice)
	for _, other := range w.recommendations.get(e.Workload.Ref) {
		if len(advice.Containers) == 0 || other.AsOf.After(advice.AsOf) {
			advice = other
		}
	}
	return advice
}
