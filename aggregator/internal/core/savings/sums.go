package savings

import (
	"cmp"
	"maps"
	"slices"

	"github.com/snug-dev/snug/pkg/annotation"
)

// Sum adds up changes.
type Sum struct {
	Changes int `json:"changes"`
	// Saved is Decreases plus Increases, which are negative. A change that lowers one resource and raises the other is in both.
	Saved     Amount `json:"saved"`
	Decreases Amount `json:"decreases"`
	Increases Amount `json:"increases"`
}

// Add leaves out the money.
func (s *Sum) Add(c Change) {
	s.Changes++
	s.Saved = s.Saved.Plus(c.Saved)
	s.Decreases = s.Decreases.Plus(Amount{CoreHours: max(c.Saved.CoreHours, 0), GiBHours: max(c.Saved.GiBHours, 0)})
	s.Increases = s.Increases.Plus(Amount{CoreHours: min(c.Saved.CoreHours, 0), GiBHours: min(c.Saved.GiBHours, 0)})
}

// At returns s with its money.
func (s Sum) At(p annotation.Prices) Sum {
	return Sum{s.Changes, s.Saved.At(p), s.Decreases.At(p), s.Increases.At(p)}
}

// Group is the Sum of one namespace, or of one value of a label. The unlabelled have the name "".
type Group struct {
	Name string `json:"name"`
	Sum
}

// Groups adds up changes by their Group.
type Groups map[string]Sum

// Add counts a change.
func (g Groups) Add(c Change) {
	sum := g[c.Group]
	sum.Add(c)
	g[c.Group] = sum
}

// At lists the groups with their money, the greatest saving first.
func (g Groups) At(p annotation.Prices) (groups []Group) {
	for _, name := range slices.Sorted(maps.Keys(g)) {
		groups = append(groups, Group{name, g[name].At(p)})
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Saved.Weight(), a.Saved.Weight()) })
	return groups
}

// Order is an order of changes.
type Order string

// The orders. Largest goes by size alone, so that a list that is cut still has the great increases.
const (
	Newest  Order = "time"
	Largest Order = "saved"
)

// Sort puts changes in this order.
func (o Order) Sort(changes []Change) {
	size := func(c *Change) float64 { return max(c.Saved.Weight(), -c.Saved.Weight()) }
	slices.SortFunc(changes, func(a, b Change) int {
		if o == Largest && size(&a) != size(&b) {
			return cmp.Compare(size(&b), size(&a))
		}
		if !a.Time.Equal(b.Time) {
			return b.Time.Compare(a.Time)
		}
		return cmp.Or(cmp.Compare(a.Workload.Namespace, b.Workload.Namespace), cmp.Compare(a.Workload.Name, b.Workload.Name),
			cmp.Compare(a.Workload.Kind, b.Workload.Kind), cmp.Compare(a.Container, b.Container))
	})
}
