package packing

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Options say how to plan.
type Options struct {
	Scoring Scoring
	// Current plans by today's requests, even where there is advice.
	Current bool
}

// Consolidation says which nodes could be emptied together. Its JSON is the output of `snug nodes -o json`.
type Consolidation struct {
	// Basis is the requests that were packed: "recommended" or "current".
	Basis string `json:"basis"`
	Nodes []Node `json:"nodes"`
	// Freed is what the removable nodes could have held.
	Freed Amounts `json:"freed"`
	// PodsWithoutRequests take room that packing cannot see.
	PodsWithoutRequests []UnsizedPod `json:"podsWithoutRequests"`
}

// Node is one node's part in a Consolidation.
type Node struct {
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	Removable bool      `json:"removable"`
	Reason    string    `json:"reason"`
	// Pod is the pod that keeps the node, or that found no place, as NAMESPACE/NAME.
	Pod string `json:"pod,omitempty"`

	// Pool is its node pool, or else its instance type.
	Pool string `json:"pool,omitempty"`
	State
	Taints []corev1.Taint `json:"taints,omitempty"`

	Allocatable Amounts `json:"allocatable"`
	Requested   Amounts `json:"requested"`
	// Recommended is what the node's pods would request with the advice applied.
	Recommended Amounts `json:"recommended"`
	// Used is left for the caller to fill in.
	Used *Amounts `json:"used,omitempty"`
	// After is what would be requested of the node once the plan is carried out.
	After Amounts `json:"after"`

	// Moves are the pods that leave. They leave a node that stays only if it is being deleted, or the advice no longer fits there.
	Moves []Move `json:"moves,omitempty"`
}

// Move says where a pod would go.
type Move struct {
	Pod string `json:"pod"`
	To  string `json:"to"`
}

// UnsizedPod is a pod that requests no CPU or no memory.
type UnsizedPod struct {
	Pod     string                `json:"pod"`
	Node    string                `json:"node"`
	Missing []corev1.ResourceName `json:"missing"`
}

// Consolidate works out which nodes could go. It leaves the cluster as it is.
func (c *Cluster) Consolidate(options Options) *Consolidation {
	sim := newSimulation(c, options)
	sim.pack()

	plan := &Consolidation{Basis: "recommended", Nodes: make([]Node, len(c.nodes)), PodsWithoutRequests: []UnsizedPod{}}
	if options.Current {
		plan.Basis = "current"
	}
	own := make([][]*simPod, len(c.nodes))
	for i := range sim.pods {
		m := &sim.pods[i]
		own[m.node.id] = append(own[m.node.id], m)
		if missing := m.missingRequests(); missing != nil && !m.node.Virtual {
			plan.PodsWithoutRequests = append(plan.PodsWithoutRequests, UnsizedPod{m.String(), m.node.object.Name, missing})
		}
	}
	freed := make(vector, len(c.resources))
	for i := range sim.nodes {
		s := &sim.nodes[i]
		plan.Nodes[i] = sim.report(s, own[i])
		if s.emptied {
			freed.add(s.allocatable, 1)
		}
	}
	plan.Freed = c.resources.amounts(freed)
	sim.rewind()
	for i := range sim.nodes {
		plan.Nodes[i].Reason = sim.reason(&sim.nodes[i], &plan.Nodes[i])
	}
	slices.SortFunc(plan.Nodes, func(x, y Node) int { return strings.Compare(x.Name, y.Name) })
	return plan
}

func (m *simPod) missingRequests() []corev1.ResourceName {
	var missing []corev1.ResourceName
	if m.requests[cpu] == 0 {
		missing = append(missing, corev1.ResourceCPU)
	}
	if m.requests[memory] == 0 {
		missing = append(missing, corev1.ResourceMemory)
	}
	return missing
}

// report describes a node but for its reason, given the pods that run on it today.
func (sim *simulation) report(s *simNode, own []*simPod) Node {
	sum := func(pods []*simPod, of func(*simPod) *demand) Amounts {
		total := make(vector, len(sim.resources))
		for _, m := range pods {
			total.add(of(m).requests, 1)
		}
		return sim.resources.amounts(total)
	}
	n := Node{
		Name:        s.object.Name,
		UID:         s.object.UID,
		Removable:   s.emptied,
		Pool:        s.pool,
		State:       s.State,
		Taints:      s.object.Spec.Taints,
		Allocatable: sim.resources.amounts(s.allocatable),
		Requested:   sum(own, func(m *simPod) *demand { return m.current }),
		Recommended: sum(own, func(m *simPod) *demand { return m.recommended }),
	}
	for _, m := range own {
		if m.at != s {
			n.Moves = append(n.Moves, Move{m.String(), m.at.object.Name})
		}
	}
	if !s.emptied {
		n.After = sum(s.pods, func(m *simPod) *demand { return m.demand })
		if s.stays.pod != nil {
			n.Pod = s.stays.pod.String()
		}
	}
	return n
}

// Removable counts the nodes that could go.
func (p *Consolidation) Removable() int { return p.count(func(n *Node) bool { return n.Removable }) }

// Virtual counts the nodes that belong in no total.
func (p *Consolidation) Virtual() int { return p.count(func(n *Node) bool { return n.Virtual }) }

func (p *Consolidation) count(is func(*Node) bool) (count int) {
	for i := range p.Nodes {
		if is(&p.Nodes[i]) {
			count++
		}
	}
	return count
}
