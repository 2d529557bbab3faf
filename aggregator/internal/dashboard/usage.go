package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/nodes"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// This file is all that comes from the aggregator. Pages ask for it apart, so that the advice never waits for it.

const aggregatorTimeout = 15 * time.Second

func withTimeout(answer func(*http.Request) (any, error)) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		ctx, cancel := context.WithTimeout(r.Context(), aggregatorTimeout)
		defer cancel()
		body, err := answer(r.WithContext(ctx))
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("it gave no answer in %v", aggregatorTimeout)
		}
		return body, err
	}
}

// used is what one pod has used over the last day. It has no amount if there were no samples then.
type used struct {
	Pod        amount    `json:"pod,omitzero"`
	LastSample time.Time `json:"lastSample,omitzero"`
}

// usage is by "namespace/group/kind/name".
func (s *Server) usage(r *http.Request) (any, error) {
	usage, err := s.options.Aggregator.Usage(r.Context(), r.URL.Query().Get("namespace"))
	all := make(map[string]used, len(usage.Workloads))
	for _, w := range usage.Workloads {
		all[w.Namespace+"/"+w.Group+"/"+w.Kind+"/"+w.Name] = used{amountOf(w.Used), w.LastSample}
	}
	return all, err
}

// kills answers for each "since" at once, so that all spans show one moment.
func (s *Server) kills(r *http.Request) (any, error) {
	spans := map[string]api.Kills{}
	for _, since := range r.URL.Query()["since"] {
		span, err := api.ParseKillSpan(since)
		if err != nil {
			return nil, inputError{err}
		}
		if spans[since], err = s.options.Aggregator.Kills(r.Context(), api.KillQuery{Namespace: r.URL.Query().Get("namespace"), Since: span}); err != nil {
			return nil, err
		}
	}
	return spans, nil
}

// savings may take longer than the rest, since it reads months from the aggregator's disk. Its "age" is as --since.
func (s *Server) savings(r *http.Request) (any, error) {
	query, err := api.ParseSavingsQuery(r.URL.Query())
	if err == nil {
		query.Since, err = api.ParseSince(r.URL.Query().Get("age"), time.Now())
	}
	if err != nil {
		return nil, inputError{err}
	}
	return s.options.Aggregator.Savings(r.Context(), query)
}

type history struct {
	Containers []api.ContainerHistory `json:"containers"`
	Notes      []string               `json:"notes,omitempty"`
	// Scaled has one pod's hours for each parameter "scaled", which is a target's container, or empty for the whole pod.
	Scaled [][]api.Hour `json:"scaled,omitempty"`
}

func (s *Server) history(r *http.Request) (any, error) {
	ref, err := refOf(r)
	if err != nil {
		return nil, err
	}
	found, err := s.options.Aggregator.History(r.Context(), ref)
	if err != nil && !errors.Is(err, apiclient.ErrNoHistory) {
		return nil, err
	}
	h := history{Containers: append([]api.ContainerHistory{}, found.Containers...), Notes: found.Notes}
	for _, container := range r.URL.Query()["scaled"] {
		h.Scaled = append(h.Scaled, workloads.ScaledHours(found.Containers, workload.Target{Container: container}))
	}
	return h, nil
}

func (s *Server) nodeUsage(r *http.Request) (any, error) {
	return nodes.Usage(r.Context(), s.options.Aggregator)
}
