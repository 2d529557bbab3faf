package advisor

import (
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/broker"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/priority"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/harms"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/pools"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// site is an advisor between real histories, on a real NATS, and a real catalog. It has one Deployment, limited to 256Mi.
type site struct {
	*Advisor
	t     *testing.T
	js    jetstream.JetStream
	clock *clocktesting.FakeClock
	fleet *fleet.Fleet
	ref   workload.Ref
	told  chan update.Advice
}

var quiet = slog.New(slog.DiscardHandler)

func newSite(t *testing.T) *site {
	c := cluster.Shared(t)
	s := &site{t: t, clock: clocktesting.NewFakeClock(time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)), told: make(chan update.Advice, 100)}
	s.ref = workload.Ref{Group: "apps", Kind: "Deployment", Namespace: c.Namespace(t), Name: "web"}
	s.fleet = fleet.New(1, []string{"node"}, []fleet.Workload{{Kind: "Deployment", Namespace: s.ref.Namespace, Name: "web", Replicas: 1, Containers: []fleet.Container{{
		Name: "app", Requests: unit.Resources{CPU: 1000, Memory: 128 * unit.Mi}, Limits: unit.Resources{Memory: 256 * unit.Mi},
		Usage: unit.Resources{CPU: 200, Memory: 100 * unit.Mi},
	}}}})
	require.NoError(t, s.fleet.Create(t.Context(), c.Client))

	b, err := broker.Open(t.Context(), broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Replicas: 1, MaxDisk: 32 << 20}, nil, "", quiet)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	s.js = b.JetStream()
	st, h := s.load()
	require.NoError(t, st.Claim(t.Context()))

	clients, err := kube.New(c.Config)
	require.NoError(t, err)
	entries := catalog.New(catalog.Config{Namespace: s.ref.Namespace, ConfigMap: "policy", LastGood: &catalog.LastGood{}}, clients, event.NewRecorder(t.Context(), clients), quiet)
	s.Advisor = New(Sources{entries, h, pools.New(1, nil), harms.New(1)}, func(a update.Advice) {
		if a.Workload.Ref == s.ref {
			s.told <- a
		}
	}, false, s.clock, priority.NewGate(s.clock), problem.NewTally(quiet, prometheus.NewRegistry()), prometheus.NewRegistry())
	go entries.Run(t.Context(), s.Changed)
	require.NoError(t, entries.AwaitSync(t.Context()))
	return s
}

// load reads what is stored, as the next aggregator would.
func (s *site) load() (*store.Store, *histories.Histories) {
	problems := problem.NewTally(quiet, prometheus.NewRegistry())
	st := store.New(s.js, 1, 32<<20)
	h := histories.New(st, 100, problems, prometheus.NewRegistry())
	_, err := st.Load(s.t.Context(), func(key store.Key, value store.Value) error {
		if key.Prefix != store.History {
			return nil
		}
		return h.Restore(key, value)
	})
	require.NoError(s.t, err)
	return st, h
}

func (s *site) stored() (advice annotation.Recommendation) {
	_, h := s.load()
	h.View(s.ref, func(r histories.Record) { advice = r.Published.Advice })
	return advice
}

func (s *site) use(span time.Duration) {
	for start, end := range fleet.Spans(s.clock.Now(), s.clock.Now().Add(span), time.Hour) {
		s.histories.AddReport(&update.Report{
			Position: store.Position{Log: 1, Sequence: uint64(end.Unix())}, Start: start, End: end,
			Pods: []update.Pod{{Workload: s.ref, Usage: s.fleet.Nodes[0].Report(start, end).GetPods()[0]}},
		})
	}
	s.clock.Step(span)
}

func (s *site) kill() {
	s.histories.AddUrgent(update.Urgent{Urgent: s.fleet.Nodes[0].Pods[0].Kill(0, s.clock.Now()), Workload: s.ref})
	s.Urgent(s.ref)
}

func TestRoutineAdviceIsStoredBeforeItIsToldAndToldOnlyWhenItChanges(t *testing.T) {
	s := newSite(t)
	s.use(48 * time.Hour)
	var stored annotation.Recommendation
	tell := s.next
	s.next = func(a update.Advice) {
		stored = s.stored()
		tell(a)
	}
	s.sweep(t.Context(), false)
	require.Len(t, s.told, 1)
	told := <-s.told
	assert.False(t, told.Urgent)
	assert.InDelta(t, 250, int64(told.Advice.Container("app").Requests.CPU), 50)
	assert.Equal(t, told.Advice, stored)

	s.sweep(t.Context(), false)
	assert.Empty(t, s.told)
}

func TestAKillIsToldAtOnceAndStoredAfterwards(t *testing.T) {
	s := newSite(t)
	s.kill()
	require.Len(t, s.told, 1, "even before the advisor runs")
	told := <-s.told
	assert.True(t, told.Urgent)
	require.Len(t, told.Bumped, 1)
	assert.Equal(t, 356*unit.Mi, told.Bumped[0].Requests.Memory)
	assert.Empty(t, s.stored().Containers)

	s.kill()
	assert.Empty(t, (<-s.told).Bumped, "a second kill at one limit raises nothing")

	caughtUp := make(chan struct{})
	close(caughtUp)
	go s.Run(t.Context(), caughtUp)
	<-s.Swept()
	assert.Equal(t, 356*unit.Mi, s.stored().Container("app").Requests.Memory)
}

func TestTheEndOfAHistoryIsTold(t *testing.T) {
	s := newSite(t)
	s.use(2 * time.Hour)
	s.sweep(t.Context(), false)
	require.True(t, (<-s.told).HasHistory)

	s.clock.Step(16 * 24 * time.Hour)
	s.sweep(t.Context(), false)
	require.Len(t, s.told, 1)
	assert.False(t, (<-s.told).HasHistory)
	assert.True(t, s.histories.Has(s.ref), "its peak is remembered")

	s.clock.Step(85 * 24 * time.Hour)
	s.sweep(t.Context(), false)
	assert.Empty(t, s.told)
	assert.False(t, s.histories.Has(s.ref))
}

func TestADeposedAdvisorTellsNoRoutineAdvice(t *testing.T) {
	s := newSite(t)
	s.use(2 * time.Hour)
	s.sweep(t.Context(), false)
	<-s.told

	st, _ := s.load()
	require.NoError(t, st.Claim(t.Context()))

	s.use(48 * time.Hour)
	s.sweep(t.Context(), false)
	assert.Empty(t, s.told)
}
