// Package change prepares, commits and undoes changes of workloads and their HPAs, by the planner's word and with the
// user's own rights. The CLI and the dashboard both write through it.
package change

import (
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// Client is safe for concurrent use.
type Client struct{ *workloads.Client }

// New returns a client that writes as the same user.
func New(reading *workloads.Client) *Client { return &Client{reading} }
