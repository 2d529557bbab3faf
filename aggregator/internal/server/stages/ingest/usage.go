package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
)

// Report checks one message of the usage log, and hands it to next unless it was counted before.
func (in *Ingest) Report(ctx context.Context, m store.Message, next func(context.Context, *update.Report) error) error {
	if !in.isIntact(m) {
		return nil
	}
	node, stored := report.NodeOf(m.Subject), m.Position.Time()
	setAside := func(kind problem.Kind, err error) {
		in.problems.Note(kindOf(err, kind), fmt.Errorf("report from node %s: %w", node, err))
	}
	if !in.usageRate.allows(node, m.Position) {
		setAside(problem.RateLimit, errTooMany)
		return nil
	}
	r, err := in.decoder.decode(m.Data)
	if err != nil {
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

	usage := &update.Report{Position: m.Position, Node: node, Window: windowOf(r), Pods: in.pods[:0]}
	usage.Start, usage.End = span(r)
	usage.Fresh = isFresh(stored, usage.End) && r.GetNode().GetBacklog() == 0
	for _, pod := range r.GetPods() {
		usage.Pods = append(usage.Pods, update.Pod{Usage: pod})
	}
	in.pods = usage.Pods
	if err := next(ctx, usage); err != nil {
		return err
	}
	in.markCounted(run, r.GetSequence(), m.Position)
	in.reports.Inc()
	in.nodes.reported(node, stored, r)
	return nil
}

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
	in.seen.add(run, sequence, at.Time())
	in.read.Usage = at
}
