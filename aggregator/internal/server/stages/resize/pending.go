package resize

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/capacity"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// This file gives way to pods that find no node: first with their own raises, and then with those of one node's pods.

const (
	// A pod that an autoscaler may bring a node for is left this long.
	awaitAutoscaler = 5 * time.Minute
	// A node's raises stay back for this long, and then take whatever room is left.
	yieldFor = 5 * time.Minute
	// Each round looks at so many nodes, picked at random.
	nodesPerRound = 10
)

var bothRequests = []string{string(corev1.ResourceRequestsCPU), string(corev1.ResourceRequestsMemory)}

func (r *Resizer) noteRaise(node string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.raised[node] = r.clock.Now()
}

// pendingPods is used by one goroutine.
type pendingPods struct {
	*Resizer
	// tried has the nodes that have given way to each pod, and "" once it has itself. If it still waits, the cause is another.
	tried map[types.UID][]string
}

type pendingPod struct {
	*corev1.Pod
	plan.Placement
	needs unit.Resources
}

func (p *pendingPods) makeRoom(ctx context.Context) error {
	if len(p.workloads()) == 0 || p.pause.State().On || p.isUnsupported() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods, err := capacity.PodsOn(ctx, p.clients.Typed, "")
	if err != nil {
		return err
	}
	var waiting []pendingPod
	earlier := p.tried
	p.tried = map[types.UID][]string{}
	for i := range pods {
		pod := &pods[i]
		w := pendingPod{pod, plan.PlacementOf(pod, owner.Of(pod).Kind == "DaemonSet"), target.Requests(pod)}
		if p.tried[pod.UID] = earlier[pod.UID]; p.lacksRoom(w) && !p.shrink(ctx, pod) {
			waiting = append(waiting, w)
		}
	}
	p.mu.Lock()
	names := slices.Collect(maps.Keys(p.raised))
	p.mu.Unlock()
	for looked, i := 0, 0; i < len(names) && looked < nodesPerRound; i++ {
		node := p.capacity.Node(names[i])
		if node != nil && slices.ContainsFunc(waiting, func(w pendingPod) bool { return p.mayUse(w, node) }) {
			if waiting, err = p.yield(ctx, node, waiting); err != nil {
				return err
			}
			looked++
		}
	}
	return nil
}

func (p *pendingPods) mayUse(w pendingPod, node *target.Node) bool {
	return w.Allows(node.Node) && !slices.Contains(p.tried[w.UID], node.Name)
}

// lacksRoom says that the scheduler found too little CPU or memory for a pod, and that nothing else is about to help.
func (p *pendingPods) lacksRoom(w pendingPod) bool {
	short := slices.ContainsFunc(w.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable &&
			(strings.Contains(c.Message, "Insufficient cpu") || strings.Contains(c.Message, "Insufficient memory"))
	})
	if !short || w.DeletionTimestamp != nil {
		return false
	}
	return owner.Of(w).Kind == "DaemonSet" || p.clock.Since(w.CreationTimestamp.Time) > awaitAutoscaler ||
		!slices.ContainsFunc(p.capacity.Nodes(), func(node *target.Node) bool { return node.Autoscaled && w.Allows(node.Node) })
}

// shrink takes back what the webhook added to a pod, and says whether that is under way.
func (p *pendingPods) shrink(ctx context.Context, pod *corev1.Pod) bool {
	if !target.Changed(pod) || slices.Contains(p.tried[pod.UID], "") {
		return false
	}
	a, f, ok := p.factsOfRead(ctx, pod)
	if !ok || !target.IsRaised(f, bothRequests) {
		return false
	}
	p.giveWay(a.Workload.Ref, annotation.GivesWay{Amounts: bothRequests, Cause: "a pod that snug made larger found no node"})
	p.urgent.Add(keyOf(a, pod))
	p.tried[pod.UID] = append(p.tried[pod.UID], "")
	return true
}

// yield takes back the raises on a node, if that makes room for any of the pods. It returns those that it does not help.
func (p *pendingPods) yield(ctx context.Context, node *target.Node, waiting []pendingPod) ([]pendingPod, error) {
	pods, err := capacity.PodsOn(ctx, p.clients.Typed, node.Name)
	if err != nil {
		return nil, err
	}
	free := target.Free(node, pods, func(*corev1.Pod) bool { return false })
	freed := free
	var raised []podKey
	for i := range pods {
		if !target.Changed(&pods[i]) {
			continue
		}
		if a, f, ok := p.factsOfRead(ctx, &pods[i]); ok && target.IsRaised(f, bothRequests) {
			freed, raised = workload.Plus(freed, target.Raise(f).Requests), append(raised, keyOf(a, &pods[i]))
		}
	}
	yields := annotation.GivesWay{Running: true, Cause: "a pod found no room on node " + node.Name, Until: p.clock.Now().Add(yieldFor)}
	waiting = slices.DeleteFunc(waiting, func(w pendingPod) bool {
		if !p.mayUse(w, node) || workload.Lesser(w.needs, freed) != w.needs || workload.Lesser(w.needs, free) == w.needs {
			return false
		}
		if w.needs.CPU > free.CPU {
			yields.Amounts = append(yields.Amounts, bothRequests[0])
		}
		if w.needs.Memory > free.Memory {
			yields.Amounts = append(yields.Amounts, bothRequests[1])
		}
		free, freed, p.tried[w.UID] = workload.Minus(free, w.needs), workload.Minus(freed, w.needs), append(p.tried[w.UID], node.Name)
		return true
	})
	if len(yields.Amounts) > 0 {
		p.mu.Lock()
		p.yielding[node.Name] = joined(p.yielding[node.Name], yields, p.clock.Now())
		p.mu.Unlock()
		for _, key := range raised {
			p.urgent.Add(key)
		}
	}
	return waiting, nil
}
