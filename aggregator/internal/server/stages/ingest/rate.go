package ingest

import (
	"fmt"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/ratelimit"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// What one node may send to each log. The burst holds all that an agent can have kept through an outage.
const (
	messagesPerSecond = 20
	messageBurst      = 5000
)

var errTooMany = fmt.Errorf("more than %d messages a second", messagesPerSecond)

// allowance is the nodes' rates in one log, by the log's clock.
type allowance struct {
	nodes *ratelimit.PerSender
	paid  store.Position
}

func newAllowance() allowance {
	return allowance{nodes: ratelimit.New(messagesPerSecond, messageBurst)}
}

// allows charges a message once, however often it is tried.
func (a *allowance) allows(node string, at store.Position) bool {
	if at != a.paid && !a.nodes.Allow(node, 1, at.Time()) {
		return false
	}
	a.paid = at
	return true
}
