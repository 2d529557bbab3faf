// Package integration tests the built programs together, on a real API server, NATS, cgroups and kernel.
// The aggregator runs with the chart's RBAC and no more.
package integration
