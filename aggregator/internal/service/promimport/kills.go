package promimport

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

// stateSeries selects kube-state-metrics' series of containers, init containers and sidecars alike.
func stateSeries(matchers string, names ...string) string {
	var full []string
	for _, name := range names {
		full = append(full, "kube_pod_container_"+name, "kube_pod_init_container_"+name)
	}
	return `{__name__=~"` + strings.Join(full, "|") + `",MATCH` + matchers + "}"
}

const (
	oomKilled = `,reason="OOMKilled"`
	// lastReason is of the run before a restart. endReason is of one that has just ended, and may never restart.
	lastReason, endReason = "status_last_terminated_reason", "status_terminated_reason"
)

// killedQuery finds the few pods that are worth a closer look. Series whose names alone differ need a function each.
var killedQuery = query{text: "max by (pod) (max_over_time(" + stateSeries(oomKilled, lastReason) + "[SPAN]) > 0 or " +
	"max_over_time(" + stateSeries(oomKilled, endReason) + "[SPAN]) > 0)"}

// stateQuery starts at the end of the minute before the day, so that a change at midnight shows.
func stateQuery(by, series string) query {
	return query{text: "max by (pod, container, uid" + by + ") (" + series + ")", step: time.Minute, before: time.Minute}
}

// A status is a container's in one minute.
type status struct {
	known, lastKilled, killed bool
	restarts                  int
	limit, request            int64
	// id is that of the run which began last, and idSince when it was first seen.
	id      string
	idSince model.Time
}

var statusQueries = []struct {
	query
	set func(s *status, value float64, series *model.SampleStream)
}{
	{stateQuery("", stateSeries("", "status_restarts_total")),
		func(s *status, v float64, _ *model.SampleStream) { s.known, s.restarts = true, int(v) }},
	{stateQuery("", stateSeries(oomKilled, lastReason)), func(s *status, v float64, _ *model.SampleStream) { s.lastKilled = v > 0 }},
	{stateQuery("", stateSeries(oomKilled, endReason)), func(s *status, v float64, _ *model.SampleStream) { s.killed = v > 0 }},
	{stateQuery("", stateSeries(`,resource="memory"`, "resource_limits")),
		func(s *status, v float64, _ *model.SampleStream) { s.limit = int64(v) }},
	{stateQuery("", stateSeries(`,resource="memory"`, "resource_requests")),
		func(s *status, v float64, _ *model.SampleStream) { s.request = int64(v) }},
	{stateQuery(", container_id", stateSeries(`,container_id!=""`, "info")), func(s *status, _ float64, series *model.SampleStream) {
		if since := series.Values[0].Timestamp; since > s.idSince {
			_, s.id, _ = strings.Cut(string(series.Metric["container_id"]), "://")
			s.idSince = since
		}
	}},
}

// A life is a container in one pod. The UID tells apart the pods of a StatefulSet, which have the same name.
type life struct {
	instance
	uid string
}

// A restartLog remembers from day to day how many of a container's runs have been counted as killed.
type restartLog map[life]int

// read finds the kills of one day.
func (log restartLog) read(
	ctx context.Context, s *scope, day span, pods []string, traces map[instance]*trace, found func(instance, api.ImportedKill),
) error {
	matrix, err := s.read(ctx, killedQuery, day, pods)
	if err != nil {
		return err
	}
	var killed []string
	for _, series := range matrix {
		killed = append(killed, string(series.Metric["pod"]))
	}
	slices.Sort(killed)
	for some := range slices.Chunk(killed, mostPods/10) {
		lives, err := s.statuses(ctx, day, some)
		if err != nil {
			return err
		}
		for _, l := range slices.SortedFunc(maps.Keys(lives), func(a, b life) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
			log.find(l, lives[l], func(minute int, k api.ImportedKill) {
				k.Time = day.from.Add(time.Duration(minute) * time.Minute)
				if t := traces[l.instance]; t != nil {
					step := minute / int(memoryStep/time.Minute)
					k.UsageBytes = int64(slices.Max(t.workingSet[max(step-1, 0) : step+1]))
				}
				found(l.instance, k)
			})
		}
	}
	return nil
}

// statuses has one for the day's start, and one for the end of each of its minutes.
func (s *scope) statuses(ctx context.Context, day span, pods []string) (map[life][]status, error) {
	lives := map[life][]status{}
	for _, q := range statusQueries {
		matrix, err := s.read(ctx, q.query, day, pods)
		if err != nil {
			return nil, err
		}
		for _, series := range matrix {
			l := life{instanceOf(series.Metric), string(series.Metric["uid"])}
			if lives[l] == nil {
				lives[l] = make([]status, day.length()/time.Minute+1)
			}
			for _, p := range series.Values {
				if i := int(p.Timestamp.Time().Sub(day.from).Round(time.Minute) / time.Minute); i >= 0 && i < len(lives[l]) {
					q.set(&lives[l][i], float64(p.Value), series)
				}
			}
		}
	}
	return lives, nil
}

// find tells of each run that was killed, once, though it may show three times: as it ends, while it backs off, and
// when it restarts. The limit is that of before the kill, since a resize may follow at once.
func (log restartLog) find(l life, statuses []status, found func(minute int, k api.ImportedKill)) {
	var before status
	for i, now := range statuses {
		if !now.known {
			continue
		}
		if before.known && now.restarts < before.restarts { // a new pod, in series that have no UID
			log[l], before = 0, status{}
		}
		run, id := -1, now.id
		switch {
		case now.killed && !before.killed:
			run = now.restarts
		case !now.lastKilled || !before.known:
		case now.restarts > before.restarts:
			run, id = now.restarts-1, before.id
		case !before.lastKilled:
			run = now.restarts
		}
		if run >= log[l] {
			log[l] = run + 1
			then := cmp.Or(before, now)
			if i > 0 { // else it was before the day
				found(i-1, api.ImportedKill{ContainerID: cmp.Or(id, fmt.Sprint(l, run)), LimitBytes: then.limit, RequestBytes: then.request})
			}
		}
		before = now
	}
}

// addKill keeps a crash loop short: past the first hundred kills, it keeps the latest of each hour at each limit.
func (c *container) addKill(k api.ImportedKill) {
	const all = 100
	c.kills++
	for i := len(c.Kills) - 1; i >= all; i-- {
		if old := &c.Kills[i]; old.LimitBytes == k.LimitBytes && old.Time.Truncate(time.Hour).Equal(k.Time.Truncate(time.Hour)) {
			if k.Time.After(old.Time) {
				old.Time, old.ContainerID = k.Time, k.ContainerID
			}
			old.UsageBytes = max(old.UsageBytes, k.UsageBytes)
			return
		}
	}
	c.Kills = append(c.Kills, k)
}
