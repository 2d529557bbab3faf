package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/histories"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/store"
	"github.com/snug-dev/snug/pkg/report"
)

// usage counts one report. It returns an error only if the same message should be tried again.
func (in *Ingest) usage(ctx context.Context, m store.Message, next Listener) error {
	node, stored := report.NodeOf(m.Subject), time.Unix(0, m.Position.UnixNanos)
	setAside := func(kind problem.Kind, err error) {
		in.problems.Note(kindOf(err, kind), fmt.Errorf("report from node %s: %w", node, err))
	}
	if !in.nodes.hear(node, stored).usage.allows(m.Position) {
		setAside(problem.RateLimit, errTooMany)
		return nil
	}
	r := &report.Report{}
	if err := report.Decode(m.Data, r); err != nil {
		setAside(problem.Malformed, err)
		return nil
	}
	if err := checkReport(r, stored); err != nil {
		setAside(problem.Impossible, err)
		return nil
	}
	run := idOf(node, r.GetRun())
	if in.wasCounted(run, r.GetSequence()) {
		in.duplicates.Inc()
		return nil
	}
	in.dropImpossible(r, func(err error) { setAside(problem.Impossible, err) })

	start, end := span(r)
	fresh := isFresh(stored, end) && r.GetNode().GetBacklog() == 0
	samples, containers := make([]histories.Sample, 0, len(r.GetPods())), 0
	for _, pod := range r.GetPods() {
		ref, err := in.workloadOf(ctx, pod.GetPod())
		if err != nil {
			return err
		}
		if ref == (workload.Ref{}) {
			continue
		}
		samples = append(samples, histories.Sample{Workload: ref, Pod: pod})
		containers += len(pod.GetContainers())
	}
	if err := in.ledger.Count(m.Position, start, end, samples); err != nil {
		setAside(problem.SeriesLimit, err)
	}
	in.markCounted(run, r.GetSequence(), m.Position)

	in.reports.Inc()
	in.containers.Add(float64(containers))
	in.nodes.reported(node, stored, r)
	for _, s := range samples {
		next.Sampled(Sampled{Node: node, Workload: s.Workload, Usage: s.Pod, Window: windowOf(r), Fresh: fresh, Quiet: s.Quiet})
	}
	return nil
}

var errTooMany = fmt.Errorf("more than %d messages a second", messagesPerSecond)

// dropImpossible takes out the pods and containers that cannot be true, so that the rest of the report still counts.
func (in *Ingest) dropImpossible(r *report.Report, note func(error)) {
	r.Pods = slices.DeleteFunc(r.Pods, func(pod *report.PodUsage) bool {
		if err := checkPod(pod.GetPod()); err != nil {
			note(err)
			return true
		}
		pod.Containers = slices.DeleteFunc(pod.Containers, func(u *report.Usage) bool {
			err := checkUsage(u, &in.scratch)
			if err != nil {
				note(fmt.Errorf("pod %s/%s: %w", pod.GetPod().GetNamespace(), pod.GetPod().GetName(), err))
			}
			return err != nil
		})
		return false
	})
}

func (in *Ingest) wasCounted(run runID, sequence uint64) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.seen.has(run, sequence)
}

// markCounted moves the position too, so that a checkpoint has both or neither.
func (in *Ingest) markCounted(run runID, sequence uint64, at store.Position) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.seen.add(run, sequence, time.Unix(0, at.UnixNanos))
	in.read.Usage = at
}
