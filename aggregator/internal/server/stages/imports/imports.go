// Package imports takes history that the agents did not report, from those who may hand it in.
package imports

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/histories"
)

const (
	// removedAtOnce keeps each answer to a DELETE well within a client's patience.
	removedAtOnce = 500
	// bodyTimeout keeps a client that has stalled from holding the turn.
	bodyTimeout = time.Minute
)

// Config is what the stage works with.
type Config struct {
	Histories *histories.Histories
	// Namespace is the aggregator's own, and ConfigMaps is its client.
	Namespace  string
	ConfigMaps corev1client.ConfigMapInterface
	// CaughtUp is closed once the log has been read. Until then, it is unknown which hours the agents have.
	CaughtUp <-chan struct{}
	// Next is told of each workload whose history has changed.
	Next func(workload.Ref)
	Log  *slog.Logger
}

type server struct {
	Config
	// turn lets one change in at a time, which bounds the memory that they take.
	turn chan struct{}
}

// A refusal is an error with the status to answer.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

// Handler serves api.ImportPath, and leaves the other routes to rest.
func Handler(config Config, rest http.Handler) http.Handler {
	s, mux := &server{config, make(chan struct{}, 1)}, http.NewServeMux()
	mux.Handle("/", rest)
	mux.Handle("GET "+api.ImportPath, route(s.status))
	mux.Handle("PUT "+api.ImportPath, s.change(s.put))
	mux.Handle("DELETE "+api.ImportPath, s.change(s.remove))
	return mux
}

type route func(http.ResponseWriter, *http.Request) (any, error)

func (answer route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := answer(w, r)
	switch refused, known := errors.AsType[refusal](err); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // the client has gone
	case known:
		http.Error(w, err.Error(), refused.status)
	case errors.Is(err, store.ErrFull):
		http.Error(w, err.Error()+": raise it, or import a namespace at a time", http.StatusInsufficientStorage)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "one workload's history may take %v at most: shorten --since", api.MaxImportSize)

// change guards a route that changes history. Nothing of the body is read before the caller is known.
func (s *server) change(next route) route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		if r.ContentLength > int64(api.MaxImportSize) {
			return nil, errTooLarge
		}
		if err := s.authorize(r, time.Now()); err != nil {
			return nil, err
		}
		select {
		case <-s.CaughtUp:
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
		select {
		case s.turn <- struct{}{}:
			defer func() { <-s.turn }()
			return next(w, r)
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
}

func (s *server) status(_ http.ResponseWriter, r *http.Request) (any, error) {
	return api.ImportStatus{Namespace: s.Namespace, Workloads: len(s.Histories.Imported(r.URL.Query().Get("namespace")))}, nil
}

func (s *server) put(w http.ResponseWriter, r *http.Request) (any, error) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // every real connection has deadlines
	var in api.Import
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, int64(api.MaxImportSize))).Decode(&in)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	}
	if err == nil {
		err = check(&in, time.Now())
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the import is not valid: %w", err)
	}
	// Which custom object is a pod's workload depends on what the aggregator may read, so only it can tell.
	if !in.IsBuiltIn() && !s.Histories.Has(in.Ref) {
		return nil, refuse(http.StatusConflict, "a custom controller or a group is imported only once the agents have reported its pods")
	}

	var result api.ImportResult
	imports := map[string]*history.Import{}
	for _, c := range in.Containers {
		if packed := pack(c, s.reportedHours(in.Ref, c.Name), &result); packed != nil {
			imports[c.Name] = packed
		}
	}
	if err := s.set(r.Context(), in.Ref, imports); errors.Is(err, histories.ErrNoRoom) {
		return nil, refusal{http.StatusConflict, errors.Unwrap(err)}
	} else if err != nil {
		return nil, err
	}
	s.Log.Debug("imported history", "workload", in.Ref, "hours", result.Taken)
	return result, nil
}

func (s *server) reportedHours(ref workload.Ref, container string) map[int64]bool {
	hours := map[int64]bool{}
	s.Histories.View(ref, func(r histories.Record) {
		if series := r.Series[container]; series != nil {
			for hour := range series.ReportedHours() {
				hours[hour] = true
			}
		}
	})
	return hours
}

func (s *server) remove(_ http.ResponseWriter, r *http.Request) (any, error) {
	refs := s.Histories.Imported(r.URL.Query().Get("namespace"))
	n := min(len(refs), removedAtOnce)
	for _, ref := range refs[:n] {
		if err := s.set(r.Context(), ref, nil); err != nil {
			return nil, err
		}
	}
	s.Log.Info("removed imported history", "workloads", n)
	return api.ImportStatus{Namespace: s.Namespace, Workloads: len(refs) - n}, nil
}

// set tells the next stage after a failure too, since the history in memory may have changed.
func (s *server) set(ctx context.Context, ref workload.Ref, imports map[string]*history.Import) error {
	defer s.Next(ref)
	return s.Histories.SetImports(ctx, ref, imports)
}
