package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/snug-dev/snug/agent/internal/collect"
	"github.com/snug-dev/snug/agent/internal/outbox"
	"github.com/snug-dev/snug/pkg/report"
)

func newRegistry(info *report.Node, box *outbox.Outbox) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "snug_agent_info", Help: "Always 1. The labels say how the agent sees this node.",
		ConstLabels: prometheus.Labels{
			"version": info.AgentVersion, "cgroup_version": info.CgroupVersion, "oom_source": collect.Label(info.OomSource),
		},
	}).Set(1)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "snug_agent_outbox_reports", Help: "Reports that are not yet acknowledged."},
		func() float64 { return float64(box.Stats().Reports) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "snug_agent_outbox_bytes", Help: "Size of the reports that wait to be sent."},
		func() float64 { return float64(box.Stats().ReportBytes) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "snug_agent_outbox_urgent", Help: "Urgent messages that are not yet acknowledged."},
		func() float64 { return float64(box.Stats().Urgent) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "snug_agent_dropped_windows_total", Help: "Windows lost because the outbox was full."},
		func() float64 { return float64(box.Stats().DroppedWindows) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "snug_agent_dropped_urgent_total", Help: "Urgent messages lost because the outbox was full."},
		func() float64 { return float64(box.Stats().DroppedUrgent) })
	return registry
}

func serve(ctx context.Context, listener net.Listener, metrics prometheus.Gatherer, alive, ready func() error) error {
	mux := http.NewServeMux()
	// A compressor's buffers would be a large share of the agent's heap.
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("GET /healthz", probeHandler(alive))
	mux.Handle("GET /readyz", probeHandler(ready))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve metrics: %w", err)
	}
	return nil
}

func probeHandler(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok") // the prober has gone
	}
}
