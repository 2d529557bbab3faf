package recommend

import (
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Covers says that usage gives no cause to raise what was published, unless it sets a new peak: the advice is settled,
// and the container kept within its CPU request and was short of nothing. Most usage is like that.
func (p *Published) Covers(u *report.Usage) bool {
	c := p.Advice.Container(u.GetContainer().GetName())
	if c == nil || c.Provisional || u.GetSampledMillis() == 0 {
		return false
	}
	micros := float64(u.GetSampledMillis()) * 1000
	return unit.Millicores(u.GetCpuMicros()/u.GetSampledMillis()) <= c.Requests.CPU &&
		float64(u.GetThrottledPeriods()) <= heavyThrottling*float64(u.GetPeriods()) &&
		float64(u.GetCpuPressureMicros()) < heavyCPUPressure*micros &&
		float64(u.GetMemoryPressureMicros()) < heavyMemoryPressure*micros
}
