package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/broker"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/advisor"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	web   = workload.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
)

func TestMain(m *testing.M) { cluster.Main(m) }

// newTestPipeline has a real store, and a cluster whose objects are all gone. Nothing in it runs by itself.
func newTestPipeline(t testing.TB, maxSeries int) *pipeline {
	options := &Options{maxSeries: maxSeries, broker: broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Replicas: 1, MaxDisk: 32 << 20}}
	p := &process{Options: options, log: quiet, metrics: prometheus.NewRegistry()}
	var err error
	p.clients, err = kube.New(cluster.Shared(t).Config)
	require.NoError(t, err)
	p.events = event.NewRecorder(t.Context(), p.clients)
	p.broker, err = broker.Open(t.Context(), options.broker, nil, "", quiet)
	require.NoError(t, err)
	t.Cleanup(p.broker.Close)
	pl := p.newPipeline()
	require.NoError(t, pl.connect(t.Context(), pl.newStep("")))
	return pl
}

func fixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "format-1", name))
	require.NoError(t, err)
	return data
}

// stamped is data as the log would have it, shortly after the fixtures' time.
func stamped(subject string, sequence uint64, data []byte) store.Message {
	at := time.Date(2026, 3, 4, 1, 0, int(sequence), 0, time.UTC)
	return store.Message{Subject: subject, Data: data, Position: store.Position{Log: 7, Sequence: sequence, UnixNanos: at.UnixNano()}}
}

// restoreFormat1 starts from what the first release stored. Never write those files again: every release must read them.
func restoreFormat1(t testing.TB) *pipeline {
	pl := newTestPipeline(t, 100)
	bucket, err := pl.broker.JetStream().CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "snug"})
	require.NoError(t, err)
	for key, file := range map[string]string{
		"progress":                         "progress.bin",
		"history.shop/apps/Deployment/web": "history.bin",
		"link.shop/apps/ReplicaSet/web-1":  "link.bin",
	} {
		_, err := bucket.Put(t.Context(), key, fixture(t, file))
		require.NoError(t, err)
	}
	lost, err := pl.checkpoints.Restore(t.Context())
	require.NoError(t, err)
	require.False(t, lost)
	return pl
}

func TestStateAndMessagesOfFormat1AreRead(t *testing.T) {
	ctx, pl := t.Context(), restoreFormat1(t)
	expect := func(totals history.Totals, kills int) {
		t.Helper()
		require.True(t, pl.histories.View(web, func(r histories.Record) {
			series := r.Series["app"]
			assert.Equal(t, totals, series.Totals())
			require.Len(t, series.Kills(), kills)
			assert.Equal(t, 256*unit.Mi, series.Kills()[kills-1].Limit)
			assert.Equal(t, unit.Resources{CPU: 500, Memory: 128 * unit.Mi}, series.Latest().Requests)
			assert.Equal(t, unit.Resources{CPU: 250, Memory: 356 * unit.Mi}, r.Published.Advice.Container("app").Requests)
			summary := series.Summary(false)
			assert.InEpsilon(t, 200, summary.CPUMinutes[0].Value, 0.02)
			assert.InEpsilon(t, 100<<20, summary.Memory[0].Value, 0.02)
			assert.Equal(t, 100*unit.Mi, summary.Outline[0].MemoryPeak)
		}))
	}
	minutes := func(n uint64) history.Totals {
		return history.Totals{SampledMillis: n * 60_000, CPUMicros: n * 12_000_000}
	}
	expect(minutes(48), 1)

	usage, urgent := report.UsageSubject("node.a"), report.UrgentSubject("node.a")
	require.NoError(t, pl.ingest.Report(ctx, stamped(usage, 1, fixture(t, "report-counted.bin")), pl.onReport))
	require.NoError(t, pl.urgent(ctx, stamped(urgent, 1, fixture(t, "kill-counted.bin"))))
	expect(minutes(48), 1)
	require.NoError(t, pl.ingest.Report(ctx, stamped(usage, 2, fixture(t, "report.bin")), pl.onReport))
	require.NoError(t, pl.urgent(ctx, stamped(urgent, 2, fixture(t, "kill.bin"))))
	expect(minutes(49), 2)
}

func TestAKillWithNoRoomForItsSeriesIsStillTold(t *testing.T) {
	pl := restoreFormat1(t)
	pl.histories = histories.New(nil, 0, pl.problems, prometheus.NewRegistry())
	var told []workload.Ref
	pl.advisor = advisor.New(advisor.Sources{Catalog: pl.catalog, Histories: pl.histories, Pools: pl.pools, Harms: pl.harms},
		func(a update.Advice) { told = append(told, a.Workload.Ref) }, false, wallClock, pl.broker.Gate(), pl.problems, prometheus.NewRegistry())
	require.NoError(t, pl.urgent(t.Context(), stamped(report.UrgentSubject("a"), 1, fixture(t, "kill.bin"))))
	assert.Equal(t, []workload.Ref{web}, told)
}

// FuzzMessages goes past the compression, which a fuzzer cannot get through. No content may stop a log, or leave a
// series that its own checkpoint would not bring back.
func FuzzMessages(f *testing.F) {
	for name, message := range map[string]proto.Message{"report.bin": &report.Report{}, "kill.bin": &report.Urgent{}} {
		require.NoError(f, report.Decode(fixture(f, name), message))
		plain, err := proto.Marshal(message)
		require.NoError(f, err)
		f.Add(plain)
	}
	pl, sequence := restoreFormat1(f), uint64(0)
	f.Fuzz(func(t *testing.T, plain []byte) {
		carrier := &report.Start{}
		carrier.ProtoReflect().SetUnknown(plain)
		data, err := report.Encode(carrier)
		if err != nil {
			t.Skip()
		}
		sequence++
		node := fmt.Sprint("node-", sequence%1000)
		require.NoError(t, pl.ingest.Report(t.Context(), stamped(report.UsageSubject(node), sequence, data), pl.onReport))
		require.NoError(t, pl.urgent(t.Context(), stamped(report.UrgentSubject(node), sequence, data)))
		pl.histories.View(web, func(r histories.Record) {
			for _, series := range r.Series {
				_, err := history.FromStored(series.Stored("app"))
				require.NoError(t, err)
			}
		})
	})
}

func (pl *pipeline) urgent(ctx context.Context, m store.Message) error {
	if u := pl.ingest.Urgent(m); u != nil {
		return pl.onUrgent(ctx, *u)
	}
	return nil
}
