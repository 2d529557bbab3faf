// Package change prepares, commits and undoes changes of workloads and their HPAs, by the planner's word and with the
// user's own rights. The CLI and the dashboard both write through it.
package change

import (
	"time"

	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// Client is safe for concurrent use.
type Client struct {
	*workloads.Client
	// poll is how often a rollout is looked at.
	poll time.Duration
}

// New returns a client that writes as the same user.
func New(reading *workloads.Client) *Client {
	return &Client{Client: reading, poll: 500 * time.Millisecond}
}
