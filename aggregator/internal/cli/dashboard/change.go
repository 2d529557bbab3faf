package dashboard

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/snug-dev/snug/aggregator/internal/cli/apply"
	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// After this long, the quotas and nodes that a change was checked against may have changed.
const changeLifetime = 10 * time.Minute

var errNotShown = errors.New("that diff is too old or has been applied already, so nothing was written")

// shownChanges holds the changes that await a yes, so that what is applied is exactly what was shown.
type shownChanges struct{ byID sync.Map }

func (s *shownChanges) add(change *apply.Change) string {
	id := rand.Text()
	s.byID.Store(id, change)
	time.AfterFunc(changeLifetime, func() { s.byID.Delete(id) })
	return id
}

func (s *shownChanges) take(id string) (*apply.Change, error) {
	change, ok := s.byID.LoadAndDelete(id)
	if !ok {
		return nil, errNotShown
	}
	return change.(*apply.Change), nil
}

type previewRequest struct {
	Workload workload.Ref `json:"workload"`
	// NodeSelector is "key=value,...".
	NodeSelector string `json:"nodeSelector"`
	Force        bool   `json:"force"`
	Undo         bool   `json:"undo"`
}

type preview struct {
	// ID applies the change. It is empty if the change is refused or changes nothing.
	ID        string             `json:"id,omitempty"`
	Diff      []apply.Difference `json:"diff"`
	Warnings  []string           `json:"warnings,omitempty"`
	Refusal   string             `json:"refusal,omitempty"`
	Forceable bool               `json:"forceable,omitempty"`
}

func (s *Server) preview(r *http.Request) (any, error) {
	var request previewRequest
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	if err := checkRef(request.Workload); err != nil {
		return nil, err
	}
	selector, err := labels.ConvertSelectorToLabelsMap(request.NodeSelector)
	if err != nil {
		return nil, fmt.Errorf("%w: write the node pool as key=value: %w", errBadRequest, err)
	}
	options := apply.Options{Undo: request.Undo, NodeSelector: selector}
	if request.Force {
		options.Force = plan.Checks
	}
	change, err := s.client.Prepare(r.Context(), request.Workload, options)
	refusal, refused := errors.AsType[*plan.Refusal](err)
	if err != nil && !refused {
		return nil, err
	}
	p := preview{Diff: change.Diff(), Warnings: change.Plan.Warnings}
	switch {
	case refused:
		p.Refusal, p.Forceable = refusal.Reason, plan.Forceable(err)
	case change.Plan.Changed():
		// A dry run tells the user of missing rights, or of a webhook's no, before they are asked.
		if err := s.client.Try(r.Context(), change); err != nil {
			p.Refusal = err.Error()
		} else {
			p.ID = s.shown.add(change)
		}
	}
	return p, nil
}

func (s *Server) commit(r *http.Request) (any, error) {
	var request struct {
		ID string `json:"id"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	change, err := s.shown.take(request.ID)
	if err != nil {
		return nil, err
	}
	return struct{}{}, s.client.Commit(r.Context(), change)
}

func decode(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return nil
}
