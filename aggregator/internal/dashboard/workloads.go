package dashboard

import (
	"encoding/json"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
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

func amountOf(r unit.Resources) amount { return amount{int64(r.CPU), int64(r.Memory)} }

// row sums up a workload over all its pods. A large cluster has many, so it leaves out what is usual.
type row struct {
	workload.Ref
	// Pods is a mean where Scheduled is set.
	Pods        float64 `json:"pods"`
	Scheduled   bool    `json:"scheduled,omitempty"`
	Requested   amount  `json:"requested"`
	Recommended amount  `json:"recommended"`
	Held        amount  `json:"held,omitzero"`
	// Label is the value of the one that the list is grouped by.
	Label  string `json:"label,omitempty"`
	Harmed bool   `json:"harmed,omitempty"`
	// Advice is none or provisional, and empty once it has settled.
	Advice string `json:"advice,omitempty"`
	// LastKill is the one that the advice itself records.
	LastKill *lastKill `json:"lastKill,omitempty"`
}

type lastKill struct {
	*annotation.OOM
	Container string `json:"container"`
}

// rowOf adds to the sum of what is held back.
func rowOf(item *workloads.Item, sum *heldBack) row {
	r := row{
		Ref: item.Ref, Pods: item.Pods(), Scheduled: item.Schedule != "",
		Requested: amountOf(item.Requested()), Recommended: amountOf(item.Recommended()), Held: amountOf(sum.add(item)),
	}
	if item.NoAdvice != "" {
		r.Advice = "none"
	} else if item.Advice.Provisional {
		r.Advice = "provisional"
	}
	for _, c := range item.Advice.Containers {
		r.Harmed = r.Harmed || c.Harm != nil
		if c.LastOOM != nil && (r.LastKill == nil || c.LastOOM.Time.After(r.LastKill.Time)) {
			r.LastKill = &lastKill{c.LastOOM, c.Name}
		}
	}
	return r
}

// heldBack is the waste that an apply leaves, as `snug get` sums it up.
type heldBack struct {
	by      map[workloads.Hold]unit.Resources
	withHPA unit.Resources
}

func (h *heldBack) add(item *workloads.Item) (total unit.Resources) {
	if h.by == nil {
		h.by = map[workloads.Hold]unit.Resources{}
	}
	for hold, held := range item.Held() {
		h.by[hold], total = workload.Plus(h.by[hold], held), workload.Plus(total, held)
	}
	h.withHPA = workload.Plus(h.withHPA, item.FreedWithHPA())
	return total
}

func (h heldBack) MarshalJSON() ([]byte, error) {
	type cause struct {
		What    string `json:"what"`
		FreedBy string `json:"freedBy"`
		Amount  amount `json:"amount"`
	}
	causes := []cause{}
	for _, hold := range workloads.Holds {
		if held := h.by[hold]; held != (unit.Resources{}) {
			causes = append(causes, cause{hold.What, hold.FreedBy, amountOf(held)})
		}
	}
	return json.Marshal(map[string]any{"causes": causes, "freedWithHPA": amountOf(h.withHPA)})
}

type workloadList struct {
	ReadAt time.Time `json:"readAt"`
	// Namespace is empty for all. Narrowed says that the user asked for all, and may not list them.
	Namespace string            `json:"namespace"`
	Narrowed  bool              `json:"narrowed,omitempty"`
	Workloads []row             `json:"workloads"`
	HeldBack  heldBack          `json:"heldBack"`
	Warnings  []string          `json:"warnings,omitempty"`
	Prices    annotation.Prices `json:"prices,omitzero"`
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
	list.Workloads, list.Warnings = make([]row, len(listing.Items)), listing.Warnings
	for i := range listing.Items {
		list.Workloads[i] = rowOf(&listing.Items[i], &list.HeldBack)
	}
	list.Prices = waste.Prices(listing.Items)
	s.groupRows(r.Context(), &list, listing.Items, by)
	return list, nil
}
