// Package problem counts input that was set aside and work that failed, so that neither stops the stream,
// floods the log or goes unseen.
package problem

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

// Kind is one sort of problem, with what an operator can do about it.
type Kind struct{ name, remedy string }

func (k Kind) String() string { return k.name }

var kinds []Kind

func newKind(name, remedy string) Kind {
	kinds = append(kinds, Kind{name, remedy})
	return Kind{name, remedy}
}

// The kinds. Their names are label values of snug_aggregator_problems_total.
var (
	Malformed      = newKind("malformed", "Find what else publishes on snug's subjects.")
	Oversized      = newKind("oversized", "Find what else publishes on snug's subjects: an agent never sends this much.")
	UnknownVersion = newKind("unknown-version", "An agent is newer than the aggregator. Upgrade the aggregator.")
	Impossible     = newKind("impossible-value", "Look at the log of that node's agent.")
	Future         = newKind("future-timestamp", "Set that node's clock.")
	RateLimit      = newKind("rate-limit", "Look at the log of that node's agent, and at its --window.")
	SeriesLimit    = newKind("series-limit", "Raise --max-series, and the aggregator's memory with it.")
	UnknownOwner   = newKind(api.UnknownOwner, "The pod's ReplicaSet or Job was deleted before the aggregator saw it. If this goes on, keep finished Jobs for longer.")
	Damaged        = newKind("damaged-checkpoint", "Check the volume, or restore a backup. Any history that this cost is named under lost-history.")
	LostHistory    = newKind("lost-history", "Their advice is provisional and lowers nothing until a warm-up has passed, and their OOM floors stay. A backup would restore the rest.")
	LogMismatch    = newKind("log-mismatch", "The log and the checkpoints are from different moments, as after a restore or damage to the log's end. Usage or kills in between are missing.")
	DamagedLog     = newKind("damaged-log", "Check the volume. The usage or kills in those messages are missing.")
	DamagedFile    = newKind("damaged-file", "Check the volume. The rest of the file was kept, and other problems name what this cost.")
	Checkpoint     = newKind("checkpoint-failed", "Check NATS and the space on its volume. The log is kept until a checkpoint succeeds.")
	TempFile       = newKind("temp-file-failed", "Make room in the aggregator's /tmp, or set TMPDIR. Nothing is lost, but past days stay in memory, at 4 KiB a series.")
	Write          = newKind("write-failed", "Check the API server, and the aggregator's RBAC. The write is retried.")
	InvalidPolicy  = newKind("invalid-policy", "Mend the value. None of that object's settings is in force until then, but for its last good ones.")
)

// Causes that have a remedy of their own, and are counted with their kinds.
var (
	DiskLimit       = Kind{Checkpoint.name, "snug has used the space that --max-disk allows (the chart's aggregator.maxDisk). Raise it, and the volume's size with it."}
	AnnotationsFull = Kind{Write.name, "Shorten that workload's other annotations. Until then its advice is only in its Recommendation."}
	ContainerLimit  = Kind{SeriesLimit.name, "No setting raises this limit. The workload's other containers get advice."}
)

// OfCheckpoint is the kind of a failure to store.
func OfCheckpoint(full bool) Kind {
	if full {
		return DiskLimit
	}
	return Checkpoint
}

// Tally counts problems since the start.
type Tally struct {
	log   *slog.Logger
	total *prometheus.CounterVec

	mu    sync.Mutex
	kinds map[Kind]api.Problem
}

// NewTally returns an empty Tally.
func NewTally(log *slog.Logger, metrics prometheus.Registerer) *Tally {
	t := &Tally{
		log: log,
		total: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "snug_aggregator_problems_total", Help: "Input that was set aside and work that failed, by kind.",
		}, []string{"kind"}),
		kinds: map[Kind]api.Problem{},
	}
	// A counter that first appears at 1 shows no increase, and so sets off no alert.
	for _, kind := range kinds {
		t.total.WithLabelValues(kind.name)
	}
	return t
}

// Note counts a problem. Only the first of each kind is logged.
func (t *Tally) Note(kind Kind, err error) { t.NoteMany(kind, 1, err) }

// NoteMany is Note for several cases with one example.
func (t *Tally) NoteMany(kind Kind, cases int, err error) {
	t.total.WithLabelValues(kind.name).Add(float64(cases))
	t.mu.Lock()
	defer t.mu.Unlock()
	count := t.kinds[kind].Count + uint64(cases)
	t.kinds[kind] = api.Problem{Kind: kind.name, Count: count, Last: time.Now(), Example: err.Error(), Remedy: kind.remedy}
	if count == uint64(cases) {
		t.log.Warn("problem; more of its kind are counted, not logged", "kind", kind.name, "error", err, "remedy", kind.remedy)
	}
}

// All returns the problems so far, by name.
func (t *Tally) All() []api.Problem {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.AppendSeq([]api.Problem{}, maps.Values(t.kinds))
	slices.SortFunc(all, func(a, b api.Problem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Remedy, b.Remedy))
	})
	return all
}
