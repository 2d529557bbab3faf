package packing

import (
	"math"
	"slices"
)

// A census says how many pods of some kind each domain has, and how many it must have for the pod
// at hand to go there.
type census struct {
	rule        string
	topologyKey string
	domains     []domain // by node id
	pods        map[domain]int
	least, most int
	needsLabel  bool
}

func (c *census) admits(s *simNode) bool {
	d := c.domains[s.id]
	if d == noDomain {
		return !c.needsLabel
	}
	return c.least <= c.pods[d] && c.pods[d] <= c.most
}

func (sim *simulation) count(rule, topologyKey string, pods []*simPod, counts func(*simPod) bool) census {
	c := census{rule: rule, topologyKey: topologyKey, domains: sim.domainsOf(topologyKey), pods: map[domain]int{}}
	for _, m := range pods {
		if m.running() && c.domains[m.at.id] != noDomain && (counts == nil || counts(m)) {
			c.pods[c.domains[m.at.id]]++
		}
	}
	return c
}

// censusesFor turns every rule between this pod and others into a census of the simulation as it is now.
func (sim *simulation) censusesFor(m *simPod) []census {
	censuses := sim.affinityCensuses(m)
	for _, t := range m.peerRules.antiAffinity {
		censuses = append(censuses, sim.count("its pod anti-affinity", t.topologyKey, sim.matching[t], nil))
	}
	for _, r := range m.repelledBy {
		censuses = append(censuses, sim.count("another pod's anti-affinity", r.topologyKey, r.holders, nil))
	}
	for _, s := range m.peerRules.spread {
		censuses = append(censuses, sim.spreadCensus(m, s))
	}
	return censuses
}

func (sim *simulation) affinityCensuses(m *simPod) []census {
	terms := m.peerRules.affinity
	// The scheduler counts only pods that match every term.
	matchesAll := func(other *simPod) bool {
		return !slices.ContainsFunc(terms, func(t *term) bool { return !t.matches(other.pod) })
	}
	var censuses []census
	anywhere := false
	for _, t := range terms {
		c := sim.count("its pod affinity", t.topologyKey, sim.matching[t], func(other *simPod) bool {
			return !other.terminating && matchesAll(other)
		})
		c.least, c.most, c.needsLabel = 1, math.MaxInt, true
		anywhere = anywhere || len(c.pods) > 0
		censuses = append(censuses, c)
	}
	// The first of a group that wants to be together may go anywhere.
	if !anywhere && matchesAll(m) {
		for i := range censuses {
			censuses[i].least = 0
		}
	}
	return censuses
}

func (sim *simulation) spreadCensus(m *simPod, s *spread) census {
	region := sim.regionOf(m, s)
	c := sim.count("its topology spread", s.topologyKey, sim.matching[&s.term], func(other *simPod) bool {
		return !other.terminating && region.includes[other.at.id]
	})
	fewest := 0
	if len(c.pods) > 0 && len(c.pods) == region.domains && region.domains >= s.minDomains {
		fewest = math.MaxInt
		for _, n := range c.pods {
			fewest = min(fewest, n)
		}
	}
	c.most, c.needsLabel = fewest+s.maxSkew, true
	if s.matches(m.pod) {
		c.most--
	}
	return c
}

// A region is the nodes that a spread constraint counts on.
//
// An emptied node stays in it, because a node is drained before it is deleted and the scheduler
// counts cordoned nodes. So no plan gives up a workload's last node in a zone that it spreads over.
// Only nodeTaintsPolicy: Honor leaves cordoned nodes out.
type region struct {
	includes  []bool // by node id
	domains   int
	emptyings int
}

type regionKey struct {
	rules       *nodeRules
	excluding   verdict
	topologyKey string
	allKeys     string
}

func (sim *simulation) regionOf(m *simPod, s *spread) *region {
	key := regionKey{rules: m.nodeRules, excluding: s.excluding, topologyKey: s.topologyKey}
	for _, other := range m.peerRules.spread {
		key.allKeys += other.topologyKey + ","
	}
	honoursTaints := s.excluding&tainted != 0
	if r := sim.regions[key]; r != nil && (!honoursTaints || r.emptyings == sim.emptyings) {
		return r
	}

	r := &region{includes: make([]bool, len(sim.nodes)), emptyings: sim.emptyings}
	for i, v := range sim.verdictsOf(m.nodeRules) {
		r.includes[i] = v&s.excluding == 0 && (!honoursTaints || !sim.nodes[i].emptied)
	}
	for _, other := range m.peerRules.spread {
		for i, d := range sim.domainsOf(other.topologyKey) {
			r.includes[i] = r.includes[i] && d != noDomain
		}
	}
	seen := make([]bool, len(sim.nodes))
	for i, d := range sim.domainsOf(s.topologyKey) {
		if r.includes[i] && !seen[d] {
			seen[d] = true
			r.domains++
		}
	}
	sim.regions[key] = r
	return r
}
