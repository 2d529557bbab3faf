// Package benchmark measures the real aggregator process under a large cluster's load.
//
// It has only benchmarks, and is internal so that it can write 14 days of
// history straight into checkpoints. SNUG_SCALE_NODES sets the size, 5000 by
// default; each node has 60 containers, and there are 6 workloads for each.
//
//	SNUG_SCALE_NODES=500 go test ./aggregator/internal/server/benchmark -run '^$' -bench '^BenchmarkScale' -benchtime 1x -timeout 2h
package benchmark
