package commands

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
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
	// Held is the waste that is left after that, by its cause.
	Held []held `json:"held"`
	// FreedWithHPA is how much of that `snug apply --with-hpa` would free.
	FreedWithHPA amounts `json:"freedWithHPA"`
	// TemplateExtra is what templates request above their pods, which were resized in place.
	TemplateExtra amounts `json:"templateExtra"`
}

type held struct {
	apply.Hold
	Amount amounts `json:"amount"`
}

func sumsOf(item apply.Item) requestSums {
	s := requestSums{
		Requested: amounts(item.Requested()), Recommended: amounts(item.Recommended()), Freed: amounts(item.Freed()),
		Held: []held{}, TemplateExtra: amounts(item.TemplateExtra()), FreedWithHPA: amounts(item.FreedWithHPA()),
	}
	for by, amount := range item.Held() {
		s.hold(by, amounts(amount))
	}
	return s
}

func (s *requestSums) add(other requestSums) {
	s.Requested.add(other.Requested)
	s.Recommended.add(other.Recommended)
	s.Freed.add(other.Freed)
	s.FreedWithHPA.add(other.FreedWithHPA)
	s.TemplateExtra.add(other.TemplateExtra)
	for _, h := range other.Held {
		s.hold(h.Hold, h.Amount)
	}
}

func (s *requestSums) hold(by apply.Hold, amount amounts) {
	i, found := slices.BinarySearchFunc(s.Held, by, func(h held, by apply.Hold) int {
		return slices.Index(apply.Holds, h.Hold) - slices.Index(apply.Holds, by)
	})
	if !found {
		s.Held = slices.Insert(s.Held, i, held{Hold: by})
	}
	s.Held[i].Amount.add(amount)
}

func (s requestSums) totalHeld() (total amounts) {
	for _, h := range s.Held {
		total.add(h.Amount)
	}
	return total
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
	requestSums
	Containers []containerSummary `json:"containers"`

	item apply.Item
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

	advice *annotation.Container
	// unknown says that neither a template nor the advice tells what it has today.
	unknown bool
}

func summarize(items []apply.Item) adviceSummary {
	s := adviceSummary{Items: make([]workloadSummary, len(items)), Total: totals{Workloads: len(items)}}
	s.Total.Held = []held{}
	for i, item := range items {
		w := summarizeWorkload(item)
		s.Items[i] = w
		s.Total.add(w.requestSums)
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
		MeanPods: item.Advice.MeanPods, Notes: item.Notes, WithHPA: item.Advice.WithHPA, requestSums: sumsOf(item),
		Containers: []containerSummary{}, item: item,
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
