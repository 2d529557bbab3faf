package waste

import (
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// Unadvised is how much of the running pods' requests has no advice. Scripts rely on its JSON.
type Unadvised struct {
	Amount Amounts `json:"amount"`
	// Of is all that they request, with advice or without.
	Of     Amounts `json:"of"`
	Causes []Lack  `json:"causes"`
	// Unread says why the pods outside Deployments, StatefulSets and DaemonSets are not counted, if they are not.
	Unread string `json:"unread,omitempty"`
}

// Lack is what one cause leaves without advice.
type Lack struct {
	workloads.Gap
	Amount Amounts `json:"amount"`
}

// UnadvisedIn takes the results of Client.Coverage.
func UnadvisedIn(coverage workloads.Coverage, unread error) *Unadvised {
	u := &Unadvised{Of: Amounts(coverage.Advised), Causes: []Lack{}}
	for _, gap := range workloads.Gaps {
		if amount, found := coverage.Without[gap]; found {
			u.Causes = append(u.Causes, Lack{gap, Amounts(amount)})
			u.Amount.add(Amounts(amount))
		}
	}
	if u.Of.add(u.Amount); unread != nil {
		u.Unread = unread.Error()
	}
	return u
}
