package packing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// whyLeftOver says why a node stays when m, one of its waiting pods, found no place.
func (sim *simulation) whyLeftOver(m *simPod, s *simNode, pods []*simPod) cause {
	obstacles := sim.explain(m)
	if m.node != s.node {
		return cause{pod: m, text: "it is needed for pods from other nodes, such as " + m.String() + ": " + obstacles}
	}
	lift(pods)
	own := slices.DeleteFunc(slices.Clone(pods), func(other *simPod) bool { return other.node != s.node })
	if len(own) > 1 && sim.fits(m) {
		together := "no place was found for its " + plural(len(own), "pod") + " together"
		return cause{pod: m, text: together + ", and " + m.String() + " is left over: " + obstacles}
	}
	return cause{pod: m, text: "pod " + m.String() + " has no place left once other pods have moved: " + obstacles, misfit: true}
}

// whyAtRisk says why a node stays when a trial without it left m waiting.
func (sim *simulation) whyAtRisk(m *simPod, s *simNode) cause {
	text := "pod " + m.String() + " could be left without a node, depending on the order of scheduling: " + sim.explain(m)
	if m.home != s {
		text = "without it, " + text
	}
	return cause{pod: m, text: text}
}

// fits says whether any node would take a waiting pod.
func (sim *simulation) fits(m *simPod) bool {
	q := sim.searchFor(m)
	for id, room := range sim.rooms {
		if room[cpu] >= m.requests[cpu] && room[memory] >= m.requests[memory] && q.obstacleOn(&sim.nodes[id]).kind == noObstacle {
			return true
		}
	}
	return false
}

// reason puts a node's verdict in words. The simulation must be rewound.
func (sim *simulation) reason(s *simNode, n *Node) string {
	goes := "it runs no pod that would have to move"
	if len(n.Moves) > 0 {
		goes = "other nodes have room for its " + plural(len(n.Moves), "pod")
	}
	switch deleting := s.Deleting && !s.Virtual; {
	case deleting && n.Removable:
		return "it is being deleted, and " + goes
	case deleting:
		return "it is being deleted, but " + sim.whyStays(s)
	case !n.Removable:
		return sim.whyStays(s)
	case s.caveat.text != "":
		return goes + ", though " + s.caveat.text
	}
	return goes
}

// whyStays says that a pod fits nowhere else only if that is so even when it is the first in the cluster to move.
func (sim *simulation) whyStays(s *simNode) string {
	m, text := s.stays.pod, s.stays.text
	if !s.stays.misfit {
		return text
	}
	sim.setEmptied(s, true)
	if m.moveTo(nil); !sim.fits(m) {
		text = "pod " + m.String() + " fits nowhere else: " + sim.explain(m)
	}
	m.moveTo(s)
	sim.setEmptied(s, false)
	return text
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
	case v&otherOS != 0:
		return "another operating system"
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
