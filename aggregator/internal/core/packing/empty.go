package packing

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
)

// pack empties as many nodes as it safely can, and leaves every pod on a node that stays.
func (sim *simulation) pack() {
	for i := range sim.nodes {
		s := &sim.nodes[i]
		s.stays = s.pinned()
		s.stays.pinned = s.stays.text != ""
	}
	sim.relieve(sim.fullestFirst())
	best := sim.fullestFirst()
	for _, id := range slices.Backward(best.nodes) {
		sim.tryToEmpty(&sim.nodes[id], best)
	}

	// The scheduler need not find the placement so far: it takes pods as they come, and
	// other plugins outvote the packing score. So nodes are given back until the pods also fit when
	// they arrive in any order and choose badly. The seed is fixed, so that one cluster has one plan.
	random := rand.New(rand.NewPCG(1, 1))
	for {
		for clean := 0; clean < trialsFor(len(sim.displaced())); clean++ {
			if !sim.trial(random) {
				clean = -1
			}
		}
		if sim.replay(largestFirst(sim.displaced()), best) {
			break
		}
	}
	sim.reconsider(best, random)
}

// trialsFor says how many trials in a row must succeed. Many pods even out within one.
func trialsFor(pods int) int {
	if pods == 0 {
		return 0
	}
	return min(max(100_000/pods, 3), 300)
}

// fullestFirst is the order in which pods gather on the nodes that are least likely to go.
func (sim *simulation) fullestFirst() nodeOrder {
	nodes := make([]int, len(sim.nodes))
	fill := make([]float64, len(sim.nodes))
	for i := range sim.nodes {
		s := &sim.nodes[i]
		nodes[i] = i
		for _, resource := range []int{cpu, memory} {
			fill[i] = max(fill[i], 1-float64(s.free[resource])/float64(max(s.allocatable[resource], 1)))
		}
		if s.stays.text != "" {
			fill[i]++
		}
		if s.closed != "" {
			fill[i] = -1
		}
	}
	slices.SortFunc(nodes, func(x, y int) int {
		return cmp.Or(cmp.Compare(fill[y], fill[x]), strings.Compare(sim.nodes[x].object.Name, sim.nodes[y].object.Name))
	})
	// The scheduler too scores only a sample of a large cluster, of 100 nodes or more.
	return nodeOrder{nodes: nodes, start: func() int { return 0 }, sample: 100}
}

// pinned says why the node stays however much room the others have, if so.
func (s *simNode) pinned() cause {
	if s.keep != "" {
		return cause{text: s.keep}
	}
	for _, m := range s.pods {
		if m.keep != "" {
			return cause{pod: m, text: "pod " + m.String() + " " + m.keep}
		}
	}
	return cause{}
}

// relieve finds other nodes for pods that must move whatever the plan: their node is being deleted,
// or their raised requests no longer fit it.
func (sim *simulation) relieve(r nodeOrder) {
	for i := range sim.pods {
		m := &sim.pods[i]
		outgrown := func(resource int) bool {
			return m.home.free[resource] < 0 && m.requests[resource] > m.current.requests[resource]
		}
		mustMove := m.home.Deleting || m.keep == "" && (outgrown(cpu) || outgrown(memory))
		if m.resident || !mustMove {
			continue
		}
		m.moveTo(nil)
		if sim.place(m, r) {
			m.home = m.at
		} else {
			m.moveTo(m.home)
		}
	}
}

// tryToEmpty moves every pod off a node, or none.
func (sim *simulation) tryToEmpty(s *simNode, r nodeOrder) (emptied bool) {
	if s.stays.pinned || s.emptied {
		return false
	}
	var own, guests []*simPod
	for _, m := range s.pods {
		if m.node != s.node {
			guests = append(guests, m)
		} else if !m.resident {
			own = append(own, m)
		}
	}
	pods := append(largestFirst(own), largestFirst(guests)...)
	sim.setEmptied(s, true)
	lift(pods)
	left := sim.placeAll(pods, r, true)
	if len(left) > 0 {
		sim.giveBack(s, pods, sim.whyLeftOver(left[0], s, pods))
	}
	return s.emptied
}

// giveBack keeps a node after all, with these pods on it.
func (sim *simulation) giveBack(s *simNode, pods []*simPod, why cause) {
	s.stays = why
	sim.setEmptied(s, false)
	for _, m := range pods {
		m.moveTo(s)
	}
}

// trial places the displaced pods in a random order, each on one of a few random nodes.
func (sim *simulation) trial(random *rand.Rand) (clean bool) {
	return sim.replay(sim.shuffled(sim.displaced(), random))
}

func (sim *simulation) shuffled(pods []*simPod, random *rand.Rand) ([]*simPod, nodeOrder) {
	random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	start := func() int { return random.IntN(len(sim.nodes)) }
	return pods, nodeOrder{nodes: random.Perm(len(sim.nodes)), start: start, sample: 1 << random.IntN(3)}
}

// replay places the displaced pods afresh. A pod that is left over gets its node back.
func (sim *simulation) replay(pods []*simPod, r nodeOrder) (clean bool) {
	lift(pods)
	clean = true
	for _, m := range sim.placeAll(pods, r, false) {
		if m.at != nil || sim.place(m, r) {
			continue // A node that was given back has helped.
		}
		clean = false
		s := m.home
		own := slices.DeleteFunc(slices.Clone(pods), func(other *simPod) bool { return other.home != s })
		sim.giveBack(s, own, sim.whyAtRisk(m, s))
	}
	return clean
}

// displaced returns the pods that must leave emptied nodes.
func (sim *simulation) displaced() []*simPod {
	var pods []*simPod
	for i := range sim.pods {
		if m := &sim.pods[i]; m.home.emptied && !m.resident {
			pods = append(pods, m)
		}
	}
	return pods
}

func lift(pods []*simPod) {
	for _, m := range pods {
		m.moveTo(nil)
	}
}

func largestFirst(pods []*simPod) []*simPod {
	// The keys are worked out once, since following each pod's pointers costs more than the sort.
	type keyed struct {
		share float64
		id    int
		pod   *simPod
	}
	keys := make([]keyed, len(pods))
	for i, m := range pods {
		share := func(resource int) float64 {
			return float64(m.requests[resource]) / float64(max(m.home.allocatable[resource], 1))
		}
		keys[i] = keyed{max(share(cpu), share(memory)), m.id, m}
	}
	slices.SortFunc(keys, func(x, y keyed) int { return cmp.Or(cmp.Compare(y.share, x.share), x.id-y.id) })
	for i := range keys {
		pods[i] = keys[i].pod
	}
	return pods
}
