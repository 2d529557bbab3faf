package packing

import (
	"math"
	"slices"
)

// A board is a cluster whose pods can be moved about. Each plan has its own.
type board struct {
	resources resourceIndex
	scorer    *scorer
	slots     []slot  // by node id
	rooms     []room  // by node id
	movers    []mover // by pod id
	matching  map[*term][]*mover
	emptyings int // counts the changes to which nodes are emptied

	verdicts map[*nodeRules][]verdict // by node id
	domains  map[string][]domain      // by topology key, then node id
	regions  map[regionKey]*region
}

// A slot is a node on the board.
type slot struct {
	*node
	free    vector
	room    *room
	scored  [2]int64
	pods    []*mover
	ports   []hostPort
	emptied bool
	stays   cause
}

// room is a node's free CPU and memory, or negative once it is emptied. Most nodes fail on this
// alone, so it is kept apart, where a search can scan it without leaving the processor's cache.
type room [2]int64

// cause is why a node stays.
type cause struct {
	pod  *mover
	text string
}

// A mover is a pod on the board.
type mover struct {
	*pod
	*demand
	home       *slot // where it runs unless that node is emptied
	at         *slot // nil while it waits for a node
	repelledBy []repulsion
}

// repulsion is an anti-affinity term of other pods that selects this one.
type repulsion struct {
	topologyKey string
	holders     []*mover
}

func newBoard(c *Cluster, options Options) *board {
	b := &board{
		resources: c.resources,
		scorer:    newScorer(options.Scoring, c.resources),
		slots:     make([]slot, len(c.nodes)),
		rooms:     make([]room, len(c.nodes)),
		movers:    make([]mover, len(c.pods)),
		verdicts:  map[*nodeRules][]verdict{},
		domains:   map[string][]domain{},
		regions:   map[regionKey]*region{},
	}
	for i, n := range c.nodes {
		b.slots[i] = slot{node: n, free: b.capacity(n), room: &b.rooms[i]}
		b.slots[i].updateRoom()
	}
	for i, p := range c.pods {
		m := &b.movers[i]
		*m = mover{pod: p, demand: p.recommended, home: &b.slots[p.node.id]}
		if options.Current {
			m.demand = p.current
		}
		m.moveTo(m.home)
	}
	b.resolveTerms()
	return b
}

func (b *board) capacity(n *node) vector {
	v := make(vector, len(b.resources))
	copy(v, n.allocatable)
	for resource := range v {
		if limit, ok := n.attachLimit[resource]; ok {
			v[resource] = limit
		} else if b.resources.isAttachments(resource) {
			v[resource] = math.MaxInt32
		}
	}
	return v
}

// resolveTerms finds, once, the pods that each term selects.
func (b *board) resolveTerms() {
	holders := map[*peerRules][]*mover{}
	var rules []*peerRules
	var terms []*term
	for i := range b.movers {
		m := &b.movers[i]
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

	index := newPodIndex(b.movers, terms)
	b.matching = make(map[*term][]*mover, len(terms))
	for _, t := range terms {
		b.matching[t] = index.find(t)
	}
	for _, r := range rules {
		for _, t := range r.antiAffinity {
			for _, m := range b.matching[t] {
				m.repelledBy = append(m.repelledBy, repulsion{t.topologyKey, holders[r]})
			}
		}
	}
}

// moveTo puts the pod on a node, or on none.
func (m *mover) moveTo(to *slot) {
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

func (s *slot) count(d *demand, times int64) {
	s.free.add(d.requests, -times)
	s.scored[cpu] += times * d.scored[cpu]
	s.scored[memory] += times * d.scored[memory]
	s.updateRoom()
}

func (s *slot) updateRoom() {
	*s.room = room{max(s.free[cpu], 0), max(s.free[memory], 0)}
	if s.emptied {
		*s.room = room{-1, -1}
	}
}

// running reports whether the pod is on a node that stays.
func (m *mover) running() bool { return m.at != nil && !m.at.emptied }

func (b *board) setEmptied(s *slot, emptied bool) {
	s.emptied = emptied
	s.updateRoom()
	b.emptyings++
}

// verdictsOf returns what the rules say of each node.
func (b *board) verdictsOf(r *nodeRules) []verdict {
	verdicts, ok := b.verdicts[r]
	if !ok {
		verdicts = make([]verdict, len(b.slots))
		for i := range b.slots {
			verdicts[i] = r.judge(b.slots[i].object)
		}
		b.verdicts[r] = verdicts
	}
	return verdicts
}

// A domain numbers one value of a topology key.
type domain int32

const noDomain domain = -1

// domainsOf returns each node's domain.
func (b *board) domainsOf(topologyKey string) []domain {
	domains, ok := b.domains[topologyKey]
	if ok {
		return domains
	}
	numbers := map[string]domain{}
	for i := range b.slots {
		d := noDomain
		if value, labelled := b.slots[i].object.Labels[topologyKey]; labelled {
			if d, ok = numbers[value]; !ok {
				d = domain(i)
				numbers[value] = d
			}
		}
		domains = append(domains, d)
	}
	b.domains[topologyKey] = domains
	return domains
}
