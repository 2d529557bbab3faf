package savings

import (
	"time"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Month is a twelfth of a year, as clouds bill it.
const Month = 730 * time.Hour

// Amount is CPU and memory over time. What was saved is positive, and what an increase took is negative.
type Amount struct {
	CoreHours float64 `json:"coreHours"`
	GiBHours  float64 `json:"gibHours"`
	// Money is nil where there are no prices.
	Money *float64 `json:"money,omitempty"`
}

// Over is r for a time. The time is in hours, since that of many pods overflows a time.Duration.
func Over(r unit.Resources, hours float64) Amount {
	return Amount{CoreHours: float64(r.CPU) / float64(unit.Core) * hours, GiBHours: float64(r.Memory) / float64(unit.Gi) * hours}
}

// Plus leaves out the money.
func (a Amount) Plus(b Amount) Amount {
	return Amount{CoreHours: a.CoreHours + b.CoreHours, GiBHours: a.GiBHours + b.GiBHours}
}

// At returns a with its money.
func (a Amount) At(p annotation.Prices) Amount {
	if a.Money = nil; p.CPU > 0 || p.Memory > 0 {
		a.Money = new(a.CoreHours*p.CPU + a.GiBHours*p.Memory)
	}
	return a
}

// Weight is for putting amounts in order: the money, or else core-hours, with 4 GiB as a core as on a general-purpose node.
func (a Amount) Weight() float64 {
	if a.Money != nil {
		return *a.Money
	}
	return a.CoreHours + a.GiBHours/4
}

// Monthly is what r is worth in a Month, or nil where there are no prices.
func Monthly(r unit.Resources, p annotation.Prices) *float64 {
	return Over(r, Month.Hours()).At(p).Money
}
