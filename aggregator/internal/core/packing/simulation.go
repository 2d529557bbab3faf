package packing

import (
	"math"
	"slices"
)

// A simulation is a cluster whose pods can be moved about. Each Consolidation has its own.
type simulation struct {
	resources resourceIndex
	scorer    *scorer
	nodes     []simNode // by node id
	rooms     []room    // by node id
	pods      []simPod  // by pod id
	matching  map[*term][]*simPod
	emptyings int // counts the changes to which nodes are emptied

	verdicts map[*nodeRules][]verdict // by node id
	domains  map[string][]domain      // by topology key, then node id
	regions  map[regionKey]*region
}

// A simNode is a node in the simulation.
type simNode struct {
	*node
	free    vector
	room    *room
	scored  [2]int64
	pods    []*simPod
	ports   []hostPort
	emptied bool
	stays   cause
}

// room is a node's free CPU and memory, or negative once it is emptied. Most nodes fail on this
// alone, so it is kept apart, where a search can scan it without leaving the processor's cache.
type room [2]int64

// cause is why a node stays.
type cause struct {
	pod  *simPod
	text string
	// misfit says that the pod found no place even without the others of its node.
	misfit bool
	// pinned says that room makes no difference.
	pinned bool
}

// A simPod is a pod in the simulation.
type simPod struct {
	*pod
	*demand
	home       *simNode // where it runs unless that node is emptied
	at         *simNode // nil while it waits for a node
	repelledBy []repulsion
}

// repulsion is an anti-affinity term of other pods that selects this one.
type repulsion struct {
	topologyKey string
	holders     []*simPod
}

func newSimulation(c *Cluster, options Options) *simulation {
	sim := &simulation{
		resources: c.resources,
		scorer:    newScorer(options.Scoring, c.resources),
		nodes:     make([]simNode, len(c.nodes)),
		rooms:     make([]room, len(c.nodes)),
		pods:      make([]simPod, len(c.pods)),
		verdicts:  map[*nodeRules][]verdict{},
		domains:   map[string][]domain{},
		regions:   map[regionKey]*region{},
	}
	for i, n := range c.nodes {
		sim.nodes[i] = simNode{node: n, free: sim.capacity(n), room: &sim.rooms[i]}
		sim.nodes[i].updateRoom()
	}
	for i, p := range c.pods {
		m := &sim.pods[i]
		*m = simPod{pod: p, demand: p.recommended, home: &sim.nodes[p.node.id]}
		if options.Current {
			m.demand = p.current
		}
		m.moveTo(m.home)
	}
	sim.resolveTerms()
	return sim
}

func (sim *simulation) capacity(n *node) vector {
	v := make(vector, len(sim.resources))
	copy(v, n.allocatable)
	for resource := range v {
		if limit, ok := n.attachLimit[resource]; ok {
			v[resource] = limit
		} else if sim.resources.isAttachments(resource) {
			v[resource] = math.MaxInt32
		}
	}
	return v
}

// resolveTerms finds, once, the pods that each term selects.
func (sim *simulation) resolveTerms() {
	holders := map[*peerRules][]*simPod{}
	var rules []*peerRules
	var terms []*term
	for i := range sim.pods {
		m := &sim.pods[i]
		r := m.peerRules
		if r == noPeerRules {
			continue
		}
		if holders[r] == nil {
			rules = append(rules, r)
			terms = append(append(terms, r.affinity...), r.antiAffinity...)
			for _, s := range r.spread {
				terms = append(terms, &s.term)
			}
		}
		holders[r] = append(holders[r], m)
	}

	index := newPodIndex(sim.pods, terms)
	sim.matching = make(map[*term][]*simPod, len(terms))
	for _, t := range terms {
		sim.matching[t] = index.find(t)
	}
	for _, r := range rules {
		for _, t := range r.antiAffinity {
			for _, m := range sim.matching[t] {
				m.repelledBy = append(m.repelledBy, repulsion{t.topologyKey, holders[r]})
			}
		}
	}
}

// moveTo puts the pod on a node, or on none.
func (m *simPod) moveTo(to *simNode) {
	if from := m.at; from != nil {
		i := slices.Index(from.pods, m)
		from.pods = slices.Delete(from.pods, i, i+1)
		for _, port := range m.ports {
			i := slices.Index(from.ports, port)
			from.ports = slices.Delete(from.ports, i, i+1)
		}
		from.count(m.demand, -1)
	}
	if m.at = to; to != nil {
		to.pods, to.ports = append(to.pods, m), append(to.ports, m.ports...)
		to.count(m.demand, 1)
	}
}

func (s *simNode) count(d *demand, times int64) {
	s.free.add(d.requests, -times)
	s.scored[cpu] += times * d.scored[cpu]
	s.scored[memory] += times * d.scored[memory]
	s.updateRoom()
}

func (s *simNode) updateRoom() {
	*s.room = room{max(s.free[cpu], 0), max(s.free[memory], 0)}
	if s.emptied {
		*s.room = room{-1, -1}
	}
}

// running reports whether the pod is on a node that stays.
func (m *simPod) running() bool { return m.at != nil && !m.at.emptied }

func (sim *simulation) setEmptied(s *simNode, emptied bool) {
	s.emptied = emptied
	s.updateRoom()
	sim.emptyings++
}

// rewind puts every pod back where it runs today.
func (sim *simulation) rewind() {
	for i := range sim.nodes {
		sim.setEmptied(&sim.nodes[i], false)
	}
	for i := range sim.pods {
		m := &sim.pods[i]
		if m.home = &sim.nodes[m.node.id]; m.at != m.home {
			m.moveTo(m.home)
		}
	}
}

// verdictsOf returns what the rules say of each node.
func (sim *simulation) verdictsOf(r *nodeRules) []verdict {
	verdicts, ok := sim.verdicts[r]
	if !ok {
		verdicts = make([]verdict, len(sim.nodes))
		for i := range sim.nodes {
			verdicts[i] = r.judge(sim.nodes[i].node)
		}
		sim.verdicts[r] = verdicts
	}
	return verdicts
}

// A domain numbers one value of a topology key.
type domain int32

const noDomain domain = -1

// domainsOf returns each node's domain.
func (sim *simulation) domainsOf(topologyKey string) []domain {
	domains, ok := sim.domains[topologyKey]
	if ok {
		return domains
	}
	numbers := map[string]domain{}
	for i := range sim.nodes {
		d := noDomain
		if value, labelled := sim.nodes[i].object.Labels[topologyKey]; labelled {
			if d, ok = numbers[value]; !ok {
				d = domain(i)
				numbers[value] = d
			}
		}
		domains = append(domains, d)
	}
	sim.domains[topologyKey] = domains
	return domains
}
