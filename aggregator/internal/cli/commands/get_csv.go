package commands

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/pkg/unit"
)

// printCSV has a row for each container. What a workload frees stands on its first row only, so that the column adds up.
func (s adviceSummary) printCSV(out io.Writer, header bool) error {
	var rows [][]string
	if header {
		rows = append(rows, strings.Fields(`namespace kind name pods container role
			cpu_request_millicores memory_request_bytes recommended_cpu_request_millicores recommended_memory_request_bytes
			cpu_limit_millicores memory_limit_bytes recommended_cpu_limit_millicores recommended_memory_limit_bytes
			freed_cpu_millicores freed_memory_bytes provisional reason`))
	}
	for _, w := range s.Items {
		freed := w.Freed
		for _, c := range w.rows() {
			row := []string{printer.CSVText(w.Namespace), printer.CSVText(w.Kind), printer.CSVText(w.Name), fmt.Sprint(w.Pods), printer.CSVText(c.Name), printer.CSVText(string(c.Role))}
			for _, r := range []unit.Resources{c.Current.Requests, c.Recommended.Requests, c.Current.Limits, c.Recommended.Limits} {
				row = append(row, numberCell(r.CPU), numberCell(r.Memory))
			}
			reason := c.sentences()
			if w.NoAdvice != "" {
				reason = "No advice: " + w.NoAdvice
			}
			rows = append(rows, append(row, fmt.Sprint(int64(freed.CPU)), fmt.Sprint(int64(freed.Memory)), fmt.Sprint(w.Provisional), printer.CSVText(reason)))
			freed = amounts{}
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}

func numberCell[T ~int64](amount T) string {
	if amount == 0 {
		return ""
	}
	return fmt.Sprint(int64(amount))
}
