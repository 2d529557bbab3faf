package histories

import (
	"fmt"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// matureAfter is when a history is so long that one ordinary minute hardly moves its advice.
const matureAfter = 48 * time.Hour

// AddReport counts a report, but in no workload whose checkpoint already held it. It marks the pods that are quiet.
func (h *Histories) AddReport(r *update.Report) {
	h.mu.Lock()
	defer h.mu.Unlock()
	counted, windows := make([]*entry, 0, 256), 0
	var refused error
	for i := range r.Pods {
		pod := &r.Pods[i]
		windows += len(pod.Usage.GetContainers())
		e := h.entries[pod.Workload]
		if e != nil && e.position.Covers(r.Position) {
			continue
		}
		pod.Quiet = true
		for _, usage := range pod.Usage.GetContainers() {
			opened, series, err := h.open(e, pod.Workload, usage.GetContainer().GetName())
			if err != nil {
				refused, pod.Quiet = err, false
				continue
			}
			e, counted = opened, append(counted, opened)
			notable := h.add(e, series.Of(usage.GetContainer()), r, usage)
			pod.Quiet = pod.Quiet && !notable && e.Published.Covers(usage) && r.Start.Sub(series.First()) > matureAfter
		}
	}
	// Only now, since a report may have several pods of one workload.
	for _, e := range counted {
		e.position = r.Position
	}
	h.windows.Add(float64(windows))
	if refused != nil {
		h.problems.Note(kindOf(refused), fmt.Errorf("report from node %s: %w", r.Node, refused))
	}
}

func (h *Histories) add(e *entry, series *history.Series, r *update.Report, usage *report.Usage) (notable bool) {
	if !series.ChangesClosedDays(r.Start) {
		return series.Add(r.Start, r.End, usage)
	}
	h.closed.with(e, func() { notable = series.Add(r.Start, r.End, usage) })
	return notable
}

// AddUrgent counts a kill, or the memory that a warning saw. It says whether it was a kill that had been counted before.
func (h *Histories) AddUrgent(u update.Urgent) (repeat bool) {
	if !u.OutOfMemory() || u.Workload == (workload.Ref{}) {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	_, series, err := h.open(h.entries[u.Workload], u.Workload, u.GetContainer().GetName())
	if err != nil { // its owner should still hear of it
		h.problems.Note(kindOf(err), fmt.Errorf("urgent message from node %s: %w", u.Node, err))
		return false
	}

	series = series.Of(u.GetContainer())
	if warning := u.GetWarning(); warning != nil {
		series.AddPeak(time.Unix(0, u.GetUnixNanos()), unit.Bytes(warning.GetUnreclaimableBytes()))
		return false
	}
	if !series.AddKill(u.GetKill()) {
		return true
	}
	h.kills.Inc()
	return false
}
