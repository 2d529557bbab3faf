package runtimes

import (
	"time"

	"github.com/cilium/ebpf"

	"github.com/snug-dev/snug/bpf"
	"github.com/snug-dev/snug/pkg/report"
)

// How long a process must be seen to be no known runtime. A runtime needs a moment to start its threads, and what an
// entrypoint runs may only prepare for the program.
const (
	firstProcessSettles = 2 * time.Second
	childSettles        = 30 * time.Second
)

// Container is one that a Probe watches. Of a nil one nothing is known.
type Container struct {
	notes            *ebpf.Map
	cgroupID, serial uint64

	program      uint32 // the process that may prove to be another program
	programSince time.Time
	other        bool
}

// read returns no notes if there are none, which leaves the container untold.
func (c *Container) read() (notes bpf.RuntimesContainer) {
	if c != nil {
		_ = c.notes.Lookup(&c.cgroupID, &notes)
	}
	return notes
}

// Scanned takes in a scan that has just looked at the container.
func (c *Container) Scanned(now time.Time) {
	if c.other {
		return
	}
	notes, settles := c.read(), childSettles
	if notes.Program != c.program {
		c.program, c.programSince = notes.Program, now
	}
	if notes.Program == notes.First {
		settles = firstProcessSettles
	}
	c.other = c.program != 0 && now.Sub(c.programSince) >= settles
}

// Runtimes returns all that the container has been seen to run, or nothing while that cannot be told. RUNTIME_OTHER
// stands alone. sawItComplete says that it was watched from its start to its successful end, so nothing is yet to come.
func (c *Container) Runtimes(sawItComplete bool) (runtimes []report.Runtime) {
	notes := c.read()
	for runtime, seen := range notes.Runtimes {
		if seen != 0 {
			runtimes = append(runtimes, report.Runtime(runtime))
		}
	}
	if runtimes == nil && c != nil && (c.other || sawItComplete && notes.SawExit != 0) {
		return []report.Runtime{report.Runtime_RUNTIME_OTHER}
	}
	return runtimes
}

// Close ends the watch.
func (c *Container) Close() {
	if c != nil {
		_ = c.notes.Delete(&c.cgroupID) // it fails only if there is nothing to delete
	}
}
