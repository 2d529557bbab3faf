package publish

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/advisor"
	"github.com/snug-dev/snug/aggregator/internal/server/ingest"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const staleKill = 24 * time.Hour

// announce tells of a kill or a warning: on the workload, or on the pod if it has none.
func (p *Publisher) announce(news ingest.News) {
	pod, kill := news.GetPod(), news.GetKill()
	// A new agent tells again of kills that may be days old.
	if kill != nil && time.Since(time.Unix(0, kill.GetUnixNanos())) > staleKill {
		return
	}
	subject := fmt.Sprintf("Container %s of pod %s", news.GetContainer().GetName(), pod.GetName())
	if process := kill.GetProcess(); process != "" {
		subject += fmt.Sprintf(" (process %.32q)", process)
	}
	if news.Workload == (workload.Ref{}) {
		if kill != nil && p.isNewStray(kill) {
			holder := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: types.UID(pod.GetUid())}
			p.clients.Events.Eventf(holder, corev1.EventTypeWarning, "OOMKilled", "%s %s.", subject, fate(kill))
		}
		return
	}
	entry := p.catalog.Lookup(news.Workload)
	if !entry.Selected || entry.Policy(news.GetContainer().GetName()).Ignore {
		return
	}
	holder := catalog.Reference(entry.Workload)
	if kill != nil {
		p.clients.Events.Eventf(holder, corev1.EventTypeWarning, "OOMKilled", "%s %s.", subject, fate(kill))
	} else if news.Fresh {
		p.clients.Events.Eventf(holder, corev1.EventTypeWarning, "MemoryNearLimit", "%s holds %s that cannot be reclaimed, of a limit of %s.",
			subject, inMi(news.GetWarning().GetUnreclaimableBytes()), inMi(news.GetContainer().GetMemoryLimitBytes()))
	}
}

// isNewStray drops repeats of a kill that has no series to remember it.
func (p *Publisher) isNewStray(kill *report.Kill) bool {
	key := fmt.Sprint(kill.GetContainerId(), "/", kill.GetOrdinal())
	_, known := p.strayKills.Get(key)
	p.strayKills.Add(key, nil)
	return !known
}

func fate(kill *report.Kill) string {
	if kill.GetCause() == report.Cause_CAUSE_LIMIT {
		return fmt.Sprintf("was OOM-killed at its limit of %s", inMi(kill.GetLimitBytes()))
	}
	how := "was OOM-killed because its node ran out of memory"
	if kill.GetCause() == report.Cause_CAUSE_EVICTION {
		how = "was evicted because its node was short of memory"
	}
	if kill.GetUsageBytes() == 0 {
		return how
	}
	return fmt.Sprintf("%s; it used %s and requested %s", how, inMi(kill.GetUsageBytes()), inMi(kill.GetRequestBytes()))
}

func inMi(bytes int64) unit.Bytes { return unit.Bytes(bytes).CeilMi() }

// announceBumps tells of each OOM floor that is higher than before.
func (p *Publisher) announceBumps(a advisor.Advised, before annotation.Recommendation) {
	for _, c := range a.Advice.Containers {
		if floorOf(&c) <= floorOf(before.Container(c.Name)) {
			continue
		}
		advice := "a memory request of " + c.Requests.Memory.String()
		if c.Limits.Memory > 0 {
			advice += " and a limit of " + c.Limits.Memory.String()
		}
		p.clients.Events.Eventf(catalog.Reference(a.Workload), corev1.EventTypeWarning, "OOMBump", "Container %s should have %s: %s", c.Name, advice, c.Reason.Memory)
	}
}

func floorOf(c *annotation.Container) unit.Bytes {
	if c == nil || c.LastOOM == nil {
		return 0
	}
	return c.LastOOM.Floor
}
