package collect

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/snug-dev/snug/agent/internal/oom"
	"github.com/snug-dev/snug/agent/internal/pods"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// maxCatchUp bounds the records that one step of a kill counter gives.
	maxCatchUp = 32
	// sandboxProcess holds a pod's namespaces open, in a cgroup that looks like a container's.
	sandboxProcess = "pause"
)

// readKills is the main source without eBPF. With it, it finds the kills from before the agent
// started, and any that did not fit in the ring buffer.
func (c *Collector) readKills(now time.Time, ctr *container) {
	if ctr.group == nil {
		return
	}
	kills, err := ctr.group.Kills(&c.buffer)
	if !c.check(ctr, err) {
		return
	}
	at, retold := now, !ctr.killsRead && !ctr.seenCreated
	if retold {
		// These may be weeks old. Dating them now would revive an expired floor at each agent restart.
		at = time.Unix(cmp.Or(ctr.run.Container.GetStartedUnixSeconds(), now.Unix()), 0)
	}
	for ordinal := max(ctr.kills, kills-maxCatchUp) + 1; ordinal <= kills; ordinal++ {
		c.addKill(now, ctr, oom.Kill{Source: report.Source_SOURCE_COUNTER, Ordinal: uint32(ordinal), At: at, Retold: retold})
	}
	killed := kills > ctr.kills
	ctr.kills, ctr.killsRead = kills, true
	if killed {
		c.resetHits(ctr)
	}
}

// resetHits makes sure that the limit hits so far explain no later kill.
func (c *Collector) resetHits(ctr *container) {
	if ctr.group == nil {
		return
	}
	hits := ctr.place.LimitHits()
	// Some of them may belong to a kill that has yet to be read.
	if kills, err := ctr.group.Kills(&c.buffer); err == nil && kills == ctr.kills {
		ctr.hits, ctr.newerHits = hits, hits
	}
}

// renewHits runs each window where counters are the main source. It keeps the reading before last,
// because the hits that lead to a kill may have begun just before this one.
func (c *Collector) renewHits(ctr *container) {
	if ctr.group != nil && c.config.Kills == nil {
		ctr.hits, ctr.newerHits = ctr.newerHits, ctr.place.LimitHits()
	}
}

// addKill takes in a kill from a source that does not see which limit was hit.
func (c *Collector) addKill(now time.Time, ctr *container, kill oom.Kill) {
	kill.ContainerID, kill.Cause = ctr.id, report.Cause_CAUSE_NODE
	kill.Limit, kill.Usage = ctr.memoryLimit(), ctr.beforeKill.bytes
	hitLimit := kill.Limit > 0
	if ctr.place != nil {
		hitLimit = ctr.place.HitLimit(ctr.hits, kill.Limit)
	}
	if hitLimit {
		kill.Cause = report.Cause_CAUSE_LIMIT
	}
	c.dedup.Add(now, kill)
}

// podKilled takes in a kill by the node's own OOM handler, which the kernel does not count. All the pod's containers
// die of it, so it is laid at those above their request, as an eviction is, or else at the largest.
func (c *Collector) podKilled(now time.Time, pod *pods.Pod) {
	if pod == nil || pod.Terminating {
		return
	}
	var victims []*container
	for _, run := range pod.Runs {
		if ctr := c.containers[run.ID]; run.Running && ctr.place != nil && ctr.place.InPod {
			victims = append(victims, ctr)
		}
	}
	slices.SortFunc(victims, func(a, b *container) int { return cmp.Compare(b.beforeKill.bytes, a.beforeKill.bytes) })
	withinRequest := func(ctr *container) bool {
		return int64(ctr.beforeKill.bytes) <= ctr.run.Container.GetMemoryRequestBytes()
	}
	blamed := slices.DeleteFunc(slices.Clone(victims), withinRequest)
	if len(blamed) == 0 {
		blamed = victims[:min(len(victims), 1)]
	}
	for _, ctr := range blamed {
		// As 1, it is dropped if the kernel's OOM killer came first.
		c.dedup.Add(now, oom.Kill{
			ContainerID: ctr.id, Ordinal: 1, At: now, Source: report.Source_SOURCE_CGROUP_KILL, Cause: report.Cause_CAUSE_NODE,
			Limit: ctr.memoryLimit(), Usage: ctr.beforeKill.bytes,
		})
	}
}

// recordKill sends a kill, or returns false if it is not yet known whose it is.
func (c *Collector) recordKill(kill oom.Kill) bool {
	now := time.Now()
	ctr := cmp.Or(c.containers[kill.ContainerID], &container{})
	pod, described := ctr.pod, ctr.run.Container
	if pod == nil {
		// The status lags by a second or more, but in a pod of one container there is no doubt.
		if pod = c.pods[kill.PodUID]; pod == nil || pod.Sole == nil || kill.Process == sandboxProcess {
			return false
		}
		described = pod.Sole
	}
	c.sendKill(now, pod, ctr.withRuntimes(described), &report.Kill{
		ContainerId:    kill.ContainerID,
		Ordinal:        kill.Ordinal,
		UnixNanos:      kill.At.UnixNano(),
		Cause:          kill.Cause,
		Source:         kill.Source,
		LimitBytes:     int64(pods.EnforcedLimit(described, kill.Limit)),
		UsageBytes:     int64(kill.Usage),
		GrowingSeconds: uint32(ctr.detector.GrowingFor(kill.At).Seconds()),
		Process:        kill.Process,
		Retold:         kill.Retold,
	})
	return true
}

func (c *Collector) recordEviction(now time.Time, pod *pods.Pod, eviction pods.Eviction) {
	latest := &container{}
	for _, ctr := range c.containers {
		same := ctr.pod != nil && ctr.pod.UID == pod.UID && ctr.run.Container.GetName() == eviction.Container.GetName()
		if same && ctr.beforeKill.bytes > 0 && ctr.firstSeen.After(latest.firstSeen) {
			latest = ctr
		}
	}
	c.sendKill(now, pod, latest.withRuntimes(eviction.Container), &report.Kill{
		ContainerId:    eviction.ID,
		Ordinal:        1,
		UnixNanos:      eviction.At.UnixNano(),
		Cause:          report.Cause_CAUSE_EVICTION,
		Retold:         c.predates(eviction.At),
		Source:         report.Source_SOURCE_POD_STATUS,
		LimitBytes:     eviction.Container.GetMemoryLimitBytes(),
		UsageBytes:     int64(cmp.Or(eviction.Usage, latest.beforeKill.bytes)),
		GrowingSeconds: uint32(latest.detector.GrowingFor(eviction.At).Seconds()),
	})
}

// predates reports whether a time from a pod's status, which is in whole seconds, is from before this agent.
func (c *Collector) predates(t time.Time) bool { return t.Before(c.started.Truncate(time.Second)) }

func (c *Collector) sendKill(now time.Time, pod *pods.Pod, container *report.Container, kill *report.Kill) {
	kill.RequestBytes = container.GetMemoryRequestBytes()
	urgent := newUrgent(now, pod, container)
	urgent.News = &report.Urgent_Kill{Kill: kill}
	c.config.Outbox.Urgent(urgent)

	source, cause := Label(kill.Source), Label(kill.Cause)
	c.metrics.kills.WithLabelValues(source, cause).Inc()
	slog.Info("Out of memory", "pod", pod.Namespace+"/"+pod.Name, "container", container.GetName(), "ordinal", kill.Ordinal,
		"cause", cause, "source", source, "limit", unit.Bytes(kill.LimitBytes), "process", kill.Process)
}
