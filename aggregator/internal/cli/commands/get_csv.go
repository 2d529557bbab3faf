package commands

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/pkg/unit"
)

func (s getReport) printCSV(out io.Writer, header bool) error {
	rows := s.containersCSV()
	if s.By != "" {
		rows = s.groupsCSV()
	}
	if !header {
		rows = rows[1:]
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// containersCSV has what a workload frees on its first row only, so that the column adds up.
func (s getReport) containersCSV() [][]string {
	header := strings.Fields(`namespace kind name pods container role
		cpu_request_millicores memory_request_bytes recommended_cpu_request_millicores recommended_memory_request_bytes
		cpu_limit_millicores memory_limit_bytes recommended_cpu_limit_millicores recommended_memory_limit_bytes
		freed_cpu_millicores freed_memory_bytes provisional reason`)
	if s.Total.Monthly != nil {
		header = append(header, "freed_per_month", "currency")
	}
	for _, key := range s.LabelKeys {
		header = append(header, "label:"+key)
	}
	rows := [][]string{header}
	for _, w := range s.Items {
		freed, money := w.Freed, cmp.Or(w.Monthly, &waste.Monthly{}).Freed
		for _, c := range rowsOf(w) {
			row := append(containerCells(w, c), fmt.Sprint(int64(freed.CPU)), fmt.Sprint(int64(freed.Memory)), fmt.Sprint(w.Provisional))
			reason := sentencesOf(c.Reason)
			if w.NoAdvice != "" {
				reason = "No advice: " + w.NoAdvice
			}
			if row = append(row, format.CSVText(reason)); s.Total.Monthly != nil {
				row = append(row, format.CSVNumber(money), format.CSVText(s.Prices.Currency))
			}
			for _, key := range s.LabelKeys {
				row = append(row, format.CSVText(w.Labels[key]))
			}
			rows, freed, money = append(rows, row), waste.Amounts{}, 0
		}
	}
	return rows
}

func containerCells(w waste.Workload, c waste.Container) (row []string) {
	row = []string{format.CSVText(w.Namespace), format.CSVText(w.Kind), format.CSVText(w.Name), fmt.Sprint(w.Pods)}
	row = append(row, format.CSVText(c.Name), format.CSVText(string(c.Role)))
	for _, r := range []unit.Resources{c.Current.Requests, c.Recommended.Requests, c.Current.Limits, c.Recommended.Limits} {
		row = append(row, numberCell(r.CPU), numberCell(r.Memory))
	}
	return row
}

func (s getReport) groupsCSV() [][]string {
	rows := [][]string{strings.Fields(string(s.By) + ` workloads advised
		cpu_request_millicores memory_request_bytes recommended_cpu_request_millicores recommended_memory_request_bytes
		freed_cpu_millicores freed_memory_bytes held_cpu_millicores held_memory_bytes
		requested_per_month freed_per_month held_per_month currency`)}
	for _, g := range s.Groups {
		row := []string{format.CSVText(g.Name), fmt.Sprint(g.Workloads), fmt.Sprint(g.Advised)}
		for _, a := range []waste.Amounts{g.Requested, g.Recommended, g.Freed, g.TotalHeld()} {
			row = append(row, numberCells(int64(a.CPU), int64(a.Memory))...)
		}
		money := make([]string, 4)
		if m := g.Monthly; m != nil {
			money = append(numberCells(m.Requested, m.Freed, m.Held), format.CSVText(s.Prices.Currency))
		}
		rows = append(rows, append(row, money...))
	}
	return rows
}

func numberCells[T int64 | float64](values ...T) []string {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = format.CSVNumber(float64(value))
	}
	return cells
}

func numberCell[T ~int64](amount T) string {
	if amount == 0 {
		return ""
	}
	return fmt.Sprint(int64(amount))
}
