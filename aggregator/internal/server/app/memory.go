package app

import (
	"os"
	"runtime/debug"
)

// Most of the heap lives long, and routine work makes little garbage, so the collector can leave little room above it.
const (
	runningGCPercent = 15
	// Reading the log at a start makes far more, and would spend its time collecting that. So does loading the state, but
	// there more room would leave what lives long scattered over pages that are mostly empty.
	catchingUpGCPercent = 50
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
