package packing

import "slices"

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
