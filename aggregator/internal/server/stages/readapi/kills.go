package readapi

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
)

func (s server) serveKills(w http.ResponseWriter, r *http.Request) {
	query, err := api.ParseKillQuery(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply(w, s.kills(query))
}

func (s server) kills(query api.KillQuery) api.Kills {
	now := s.clock.Now().UTC()
	all := api.Kills{Since: now.Add(-query.Since), Now: now, Items: []api.WorkloadKills{}}
	cluster := recommend.Input{Now: now, Policy: func(string) policy.Policy { return s.catalog.ClusterPolicy() }}
	if kept := recommend.Retention(cluster, "").Kills; kept < query.Since {
		all.KeptSince, all.AtLeast = now.Add(-kept), true
	}
	for _, ref := range s.workloadsIn(query.Namespace) {
		if labels, _ := s.catalog.Labels(ref); !s.killedSince(ref, all.Since) || !query.Selector.Matches(labels.Workload) {
			continue
		}
		killed := s.workloadKills(ref, all.Since, now)
		if killed.Count == 0 { // they expired just now
			continue
		}
		if killed.Last = killed.Kills[0]; !query.Each {
			killed.Kills = nil
		}
		all.Items, all.Count, all.AtLeast = append(all.Items, killed), all.Count+killed.Count, all.AtLeast || killed.AtLeast
	}
	slices.SortFunc(all.Items, func(a, b api.WorkloadKills) int {
		return cmp.Or(b.Last.Time.Compare(a.Last.Time), byName(a.Ref, b.Ref))
	})
	if all.Workloads = len(all.Items); query.Limit > 0 {
		all.Items = all.Items[:min(all.Workloads, query.Limit)]
	}
	return all
}

func (s server) killedSince(ref workload.Ref, since time.Time) (killed bool) {
	s.histories.ViewFacts(ref, func(r *histories.Record) {
		for _, series := range r.Series {
			kills, _ := series.KillsSince(since)
			killed = killed || len(kills) > 0
		}
	})
	return killed
}

func (s server) workloadKills(ref workload.Ref, since, now time.Time) api.WorkloadKills {
	entry := s.catalog.Lookup(ref)
	w := api.WorkloadKills{Ref: ref, Gone: entry.Known && !entry.Exists}
	s.histories.ViewFacts(ref, func(r *histories.Record) {
		w.AtLeast = r.Loss != nil && r.Loss.Time.After(since)
		for name, series := range r.Series {
			kills, whole := series.KillsSince(since)
			kept := now.Add(-recommend.Retention(entry.Input(r.Series, now), name).Kills)
			expired := since.Before(kept) && series.First().Before(kept)
			w.Kills, w.AtLeast = append(w.Kills, killsOf(ref, name, kills)...), w.AtLeast || !whole || expired
		}
	})
	slices.SortFunc(w.Kills, func(a, b api.Kill) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Container, b.Container)) })
	w.Count = len(w.Kills)
	return w
}
