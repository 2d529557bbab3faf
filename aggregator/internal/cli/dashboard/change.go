package dashboard

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	ID        string       `json:"id,omitempty"`
	Diff      []difference `json:"diff"`
	Warnings  []string     `json:"warnings,omitempty"`
	Refusal   string       `json:"refusal,omitempty"`
	Forceable bool         `json:"forceable,omitempty"`
}

// difference is one field of the template. An empty value is not set.
type difference struct {
	Container string `json:"container,omitempty"`
	Field     string `json:"field"`
	Before    string `json:"before"`
	After     string `json:"after"`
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
	change, err := s.client.Prepare(r.Context(), request.Workload, apply.Options{Force: request.Force, Undo: request.Undo, NodeSelector: selector})
	refusal, refused := errors.AsType[*plan.Refusal](err)
	if err != nil && !refused {
		return nil, err
	}
	p := preview{Diff: diffOf(change), Warnings: change.Plan.Warnings}
	switch {
	case refused:
		p.Refusal, p.Forceable = refusal.Reason, refusal.Forceable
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

func diffOf(change *apply.Change) []difference {
	diff := []difference{}
	for _, c := range change.Plan.Containers {
		if !c.Changed() {
			continue
		}
		compare := func(field string, was, will corev1.ResourceList) {
			for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
				if !was[name].Equal(will[name]) {
					diff = append(diff, difference{c.Name, field + "." + string(name), quantityIn(was, name), quantityIn(will, name)})
				}
			}
		}
		was, will := c.Written()
		compare("requests", was.Requests, will.Requests)
		compare("limits", was.Limits, will.Limits)
	}
	for _, key := range append(slices.Sorted(maps.Keys(change.Plan.NodeSelector)), change.Plan.DropSelector...) {
		diff = append(diff, difference{Field: "nodeSelector." + key, Before: change.Selector[key], After: change.Plan.NodeSelector[key]})
	}
	return diff
}

func quantityIn(list corev1.ResourceList, name corev1.ResourceName) string {
	if quantity, ok := list[name]; ok {
		return quantity.String()
	}
	return ""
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
