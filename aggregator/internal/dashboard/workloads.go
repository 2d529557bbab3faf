package dashboard

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/resizing"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// amount is millicores and bytes as plain numbers, for charts.
type amount struct {
	CPU    int64 `json:"cpu"`
	Memory int64 `json:"memory"`
}

func amountOf[T unit.Resources | waste.Amounts](of T) amount {
	r := unit.Resources(of)
	return amount{int64(r.CPU), int64(r.Memory)}
}

// row sums up a workload over all its pods. A large cluster has many, so it leaves out what is usual.
type row struct {
	workload.Ref
	// Pods is a mean where Scheduled is set.
	Pods        float64 `json:"pods"`
	Scheduled   bool    `json:"scheduled,omitempty"`
	Requested   amount  `json:"requested"`
	Recommended amount  `json:"recommended"`
	Held        amount  `json:"held,omitzero"`
	// Shortage says what some container has too little of, and Lacks is the sum of those requests.
	Shortage string `json:"shortage,omitempty"`
	Lacks    amount `json:"lacks,omitzero"`
	// Label is the value of the one that the list is grouped by.
	Label  string `json:"label,omitempty"`
	Harmed bool   `json:"harmed,omitempty"`
	Leaks  bool   `json:"leaks,omitempty"`
	// Advice is none or provisional, and empty once it has settled.
	Advice string `json:"advice,omitempty"`
	// Mode is left out if it is advise, in which there is no Status.
	Mode policy.Mode `json:"mode,omitempty"`
	target.Status
	// LastKill is the one that the advice itself records.
	LastKill *lastKill `json:"lastKill,omitempty"`
}

type lastKill struct {
	*annotation.OOM
	Container string `json:"container"`
}

func rowOf(w *waste.Workload) row {
	r := row{
		Ref: w.Item.Ref, Pods: w.Item.Pods(), Scheduled: w.Item.InRuns(), Shortage: w.Verdict.Shortage(), Label: w.Group,
		Requested: amountOf(w.Requested), Recommended: amountOf(w.Recommended), Held: amountOf(w.TotalHeld()),
	}
	if w.State != "" {
		r.Mode, r.Status = w.Mode, w.Status
	}
	if w.NoAdvice != "" {
		r.Advice = "none"
	} else if w.Provisional {
		r.Advice = "provisional"
	}
	var lacks unit.Resources
	for _, c := range w.Containers {
		r.Harmed, r.Leaks, lacks = r.Harmed || c.Harm != nil, r.Leaks || c.SuspectedLeak, workload.Plus(lacks, c.Lacks())
		if c.LastOOM != nil && (r.LastKill == nil || c.LastOOM.Time.After(r.LastKill.Time)) {
			r.LastKill = &lastKill{c.LastOOM, c.Name}
		}
	}
	r.Lacks = amountOf(w.Item.OverPods(lacks))
	return r
}

// heldBack is the waste that an apply leaves.
type heldBack struct {
	Causes       []cause `json:"causes"`
	FreedWithHPA amount  `json:"freedWithHPA"`
}

type cause struct {
	What   string `json:"what"`
	Remedy string `json:"remedy"`
	Amount amount `json:"amount"`
}

func heldBackOf(sums waste.Sums) heldBack {
	held := heldBack{Causes: []cause{}, FreedWithHPA: amountOf(sums.FreedWithHPA)}
	for _, h := range sums.Held {
		held.Causes = append(held.Causes, cause{h.What, h.FreedBy, amountOf(h.Amount)})
	}
	return held
}

// unadvised is what running pods request with no advice.
type unadvised struct {
	Amount amount  `json:"amount"`
	Of     amount  `json:"of"`
	Causes []cause `json:"causes"`
	Unread string  `json:"unread,omitempty"`
}

func unadvisedOf(from *waste.Unadvised) unadvised {
	u := unadvised{Amount: amountOf(from.Amount), Of: amountOf(from.Of), Causes: []cause{}, Unread: from.Unread}
	for _, c := range from.Causes {
		u.Causes = append(u.Causes, cause{c.What, c.Remedy, amountOf(c.Amount)})
	}
	return u
}

type workloadList struct {
	ReadAt time.Time `json:"readAt"`
	// Namespace is empty for all. Narrowed says that the user asked for all, and may not list them.
	Namespace string            `json:"namespace"`
	Narrowed  bool              `json:"narrowed,omitempty"`
	Workloads []row             `json:"workloads"`
	HeldBack  heldBack          `json:"heldBack"`
	Unadvised unadvised         `json:"unadvised"`
	Warnings  []string          `json:"warnings,omitempty"`
	Prices    annotation.Prices `json:"prices,omitzero"`
	Paused    string            `json:"paused,omitempty"`
	// LabelKeys are those to group by. OwnLabelsOnly says that the namespaces' labels could not be read.
	LabelKeys     []string `json:"labelKeys,omitempty"`
	OwnLabelsOnly bool     `json:"ownLabelsOnly,omitempty"`
}

func (s *Server) workloads(r *http.Request) (any, error) {
	by, err := group.Parse(r.URL.Query().Get("by"))
	if err != nil {
		return nil, inputError{err}
	}
	list := workloadList{ReadAt: time.Now(), Namespace: s.options.Namespace}
	listing, err := s.client.List(r.Context(), workloads.Query{Namespace: list.Namespace})
	if apierrors.IsForbidden(err) && list.Namespace == "" {
		list.Namespace, list.Narrowed = s.options.OwnNamespace, true
		listing, err = s.client.List(r.Context(), workloads.Query{Namespace: list.Namespace})
	}
	if err != nil {
		return nil, err
	}
	namespaces, unread := waste.ReadNamespaces(r.Context(), s.client, list.Namespace)
	report := s.reportOn(r.Context(), listing.Items)
	if err := report.Arrange(waste.Arrangement{By: by, Order: waste.Waste}, namespaces); err != nil {
		return nil, err
	}
	list.Warnings, list.Prices, list.HeldBack = listing.Warnings, report.Prices, heldBackOf(report.Total.Sums)
	list.Unadvised = unadvisedOf(waste.UnadvisedIn(s.client.Coverage(r.Context(), list.Namespace, listing.Items)))
	list.LabelKeys, list.OwnLabelsOnly = labelKeys(listing.Items, namespaces), unread != nil && by.Key() != ""
	list.Paused, list.Workloads = pausedText(report.Pause), make([]row, len(report.Items))
	for i := range report.Items {
		list.Workloads[i] = rowOf(&report.Items[i])
	}
	return list, nil
}

func (s *Server) reportOn(ctx context.Context, items []workloads.Item) waste.Report {
	return waste.ReportOn(items, resizing.PauseOf(ctx, s.client.Clients, s.options.AggregatorNamespace))
}

func pausedText(p target.Pause) string {
	if !p.On {
		return ""
	}
	return p.String()
}

func labelKeys(items []workloads.Item, namespaces waste.Namespaces) []string {
	keys := map[string]bool{}
	for i := range items {
		for key := range items[i].Labels {
			keys[key] = true
		}
	}
	for _, labels := range namespaces {
		for pair := range labels.Pairs() {
			key, _, _ := strings.Cut(pair, "=")
			keys[key] = true
		}
	}
	delete(keys, corev1.LabelMetadataName) // it is the namespace again
	return slices.Sorted(maps.Keys(keys))
}
