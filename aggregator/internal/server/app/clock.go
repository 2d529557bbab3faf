package app

import (
	"k8s.io/utils/clock"
)

// wallClock is the time by which advice is made. It has a file to itself, which tests of old data replace as they build.
var wallClock clock.WithTicker = clock.RealClock{}
