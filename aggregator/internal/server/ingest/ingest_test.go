package ingest

import (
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
	"k8s.io/client-go/metadata/fake"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/broker"
	"github.com/snug-dev/snug/aggregator/internal/server/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/owners"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	web   = workload.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
)

// newIngest has a real store, and a cluster whose objects are all gone.
func newIngest(t testing.TB) (*Ingest, jetstream.JetStream) {
	config := broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Replicas: 1, MaxDisk: 32 << 20}
	b, err := broker.Open(t.Context(), config, nil, "", quiet)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	js, err := jetstream.New(b.JetStream().Conn(), jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(t, err)
	metrics := prometheus.NewRegistry()
	problems := problem.NewTally(quiet, metrics)
	st := store.New(js, config.Replicas, config.MaxDisk, problems)
	return New(st, owners.New(fake.NewSimpleMetadataClient(fake.NewTestScheme()), nil, st), histories.New(st, 100), problems, quiet, metrics), js
}

type deaf struct{}

func (deaf) Sampled(Sampled) {}
func (deaf) Heard(News)      {}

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
func restoreFormat1(t testing.TB) *Ingest {
	in, js := newIngest(t)
	bucket, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "snug"})
	require.NoError(t, err)
	for key, file := range map[string]string{
		"progress":                         "progress.bin",
		"history.shop/apps/Deployment/web": "history.bin",
		"link.shop/apps/ReplicaSet/web-1":  "link.bin",
	} {
		_, err := bucket.Put(t.Context(), key, fixture(t, file))
		require.NoError(t, err)
	}
	require.NoError(t, in.Restore(t.Context()))
	return in
}

func TestStateAndMessagesOfFormat1AreRead(t *testing.T) {
	ctx, in := t.Context(), restoreFormat1(t)
	expect := func(totals history.Totals, kills int) {
		t.Helper()
		require.True(t, in.ledger.View(web, func(account histories.Record) {
			series := account.Series["app"]
			assert.Equal(t, totals, series.Totals())
			require.Len(t, series.Kills(), kills)
			assert.Equal(t, 256*unit.Mi, series.Kills()[kills-1].Limit)
			assert.Equal(t, unit.Resources{CPU: 500, Memory: 128 * unit.Mi}, series.Latest().Requests)
			assert.Equal(t, unit.Resources{CPU: 250, Memory: 356 * unit.Mi}, account.Published.Advice.Container("app").Requests)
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
	require.NoError(t, in.usage(ctx, stamped(usage, 1, fixture(t, "report-counted.bin")), deaf{}))
	require.NoError(t, in.urgent(ctx, stamped(urgent, 1, fixture(t, "kill-counted.bin")), deaf{}))
	expect(minutes(48), 1)
	require.NoError(t, in.usage(ctx, stamped(usage, 2, fixture(t, "report.bin")), deaf{}))
	require.NoError(t, in.urgent(ctx, stamped(urgent, 2, fixture(t, "kill.bin")), deaf{}))
	expect(minutes(49), 2)
}

func TestANodePastItsRateIsSetAsideWhileOthersGoOn(t *testing.T) {
	in, data := restoreFormat1(t), fixture(t, "report.bin")
	m := stamped(report.UsageSubject("noisy"), 1, data)
	for range messageBurst + 3 {
		m.Position.Sequence++
		require.NoError(t, in.usage(t.Context(), m, deaf{}))
	}
	require.NoError(t, in.usage(t.Context(), stamped(report.UsageSubject("calm"), 3000, data), deaf{}))

	counts := map[string]uint64{}
	for _, p := range in.problems.All() {
		counts[p.Kind] = p.Count
	}
	assert.EqualValues(t, 3, counts["rate-limit"])
	in.ledger.View(web, func(account histories.Record) {
		assert.EqualValues(t, 50*60_000, account.Series["app"].Totals().SampledMillis)
	})
}

func TestAMessageThatIsTriedAgainIsChargedOnce(t *testing.T) {
	a, at := newAllowance(), stamped("", 1, nil).Position
	for range 2 * messageBurst {
		require.True(t, a.allows(at))
	}
}

type recorder struct {
	deaf
	heard []News
}

func (r *recorder) Heard(news News) { r.heard = append(r.heard, news) }

func TestAKillWithNoRoomForItsSeriesIsStillTold(t *testing.T) {
	in, next := restoreFormat1(t), &recorder{}
	in.ledger = histories.New(in.store, 0)
	require.NoError(t, in.urgent(t.Context(), stamped(report.UrgentSubject("a"), 1, fixture(t, "kill.bin")), next))
	require.Len(t, next.heard, 1)
	assert.Equal(t, web, next.heard[0].Workload)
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
	in, sequence := restoreFormat1(f), uint64(0)
	f.Fuzz(func(t *testing.T, plain []byte) {
		carrier := &report.Start{}
		carrier.ProtoReflect().SetUnknown(plain)
		data, err := report.Encode(carrier)
		if err != nil {
			t.Skip()
		}
		sequence++
		node := fmt.Sprint("node-", sequence%1000)
		require.NoError(t, in.usage(t.Context(), stamped(report.UsageSubject(node), sequence, data), deaf{}))
		require.NoError(t, in.urgent(t.Context(), stamped(report.UrgentSubject(node), sequence, data), deaf{}))
		in.ledger.View(web, func(account histories.Record) {
			for _, series := range account.Series {
				stored, err := series.AppendBinary(nil)
				require.NoError(t, err)
				require.NoError(t, new(history.Series).UnmarshalBinary(stored))
			}
		})
	})
}
