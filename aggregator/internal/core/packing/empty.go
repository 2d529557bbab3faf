package packing

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
)

// pack empties as many nodes as it safely can, and leaves every pod on a node that stays.
func (b *board) pack() {
	b.relieve(b.fullestFirst())
	best := b.fullestFirst()
	for _, id := range slices.Backward(best.nodes) {
		b.tryToEmpty(&b.slots[id], best)
	}

	// The plan so far is a jigsaw that the scheduler need not solve: it takes pods as they come, and
	// other plugins outvote the packing score. So nodes are given back until the pods also fit when
	// they arrive in any order and choose badly. The seed is fixed, so that one cluster has one plan.
	random := rand.New(rand.NewPCG(1, 1))
	for {
		for clean := 0; clean < rehearsalsFor(len(b.displaced())); clean++ {
			if !b.rehearse(random) {
				clean = -1
			}
		}
		if b.replay(largestFirst(b.displaced()), best) {
			return
		}
	}
}

// rehearsalsFor says how many rehearsals in a row must succeed. Many pods even out within one.
func rehearsalsFor(pods int) int {
	if pods == 0 {
		return 0
	}
	return min(max(100_000/pods, 3), 300)
}

// fullestFirst is the route by which pods gather on the nodes that are least likely to go.
func (b *board) fullestFirst() route {
	nodes := make([]int, len(b.slots))
	fill := make([]float64, len(b.slots))
	for i := range b.slots {
		s := &b.slots[i]
		nodes[i] = i
		for _, resource := range []int{cpu, memory} {
			fill[i] = max(fill[i], 1-float64(s.free[resource])/float64(max(s.allocatable[resource], 1)))
		}
		if s.stays = s.pinned(); s.stays.text != "" {
			fill[i]++
		}
		if s.closed != "" {
			fill[i] = -1
		}
	}
	slices.SortFunc(nodes, func(x, y int) int {
		return cmp.Or(cmp.Compare(fill[y], fill[x]), strings.Compare(b.slots[x].object.Name, b.slots[y].object.Name))
	})
	// The scheduler too scores only a sample of a large cluster, of 100 nodes or more.
	return route{nodes: nodes, start: func() int { return 0 }, sample: 100}
}

// pinned says why the node stays however much room the others have, if so.
func (s *slot) pinned() cause {
	if s.keep != "" {
		return cause{text: s.keep}
	}
	for _, m := range s.pods {
		if m.keep != "" {
			return cause{m, "pod " + m.String() + " " + m.keep}
		}
	}
	return cause{}
}

// relieve finds other nodes for pods whose raised requests no longer fit where they are.
func (b *board) relieve(r route) {
	for i := range b.movers {
		m := &b.movers[i]
		outgrown := func(resource int) bool {
			return m.home.free[resource] < 0 && m.requests[resource] > m.current.requests[resource]
		}
		if m.resident || m.keep != "" || !outgrown(cpu) && !outgrown(memory) {
			continue
		}
		m.moveTo(nil)
		if b.place(m, r) {
			m.home = m.at
		} else {
			m.moveTo(m.home)
		}
	}
}

// tryToEmpty moves every pod off a node, or none.
func (b *board) tryToEmpty(s *slot, r route) {
	if s.stays.text != "" {
		return
	}
	var own, guests []*mover
	for _, m := range s.pods {
		if m.node != s.node {
			guests = append(guests, m)
		} else if !m.resident {
			own = append(own, m)
		}
	}
	pods := append(largestFirst(own), largestFirst(guests)...)
	b.setEmptied(s, true)
	lift(pods)
	left := b.placeAll(pods, r, true)
	if len(left) == 0 {
		return
	}
	m := left[0]
	s.stays = cause{m, "pod " + m.String() + " fits nowhere else: " + b.explain(m)}
	if m.node != s.node {
		s.stays.text = "it is needed for pods from other nodes, such as " + m.String() + ": " + b.explain(m)
	}
	b.setEmptied(s, false)
	for _, m := range pods {
		m.moveTo(s)
	}
}

// rehearse places the displaced pods in a random order, each on one of a few random nodes.
func (b *board) rehearse(random *rand.Rand) (clean bool) {
	pods := b.displaced()
	random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	start := func() int { return random.IntN(len(b.slots)) }
	return b.replay(pods, route{nodes: random.Perm(len(b.slots)), start: start, sample: 1 << random.IntN(3)})
}

// replay places the displaced pods afresh. A pod that is left over gets its node back.
func (b *board) replay(pods []*mover, r route) (clean bool) {
	lift(pods)
	clean = true
	for _, m := range b.placeAll(pods, r, false) {
		if m.at != nil || b.place(m, r) {
			continue // A node that was given back has helped.
		}
		clean = false
		s := m.home
		s.stays = cause{m, "pod " + m.String() + " could be left without a node, depending on the order of scheduling: " + b.explain(m)}
		b.setEmptied(s, false)
		for _, other := range pods {
			if other.home == s {
				other.moveTo(s)
			}
		}
	}
	return clean
}

// displaced returns the pods that must leave emptied nodes.
func (b *board) displaced() []*mover {
	var pods []*mover
	for i := range b.movers {
		if m := &b.movers[i]; m.home.emptied && !m.resident {
			pods = append(pods, m)
		}
	}
	return pods
}

func lift(pods []*mover) {
	for _, m := range pods {
		m.moveTo(nil)
	}
}

func largestFirst(pods []*mover) []*mover {
	share := func(m *mover) float64 {
		return max(float64(m.requests[cpu])/float64(max(m.home.allocatable[cpu], 1)),
			float64(m.requests[memory])/float64(max(m.home.allocatable[memory], 1)))
	}
	slices.SortFunc(pods, func(x, y *mover) int { return cmp.Or(cmp.Compare(share(y), share(x)), x.id-y.id) })
	return pods
}
