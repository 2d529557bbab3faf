package benchmark

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/snug-dev/snug/test/fleet"
)

// Each minute this share of the pods is replaced by rollouts, and as many again one by one, as when nodes are drained.
const replacedShare = 0.005

// churn replaces pods in the agents' reports. Those in the API server stay, since the aggregator does not watch them.
type churn struct {
	mu        sync.Mutex
	revisions map[*fleet.Workload]int
}

func (c *churn) revision(w *fleet.Workload) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.revisions[w]
}

// rollOut changes Deployments at an even pace until ctx ends.
func (r *rig) rollOut(ctx context.Context) error {
	random, pods := rand.New(rand.NewPCG(1, 6)), len(r.fleet.Nodes)*podsPerNode
	for due := time.Now(); ; {
		w := &r.fleet.Workloads[random.IntN(len(r.fleet.Workloads))]
		if w.Kind != "Deployment" {
			continue
		}
		due = due.Add(time.Duration(float64(time.Minute) * float64(w.Replicas) / (replacedShare * float64(pods))))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(due)):
		}
		if err := w.RollOut(context.WithoutCancel(ctx), r.cluster.Client, r.churn.revision(w)+1); err != nil {
			return err
		}
		r.churn.mu.Lock()
		r.churn.revisions[w]++
		r.churn.mu.Unlock()
	}
}

// replacePods is one minute's churn on a node.
func (r *rig) replacePods(ctx context.Context, a *agent, now time.Time) error {
	for i, pod := range a.Pods {
		revision := r.churn.revision(pod.Workload)
		if revision == pod.Revision && rand.Float64() >= replacedShare {
			continue
		}
		a.Pods[i] = pod.Successor(revision, now)
		r.agents.replaced.Add(1)
		for container := range pod.Workload.Containers {
			if err := a.Send(ctx, a.js, a.Pods[i].Start(container)); err != nil {
				return err
			}
		}
	}
	return nil
}
