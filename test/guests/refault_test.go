//go:build guests

package guests

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkHeadlineRefaultEstimate holds the estimate of memory pressure against PSI, under both of the kernel's ways
// to choose pages for reclaim: two lists on 6.1, and generations on 6.12. -v shows each load's figures.
func BenchmarkHeadlineRefaultEstimate(b *testing.B) {
	// The aggregator stops lowering memory at this share of the time.
	const guardPercent = 5
	figures := regexp.MustCompile(`\S+ estimate_percent.* refaulted_mib_per_second`)
	var loads, agreed float64
	var waits []float64
	for _, kernel := range []string{"6.1", "6.12"} {
		log := guest{kernel: kernel, tests: map[string]string{cgroups: "BenchmarkRefaultEstimate"}}.boot(b)
		for _, line := range figures.FindAllString(log, -1) {
			var estimate, psi, mibPerSecond float64
			_, err := fmt.Sscanf(line, "%g estimate_percent %g psi_percent %g", &estimate, &psi, &mibPerSecond)
			require.NoError(b, err)
			if loads++; (estimate >= guardPercent) == (psi >= guardPercent) {
				agreed++
			}
			if mibPerSecond > 0 {
				waits = append(waits, psi*10/mibPerSecond)
			}
		}
	}
	require.NotEmpty(b, waits)
	slices.Sort(waits)
	b.ReportMetric(100*agreed/loads, "refault_guard_agrees_percent")
	b.ReportMetric(waits[len(waits)/2], "psi_ms_per_refaulted_mib")
}
