package recommend

import (
	"fmt"
	"strconv"
	"time"
)

// A reason is the sentences that say how a number came about, in the order in which the rules applied.
type reason struct{ text string }

func (r *reason) add(format string, args ...any) {
	if r.text != "" {
		r.text += " "
	}
	r.text += fmt.Sprintf(format, args...)
}

func (r *reason) String() string { return r.text }

// percent writes a share such as 0.0025 as 0.25%.
func percent(share float64) string {
	return strconv.FormatFloat(share*100, 'g', 4, 64) + "%"
}

// roughly writes a length of history in its largest fitting unit.
func roughly(d time.Duration) string {
	size, name := time.Second, " second"
	switch {
	case d >= 2*day:
		size, name = day, " day"
	case d >= 2*time.Hour:
		size, name = time.Hour, " hour"
	case d >= 2*time.Minute:
		size, name = time.Minute, " minute"
	}
	n := int(d.Round(size) / size)
	if n <= 1 {
		return "1" + name
	}
	return strconv.Itoa(n) + name + "s"
}
