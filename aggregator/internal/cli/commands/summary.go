package commands

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// adviceSummary is what `snug get` prints in every format. Scripts rely on its JSON.
type adviceSummary struct {
	Items []workloadSummary `json:"items"`
	Total totals            `json:"total"`
}

type totals struct {
	Workloads int `json:"workloads"`
	Advised   int `json:"advised"`
	requestSums
}

// requestSums are requests over all pods.
type requestSums struct {
	Requested   amounts `json:"requested"`
	Recommended amounts `json:"recommended"`
	Freed       amounts `json:"freed"`
}

// amounts are sums. They can be zero or less, and scripts add them up, so they are plain numbers.
type amounts struct {
	CPU    unit.Millicores
	Memory unit.Bytes
}

func (a amounts) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int64{"cpuMillicores": int64(a.CPU), "memoryBytes": int64(a.Memory)})
}

func (a *amounts) add(b amounts) { a.CPU, a.Memory = a.CPU+b.CPU, a.Memory+b.Memory }

type workloadSummary struct {
	APIVersion  string    `json:"apiVersion"`
	Kind        string    `json:"kind"`
	Namespace   string    `json:"namespace"`
	Name        string    `json:"name"`
	Pods        int       `json:"pods"`
	NoAdvice    string    `json:"noAdvice,omitempty"`
	Provisional bool      `json:"provisional"`
	SettlesAt   time.Time `json:"settlesAt,omitzero"`
	ManagedBy   string    `json:"managedBy,omitempty"`
	Blocked     string    `json:"blocked,omitempty"`
	Warnings    []string  `json:"warnings,omitempty"`
	requestSums
	Containers []containerSummary `json:"containers"`

	item apply.Item
}

type containerSummary struct {
	Name          string                `json:"name"`
	Role          annotation.Role       `json:"role"`
	Injected      bool                  `json:"injected,omitempty"`
	Current       workload.Requirements `json:"current"`
	Recommended   workload.Requirements `json:"recommended"`
	Reason        annotation.Reason     `json:"reason,omitzero"`
	Provisional   bool                  `json:"provisional,omitempty"`
	Capped        bool                  `json:"capped,omitempty"`
	SuspectedLeak bool                  `json:"suspectedLeak,omitempty"`
	LastOOM       *annotation.OOM       `json:"lastOOM,omitempty"`

	advice *annotation.Container
}

func summarize(items []apply.Item) adviceSummary {
	s := adviceSummary{Items: make([]workloadSummary, len(items)), Total: totals{Workloads: len(items)}}
	for i, item := range items {
		w := summarizeWorkload(item)
		s.Items[i] = w
		s.Total.Requested.add(w.Requested)
		s.Total.Recommended.add(w.Recommended)
		s.Total.Freed.add(w.Freed)
		if w.NoAdvice == "" {
			s.Total.Advised++
		}
	}
	return s
}

func summarizeWorkload(item apply.Item) workloadSummary {
	w := workloadSummary{
		APIVersion: item.APIVersion, Kind: item.Kind, Namespace: item.Namespace, Name: item.Name, Pods: item.Replicas,
		NoAdvice: item.NoAdvice, Provisional: item.Advice.Provisional, SettlesAt: item.Advice.SettlesAt,
		ManagedBy: item.ManagedBy, Blocked: item.Blocked, Warnings: item.Plan.Warnings,
		requestSums: requestSums{amounts(item.Requested()), amounts(item.Recommended()), amounts(item.Freed())},
		Containers:  []containerSummary{}, item: item,
	}
	for _, c := range item.Plan.Containers {
		w.Containers = append(w.Containers, containerSummary{Name: c.Name, Role: c.Role, Current: c.Before, Recommended: c.After})
	}
	for _, a := range item.Advice.Containers {
		if item.Container(a.Name) == nil {
			advised := workload.Requirements{Requests: a.Requests, Limits: a.Limits}
			w.Containers = append(w.Containers, containerSummary{Name: a.Name, Role: a.Role, Injected: true, Recommended: advised})
		}
	}
	for i := range w.Containers {
		c := &w.Containers[i]
		if c.advice = item.Advice.Container(c.Name); c.advice != nil {
			c.Reason, c.LastOOM = c.advice.Reason, c.advice.LastOOM
			c.Provisional, c.Capped, c.SuspectedLeak = c.advice.Provisional, c.advice.Capped, c.advice.SuspectedLeak
		}
	}
	return w
}

// rows has one even for a custom controller with no template and no advice.
func (w workloadSummary) rows() []containerSummary {
	if len(w.Containers) == 0 {
		return []containerSummary{{Name: "-", Role: annotation.RoleApp}}
	}
	return w.Containers
}

func (c containerSummary) label() string {
	if c.Role == annotation.RoleInit || c.Role == annotation.RoleSidecar {
		return c.Name + " (" + string(c.Role) + ")"
	}
	return c.Name
}

func (c containerSummary) sentences() string {
	var sentences []string
	if c.Reason.CPU != "" {
		sentences = append(sentences, "CPU: "+c.Reason.CPU)
	}
	if c.Reason.Memory != "" {
		sentences = append(sentences, "Memory: "+c.Reason.Memory)
	}
	return strings.Join(sentences, " ")
}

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
