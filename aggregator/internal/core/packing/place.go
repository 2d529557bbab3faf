package packing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A search looks for a node for one pod.
type search struct {
	*simPod
	verdicts []verdict
	censuses []census
}

// An obstacle is the first rule that keeps a pod off a node. The index says which resource, volume,
// port or census.
type obstacle struct {
	kind  obstacleKind
	index int
}

type obstacleKind uint8

const (
	noObstacle obstacleKind = iota
	nodeClosed
	nodeRuledOut
	tooLittle
	volumeOutOfReach
	portTaken
	wrongCompany
)

func (sim *simulation) searchFor(m *simPod) search {
	return search{m, sim.verdictsOf(m.nodeRules), sim.censusesFor(m)}
}

func (q *search) obstacleOn(s *simNode) obstacle {
	if s.closed != "" {
		return obstacle{kind: nodeClosed}
	}
	if q.verdicts[s.id]&^discouraged != 0 {
		return obstacle{kind: nodeRuledOut}
	}
	for resource, amount := range q.requests {
		if amount > s.free[resource] && amount > 0 {
			return obstacle{tooLittle, resource}
		}
	}
	for i, v := range q.volumes {
		if !v.reachableFrom(s.object) {
			return obstacle{volumeOutOfReach, i}
		}
	}
	for i, port := range q.ports {
		if slices.ContainsFunc(s.ports, port.conflicts) {
			return obstacle{portTaken, i}
		}
	}
	for i := range q.censuses {
		if !q.censuses[i].admits(s) {
			return obstacle{wrongCompany, i}
		}
	}
	return obstacle{}
}

// A nodeOrder is the order in which a pod tries nodes. It takes the best of the first few that it fits.
type nodeOrder struct {
	nodes  []int // ids
	start  func() int
	sample int
}

// place puts a waiting pod on a node, if any will take it.
func (sim *simulation) place(m *simPod, r nodeOrder) bool {
	// PreferNoSchedule outweighs any score, as it does with the scheduler's default weights.
	const undiscouraged = 101
	q := sim.searchFor(m)
	var best *simNode
	bestScore, found := int64(-1), 0
	start := r.start()
	for _, nodes := range [][]int{r.nodes[start:], r.nodes[:start]} {
		for found < r.sample {
			if nodes = sim.skipToRoom(&q, nodes); len(nodes) == 0 {
				break
			}
			s := &sim.nodes[nodes[0]]
			if nodes = nodes[1:]; q.obstacleOn(s).kind != noObstacle {
				continue
			}
			found++
			score := sim.scorer.score(m.demand, s)
			if q.verdicts[s.id]&discouraged == 0 {
				score += undiscouraged
			}
			if score > bestScore {
				best, bestScore = s, score
			}
		}
	}
	m.moveTo(best)
	return best != nil
}

// skipToRoom drops the leading nodes that plainly cannot take the pod. Planning spends most of its
// time here, so three tests share one branch: each makes the result negative when it fails.
func (sim *simulation) skipToRoom(q *search, nodes []int) []int {
	rooms, verdicts, need := sim.rooms, q.verdicts, room(q.requests)
	for i, id := range nodes {
		if (rooms[id][cpu]-need[cpu])|(rooms[id][memory]-need[memory])|-int64(verdicts[id]&^discouraged) >= 0 {
			return nodes[i:]
		}
	}
	return nil
}

// placeAll places waiting pods in order, and returns those that are left. Like the scheduler it tries
// again for a pod that may only have been waiting for another. With allOrNothing it stops at the
// first pod for which that is no hope.
func (sim *simulation) placeAll(pods []*simPod, r nodeOrder, allOrNothing bool) (left []*simPod) {
	for {
		var again []*simPod
		for _, m := range pods {
			switch {
			case sim.place(m, r):
			case len(m.peerRules.affinity)+len(m.peerRules.spread) > 0:
				again = append(again, m)
			case allOrNothing:
				return []*simPod{m}
			default:
				left = append(left, m)
			}
		}
		if len(again) == 0 || len(again) == len(pods) {
			return append(left, again...)
		}
		pods = again
	}
}

// explain says why no node takes a waiting pod, such as "too little cpu (3 nodes), cordoned (1 node)".
func (sim *simulation) explain(m *simPod) string {
	q := sim.searchFor(m)
	counts := map[obstacle]int{}
	nodes := map[string]int{}
	for i := range sim.nodes {
		s := &sim.nodes[i]
		if s.emptied {
			continue
		}
		if o := q.obstacleOn(s); o.kind == nodeClosed || o.kind == nodeRuledOut {
			nodes[q.describeNode(s)]++
		} else {
			counts[o]++
		}
	}
	for o, n := range counts {
		nodes[sim.describe(&q, o)] += n
	}
	if len(nodes) == 0 {
		return "no other node is left"
	}
	causes := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int {
		return cmp.Or(nodes[b]-nodes[a], strings.Compare(a, b))
	})
	const mostShown = 4
	causes = causes[:min(len(causes), mostShown)]
	for i, text := range causes {
		causes[i] = fmt.Sprintf("%s (%s)", text, plural(nodes[text], "node"))
	}
	return strings.Join(causes, ", ")
}

func (q *search) describeNode(s *simNode) string {
	switch v := q.verdicts[s.id]; {
	case s.closed != "":
		return s.closed
	case v&unselected != 0:
		return "its node selector or affinity"
	case v&tainted != 0:
		return "untolerated taint " + q.nodeRules.firstTaint(s.object, tainted)
	}
	return "taint " + q.nodeRules.firstTaint(s.object, evicting) + ", tolerated only for a time"
}

func (sim *simulation) describe(q *search, o obstacle) string {
	switch {
	case o.kind == volumeOutOfReach:
		return "volume " + q.volumes[o.index].name + " is out of reach"
	case o.kind == portTaken:
		return fmt.Sprintf("host port %d is taken", q.ports[o.index].port)
	case o.kind == wrongCompany:
		return q.censuses[o.index].rule + " over " + q.censuses[o.index].topologyKey
	case o.index == podCount:
		return "too many pods"
	case sim.resources.isAttachments(o.index):
		return "no " + string(sim.resources[o.index])
	}
	return "too little " + string(sim.resources[o.index])
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
