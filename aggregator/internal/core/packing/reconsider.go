package packing

import (
	"math/rand/v2"
	"slices"
)

// mostPlacements bounds the trials of reconsider. Each node that goes takes about 100,000.
const mostPlacements = 2_000_000

// reconsider tries the nodes that stay once more, one at a time, since those that were given back have made room. It
// ends with a pass that empties none, so every reason is true of the final plan.
func (sim *simulation) reconsider(best nodeOrder, random *rand.Rand) {
	// A placement costs more where there are more nodes to search.
	budget := mostPlacements / max(len(sim.nodes)/500, 1)
	for gained := true; gained; {
		gained = false
		for _, id := range slices.Backward(best.nodes) {
			s := &sim.nodes[id]
			pods := slices.DeleteFunc(slices.Clone(s.pods), func(m *simPod) bool { return m.resident })
			if !sim.tryToEmpty(s, best) {
				continue
			}
			why := cause{text: "its pods would fit elsewhere, but the plan keeps that room, since the scheduler may pack less well"}
			if budget > 0 {
				why = sim.rehearseWithout(s, best, random, &budget)
			}
			if why.text == "" {
				gained = true
			} else {
				sim.giveBack(s, pods, why)
			}
		}
	}
}

// rehearseWithout says why a node that has just been emptied must stay, if so. All pods are then where they were.
func (sim *simulation) rehearseWithout(s *simNode, best nodeOrder, random *rand.Rand, budget *int) cause {
	displaced := sim.displaced()
	places := make(map[*simPod]*simNode, len(displaced))
	for _, m := range displaced {
		places[m] = m.at
	}
	for left := trialsFor(len(displaced)); left >= 0; left-- {
		pods, order := sim.shuffled(displaced, random)
		if left == 0 {
			pods, order = largestFirst(pods), best
		}
		*budget -= len(pods)
		lift(pods)
		if waiting := sim.placeAll(pods, order, true); len(waiting) > 0 {
			why := sim.whyAtRisk(waiting[0], s)
			for _, m := range pods {
				m.moveTo(places[m])
			}
			return why
		}
	}
	return cause{}
}
