package commands

import (
	"math"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// adviceSummary is what `snug get` prints in every format. Scripts rely on its JSON.
type adviceSummary struct {
	Items  []workloadSummary `json:"items"`
	Total  waste.Total       `json:"total"`
	Prices annotation.Prices `json:"prices,omitzero"`
	By     group.By          `json:"by,omitempty"`
	Groups []waste.Group     `json:"groups,omitzero"`

	labelKeys []string
}

type workloadSummary struct {
	APIVersion  string              `json:"apiVersion"`
	Kind        string              `json:"kind"`
	Namespace   string              `json:"namespace"`
	Name        string              `json:"name"`
	Pods        int                 `json:"pods"`
	MeanPods    float64             `json:"meanPods,omitempty"`
	NoAdvice    string              `json:"noAdvice,omitempty"`
	Provisional bool                `json:"provisional"`
	SettlesAt   time.Time           `json:"settlesAt,omitzero"`
	ManagedBy   string              `json:"managedBy,omitempty"`
	Blocked     string              `json:"blocked,omitempty"`
	Warnings    []string            `json:"warnings,omitempty"`
	Notes       []string            `json:"notes,omitempty"`
	WithHPA     *annotation.WithHPA `json:"withHPA,omitempty"`
	Pools       []annotation.Pool   `json:"pools,omitempty"`
	// Labels are those that -L names, and Group is the workload's under --by.
	Labels map[string]string `json:"labels,omitempty"`
	Group  string            `json:"group,omitempty"`
	waste.Sums
	Containers []containerSummary `json:"containers"`

	item workloads.Item
}

type containerSummary struct {
	Name     string                `json:"name"`
	Role     annotation.Role       `json:"role"`
	Injected bool                  `json:"injected,omitempty"`
	Current  workload.Requirements `json:"current"`
	// Template is set where the pods have been resized away from it.
	Template      *workload.Requirements `json:"template,omitempty"`
	Recommended   workload.Requirements  `json:"recommended"`
	Reason        annotation.Reason      `json:"reason,omitzero"`
	Provisional   bool                   `json:"provisional,omitempty"`
	Capped        bool                   `json:"capped,omitempty"`
	SuspectedLeak bool                   `json:"suspectedLeak,omitempty"`
	LastOOM       *annotation.OOM        `json:"lastOOM,omitempty"`
	Harm          *annotation.Harm       `json:"harm,omitempty"`
	StartupCPU    unit.Millicores        `json:"startupCPU,omitempty"`
	Imported      bool                   `json:"imported,omitempty"`

	advice *annotation.Container
	// unknown says that neither a template nor the advice tells what it has today.
	unknown bool
}

func summarize(items []workloads.Item) adviceSummary {
	prices := waste.Prices(items)
	s := adviceSummary{Items: make([]workloadSummary, len(items)), Total: waste.TotalOf(items, prices), Prices: prices}
	for i, item := range items {
		s.Items[i] = summarizeAt(item, prices)
	}
	return s
}

func summarizeWorkload(item workloads.Item) workloadSummary {
	return summarizeAt(item, waste.Prices([]workloads.Item{item}))
}

func summarizeAt(item workloads.Item, prices annotation.Prices) workloadSummary {
	w := workloadSummary{
		APIVersion: item.APIVersion, Kind: item.Kind, Namespace: item.Namespace, Name: item.Name, Pods: item.Replicas,
		NoAdvice: item.NoAdvice, Provisional: item.Advice.Provisional, SettlesAt: item.Advice.SettlesAt,
		ManagedBy: item.ManagedBy, Blocked: item.Blocked, Warnings: item.Plan.Warnings,
		MeanPods: item.Advice.MeanPods, Notes: item.Notes, WithHPA: item.Advice.WithHPA, Pools: item.Advice.Pools,
		Sums: waste.Of(item, prices), Containers: []containerSummary{}, item: item,
	}
	if item.TemplatePath == nil && item.Advice.MeanPods > 0 {
		w.Pods = int(math.Ceil(item.Advice.MeanPods - 0.1))
	}
	for _, planned := range item.Plan.Containers {
		c := containerSummary{
			Name: planned.Name, Role: planned.Role, Injected: planned.Injected, Current: planned.Running, Recommended: planned.After,
			advice: item.Advice.Container(planned.Name),
		}
		if planned.Running != planned.Before {
			c.Template = &planned.Before
		}
		if a := c.advice; a != nil {
			c.Reason, c.LastOOM, c.Provisional, c.Capped, c.SuspectedLeak = a.Reason, a.LastOOM, a.Provisional, a.Capped, a.SuspectedLeak
			c.Harm, c.StartupCPU, c.Imported = a.Harm, a.StartupCPU, a.Imported
			if item.Container(c.Name) == nil && !planned.Changed() { // no apply sets it, so show the advice itself
				c.Recommended = workload.Requirements{Requests: a.Requests, Limits: a.Limits}
			}
			if c.unknown = item.Container(c.Name) == nil && a.Running == nil; c.unknown {
				c.Current = workload.Requirements{}
			}
		}
		w.Containers = append(w.Containers, c)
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
