package collect

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	containers           prometheus.Gauge
	tickSeconds          prometheus.Histogram
	readErrors, warnings prometheus.Counter
	kills                *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) metrics {
	with := promauto.With(registerer)
	return metrics{
		containers: with.NewGauge(prometheus.GaugeOpts{
			Name: "snug_agent_containers", Help: "Container cgroups sampled in the last second.",
		}),
		tickSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "snug_agent_sample_duration_seconds", Help: "Time taken to sample all containers once.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 6),
		}),
		readErrors: with.NewCounter(prometheus.CounterOpts{
			Name: "snug_agent_read_errors_total", Help: "Failed reads of cgroups that still exist.",
		}),
		warnings: with.NewCounter(prometheus.CounterOpts{
			Name: "snug_agent_memory_warnings_total", Help: "Warnings that a container is about to run out of memory.",
		}),
		kills: with.NewCounterVec(prometheus.CounterOpts{
			Name: "snug_agent_oom_kills_total", Help: "OOM kills and evictions for memory that were recorded.",
		}, []string{"source", "cause"}),
	}
}

// Label returns a wire enum as logs and metrics show it: SOURCE_POD_STATUS is pod-status.
func Label(value fmt.Stringer) string {
	_, name, _ := strings.Cut(value.String(), "_")
	return strings.ReplaceAll(strings.ToLower(name), "_", "-")
}
