package histories

import (
	"fmt"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/update"
	"github.com/snug-dev/snug/pkg/unit"
)

// maxContainers keeps one workload's checkpoint well under NATS's 1 MiB.
const maxContainers = 64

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
				refused = err
				continue
			}
			e, counted = opened, append(counted, opened)
			peaked := series.Add(r.Start, r.End, usage)
			pod.Quiet = pod.Quiet && !peaked && e.Published.Covers(usage) && r.Start.Sub(series.First()) > matureAfter
		}
	}
	// Only now, since a report may have several pods of one workload.
	for _, e := range counted {
		e.position = r.Position
		e.version++
	}
	h.windows.Add(float64(windows))
	if refused != nil {
		h.problems.Note(problem.SeriesLimit, fmt.Errorf("report from node %s: %w", r.Node, refused))
	}
}

// AddUrgent counts a kill, or the memory that a warning saw. It says whether it was a kill that had been counted before.
func (h *Histories) AddUrgent(u update.Urgent) (repeat bool) {
	if !u.OutOfMemory() || u.Workload == (workload.Ref{}) {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	e, series, err := h.open(h.entries[u.Workload], u.Workload, u.GetContainer().GetName())
	if err != nil { // its owner should still hear of it
		h.problems.Note(problem.SeriesLimit, fmt.Errorf("urgent message from node %s: %w", u.Node, err))
		return false
	}
	e.version++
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

// open finds or makes a series, and the workload's entry too if e is nil.
func (h *Histories) open(e *entry, ref workload.Ref, container string) (*entry, *history.Series, error) {
	if e != nil && e.Series[container] != nil {
		return e, e.Series[container], nil
	}
	if h.series >= h.maxSeries {
		return nil, nil, fmt.Errorf("no room for container %s of %s: there are %d series", container, ref, h.series)
	}
	if e == nil {
		e = &entry{Record: Record{Series: map[string]*history.Series{}}}
		h.entries[ref] = e
	}
	if len(e.Series) >= maxContainers {
		return nil, nil, fmt.Errorf("no room for container %s of %s: a workload has at most %d", container, ref, maxContainers)
	}
	e.Series[container] = &history.Series{}
	h.series++
	return e, e.Series[container], nil
}
