package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/cli/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// Pages work without the aggregator, so they do not wait long for it.
const aggregatorTimeout = 15 * time.Second

// amount is millicores and bytes as plain numbers, for charts.
type amount struct {
	CPU    int64 `json:"cpu"`
	Memory int64 `json:"memory"`
}

func amountOf(r unit.Resources, times int) amount {
	return amount{int64(r.CPU) * int64(times), int64(r.Memory) * int64(times)}
}

// row sums up a workload over all its pods.
type row struct {
	workload.Ref
	Replicas    int     `json:"replicas"`
	Requested   amount  `json:"requested"`
	Recommended amount  `json:"recommended"`
	Used        *amount `json:"used,omitempty"`
	// Advice is none, provisional or settled.
	Advice  string    `json:"advice"`
	LastOOM time.Time `json:"lastOOM,omitzero"`
}

func rowOf(item *apply.Item) row {
	r := row{
		Ref: item.Ref, Replicas: item.Replicas, Advice: "settled",
		Requested: amountOf(item.Requested(), 1), Recommended: amountOf(item.Recommended(), 1),
	}
	if item.NoAdvice != "" {
		r.Advice = "none"
	} else if item.Advice.Provisional {
		r.Advice = "provisional"
	}
	for _, c := range item.Advice.Containers {
		if c.LastOOM != nil && c.LastOOM.Time.After(r.LastOOM) {
			r.LastOOM = c.LastOOM.Time
		}
	}
	return r
}

type workloadList struct {
	Workloads []row `json:"workloads"`
	// Kills are newest first.
	Kills    []api.Kill `json:"kills"`
	Warnings []string   `json:"warnings,omitempty"`
	// NoAggregator says why there is no usage.
	NoAggregator string `json:"noAggregator,omitempty"`
}

func (s *Server) workloads(r *http.Request) (any, error) {
	listing, err := s.client.List(r.Context(), apply.Query{Namespace: s.options.Namespace})
	if err != nil {
		return nil, err
	}
	list := workloadList{Workloads: make([]row, len(listing.Items)), Kills: []api.Kill{}, Warnings: listing.Warnings}
	rows := make(map[workload.Ref]*row, len(listing.Items))
	for i := range listing.Items {
		list.Workloads[i] = rowOf(&listing.Items[i])
		rows[listing.Items[i].Ref] = &list.Workloads[i]
	}

	ctx, cancel := context.WithTimeout(r.Context(), aggregatorTimeout)
	defer cancel()
	usage, err := s.options.Aggregator.Usage(ctx)
	if err != nil {
		list.NoAggregator, usage.Kills = err.Error(), lastKills(listing.Items)
	}
	for _, w := range usage.Workloads {
		if row := rows[w.Ref]; row != nil {
			row.Used = new(amountOf(w.Used, row.Replicas))
		}
	}
	for _, kill := range usage.Kills {
		if row := rows[kill.Workload]; row != nil {
			list.Kills = append(list.Kills, kill)
			if kill.Time.After(row.LastOOM) {
				row.LastOOM = kill.Time
			}
		}
	}
	return list, nil
}

// lastKills returns the kills that the advice itself records, newest first.
func lastKills(items []apply.Item) []api.Kill {
	const most = 100
	var kills []api.Kill
	for i := range items {
		for _, c := range items[i].Advice.Containers {
			if oom := c.LastOOM; oom != nil {
				kills = append(kills, api.Kill{Workload: items[i].Ref, Container: c.Name, Time: oom.Time, Cause: oom.Cause, Limit: oom.Limit})
			}
		}
	}
	slices.SortFunc(kills, func(a, b api.Kill) int { return b.Time.Compare(a.Time) })
	return kills[:min(len(kills), most)]
}

type workloadPage struct {
	row
	NoAdvice     string      `json:"noAdvice,omitempty"`
	SettlesAt    time.Time   `json:"settlesAt,omitzero"`
	Blocked      string      `json:"blocked,omitempty"`
	ManagedBy    string      `json:"managedBy,omitempty"`
	Undoable     bool        `json:"undoable"`
	Containers   []container `json:"containers"`
	NoAggregator string      `json:"noAggregator,omitempty"`
}

type container struct {
	Name     string          `json:"name"`
	Role     annotation.Role `json:"role"`
	Requests amount          `json:"requests"`
	Limits   amount          `json:"limits"`
	// NewRequests and NewLimits are what Apply would set.
	NewRequests amount                `json:"newRequests"`
	NewLimits   amount                `json:"newLimits"`
	Advice      *annotation.Container `json:"advice,omitempty"`
	History     *api.ContainerHistory `json:"history,omitempty"`
}

func (s *Server) workload(r *http.Request) (any, error) {
	query := r.URL.Query()
	ref := workload.Ref{Group: query.Get("group"), Kind: query.Get("kind"), Namespace: query.Get("namespace"), Name: query.Get("name")}
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	item, err := s.client.Get(r.Context(), ref)
	if err != nil {
		return nil, err
	}
	page := workloadPage{
		row: rowOf(&item), Containers: containersOf(&item),
		NoAdvice: item.NoAdvice, SettlesAt: item.Advice.SettlesAt, Blocked: item.Blocked, ManagedBy: item.ManagedBy, Undoable: item.Undoable,
	}

	ctx, cancel := context.WithTimeout(r.Context(), aggregatorTimeout)
	defer cancel()
	history, err := s.options.Aggregator.History(ctx, ref)
	if err != nil && !errors.Is(err, apiclient.ErrNoHistory) {
		page.NoAggregator = err.Error()
	}
	for i, series := range history.Containers {
		if j := slices.IndexFunc(page.Containers, func(c container) bool { return c.Name == series.Name }); j >= 0 {
			page.Containers[j].History = &history.Containers[i]
		}
	}
	return page, nil
}

// containersOf returns those of the template, then those that only the advice knows of.
func containersOf(item *apply.Item) []container {
	containers := []container{}
	for _, c := range item.Plan.Containers {
		containers = append(containers, container{
			Name: c.Name, Role: c.Role, Advice: item.Advice.Container(c.Name),
			Requests: amountOf(c.Before.Requests, 1), Limits: amountOf(c.Before.Limits, 1),
			NewRequests: amountOf(c.After.Requests, 1), NewLimits: amountOf(c.After.Limits, 1),
		})
	}

	return containers
}

func checkRef(ref workload.Ref) error {
	if ref.Kind == "" || ref.Namespace == "" || ref.Name == "" {
		return fmt.Errorf("%w: a workload needs a kind, a namespace and a name", errBadRequest)
	}
	return nil
}
