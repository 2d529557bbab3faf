package app

import (
	"os"
	"runtime/debug"
)

// Most of the heap lives long, and routine work makes little garbage, so the collector can leave little room above it.
const (
	runningGCPercent = 15
	// A start makes far more, and would spend half its time collecting that. With yet more room, its peak would pass the
	// chart's request, and what lives long would be scattered over pages that are mostly empty.
	startingGCPercent = 35
	// Finding idle nodes holds every pod, and so sets the peak. It is rare, and in no hurry.
	idleNodesGCPercent = 8
)

func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// inLittleMemory runs a pass over idle nodes.
func inLittleMemory(pass func()) {
	setGCPercent(idleNodesGCPercent)
	defer setGCPercent(runningGCPercent)
	debug.FreeOSMemory()
	pass()
	debug.FreeOSMemory()
}
