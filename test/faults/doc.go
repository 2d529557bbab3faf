// Package faults breaks real aggregators, NATS servers and API connections,
// and checks that nothing is lost or counted twice.
//
// TestFaults runs a few seeds. SNUG_FAULT_SEEDS=1-100 runs more, and
// SNUG_FAULT_SEEDS=17 repeats one: the same reports and faults, though the
// processes' own timing varies.
package faults
