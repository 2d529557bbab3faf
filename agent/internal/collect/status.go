package collect

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/agent/internal/oom"
	"github.com/snug-dev/snug/agent/internal/pods"
	"github.com/snug-dev/snug/pkg/report"
)

func (c *Collector) podChanged(now time.Time, change pods.Change) {
	// The cgroups are ahead of the status: a new one must be seen to be new, and a killed pod as it was before.
	c.treeChanged(now)
	old, pod := change.Old, change.New
	if old != nil {
		c.markUnlisted(now, old, pod)
	}
	if pod == nil {
		return
	}
	if old == nil || old.UID != pod.UID {
		old = &pods.Pod{}
	}
	c.pods[pod.CgroupUID] = pod

	for _, run := range pod.Runs {
		c.runChanged(now, pod, run)
	}
	if old.Evictions == nil {
		for _, eviction := range pod.Evictions {
			c.recordEviction(now, pod, eviction)
		}
	}
	for _, resize := range pod.Resizes {
		if slices.ContainsFunc(old.Resizes, resize.SameAs) {
			continue
		}
		urgent := newUrgent(now, pod, nil)
		urgent.News = &report.Urgent_ResizePending{ResizePending: &report.ResizePending{Reason: resize.Reason, Message: resize.Message}}
		c.config.Outbox.Urgent(urgent)
	}
}

// markUnlisted marks the runs that a pod no longer names. pod is nil if it was deleted.
func (c *Collector) markUnlisted(now time.Time, old, pod *pods.Pod) {
	delete(c.pods, old.CgroupUID)
	for _, run := range old.Runs {
		listed := pod != nil && slices.ContainsFunc(pod.Runs, func(r pods.Run) bool { return r.ID == run.ID })
		if ctr := c.containers[run.ID]; ctr != nil && !listed {
			ctr.unlisted = now
		}
	}
}

func (c *Collector) runChanged(now time.Time, pod *pods.Pod, run pods.Run) {
	ctr := c.track(now, run.ID)
	before, matched := ctr.run, ctr.pod != nil
	if matched && !run.Running {
		// The status shows today's resources, which need not be those that an ended run had.
		run.Container = before.Container
	}
	if matched && !proto.Equal(before.Container, run.Container) {
		c.endSpan(now, ctr)
	}
	if before.Ready && run.Running && !run.Ready && !pod.Terminating {
		ctr.meter.MarkLostReadiness()
	}
	ctr.pod, ctr.run, ctr.unlisted = pod, run, time.Time{}
	if !matched && !ctr.seenCreated {
		ctr.startup = ctr.inStartup(now)
	}

	if run.Running {
		c.openGroup(now, ctr)
	} else {
		c.readCounters(now, ctr)
		c.closeGroup(ctr)
	}
	// Only a new start is sent, not each container that a new agent finds. Init containers cannot be resized.
	if run.Running && !before.Running && ctr.inStartup(now) && run.Container.GetRole() != report.Role_ROLE_INIT {
		urgent := newUrgent(now, pod, ctr.withRuntimes(run.Container))
		urgent.News = &report.Urgent_Start{Start: &report.Start{}}
		c.config.Outbox.Urgent(urgent)
	}
	if !run.OOMKilled.IsZero() && before.OOMKilled.IsZero() {
		retold := !ctr.seenCreated && !before.Running && run.OOMKilled.Before(c.started)
		c.addKill(now, ctr, oom.Kill{Source: report.Source_SOURCE_POD_STATUS, Ordinal: 1, At: run.OOMKilled, Retold: retold})
	}
}

func newUrgent(now time.Time, pod *pods.Pod, container *report.Container) *report.Urgent {
	wire := pod.Wire()
	wire.Uid = string(pod.UID)
	return &report.Urgent{UnixNanos: now.UnixNano(), Pod: wire, Container: container}
}
