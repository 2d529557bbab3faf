package apiclient

import (
	"context"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

// Savings reads the changes of size that a query selects, in its order, with their sums.
func (c *Client) Savings(ctx context.Context, query api.SavingsQuery) (api.Savings, error) {
	if err := query.Check(); err != nil {
		return api.Savings{}, err
	}
	found, err := read[api.Savings](ctx, c, query.URL())
	query.Order.Sort(found.Changes)
	return found, err
}
