package scale

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/snug-dev/snug/aggregator/internal/broker"
	"github.com/snug-dev/snug/aggregator/internal/ledger"
	"github.com/snug-dev/snug/aggregator/internal/problem"
	"github.com/snug-dev/snug/aggregator/internal/store"
	"github.com/snug-dev/snug/aggregator/internal/workload"
	"github.com/snug-dev/snug/test/fleet"
)

// seedHistory stores 14 days for every series, through the aggregator's own
// ledger. Each hour comes from one replica in turn: over the wire, from all
// of them, the largest cluster's would take hours.
func seedHistory(ctx context.Context, dir string, f *fleet.Fleet, until time.Time) error {
	quiet := slog.New(slog.DiscardHandler)
	config := broker.Config{DataDir: dir, Listen: "127.0.0.1:0", Replicas: 1, MaxDisk: maxDisk}
	b, err := broker.Open(ctx, config, nil, "", quiet)
	if err != nil {
		return err
	}
	defer b.Close()
	st := store.New(b.JetStream(), config.Replicas, config.MaxDisk, problem.NewTally(quiet, prometheus.NewRegistry()))
	_, err = st.Load(ctx, func(store.Key, store.Value) error { return errors.New("the store is not empty") })
	if err := errors.Join(err, st.Claim(ctx, store.Value{Data: []byte("{}")})); err != nil {
		return err
	}

	replicas := map[*fleet.Workload][]fleet.Pod{}
	for _, node := range f.Nodes {
		for _, pod := range node.Pods {
			replicas[pod.Workload] = append(replicas[pod.Workload], pod)
		}
	}
	for w, pods := range replicas {
		l, ref := ledger.New(st, len(w.Containers)), workload.Ref{Group: "apps", Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
		turn := 0
		for start, end := range fleet.Spans(until.Add(-14*24*time.Hour), until, time.Hour) {
			turn++
			var samples []ledger.Sample
			for i := range w.Containers {
				samples = append(samples, ledger.Sample{Workload: ref, Usage: pods[turn%len(pods)].Usage(i, start, end)})
			}
			// A position in no log, and earlier than any.
			if err := l.Count(store.Position{Log: uint64(turn), UnixNanos: int64(turn)}, start, end, samples); err != nil {
				return err
			}
		}
		if err := l.Save(ctx, ref); err != nil {
			return err
		}
	}
	return nil
}
