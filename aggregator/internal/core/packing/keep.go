package packing

// Candidate is what a caller may go by to keep a node.
type Candidate struct {
	Name                   string
	Labels                 map[string]string
	Allocatable, Requested Amounts
}

// KeepNodes keeps each node for which why gives a reason. Such a node still takes pods. Call it once the pods are added.
func (c *Cluster) KeepNodes(why func(Candidate) string) {
	requested := make([]vector, len(c.nodes))
	for i := range requested {
		requested[i] = make(vector, len(c.resources))
	}
	for _, p := range c.pods {
		requested[p.node.id].add(p.current.requests, 1)
	}
	for _, n := range c.nodes {
		if n.keep == "" {
			n.keep = why(Candidate{n.object.Name, n.object.Labels, c.resources.amounts(n.allocatable), c.resources.amounts(requested[n.id])})
		}
	}
}
