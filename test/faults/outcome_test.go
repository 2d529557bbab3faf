package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

// history is a workload as the read API has it, less what may differ between two sites.
type history struct {
	// Computed is the advice before the thresholds for publishing.
	Computed   annotation.Recommendation
	Containers []struct {
		Name                                  string
		SampledMillis, CPUMicros              uint64
		FirstSample, LastSample               string
		Hours, CPUMinutes, CPUSeconds, Memory json.RawMessage
		Kills                                 []struct{ Time, Cause, Limit string }
	}
}

func (a *aggregator) history(ctx context.Context, w fleet.Workload) (h history, err error) {
	query := url.Values{"group": {"apps"}, "kind": {w.Kind}, "namespace": {w.Namespace}, "name": {w.Name}}
	return h, a.get(ctx, "/v1/history?"+query.Encode(), &h)
}

// counted checks a workload's totals against the script's own sums.
func (a *aggregator) counted(ctx context.Context, s *script, w fleet.Workload) error {
	h, err := a.history(ctx, w)
	if err != nil {
		return err
	}
	if len(h.Containers) != len(w.Containers) {
		return fmt.Errorf("%s has %d series", w.Name, len(h.Containers))
	}
	for _, c := range h.Containers {
		key := series{w.Name, c.Name}
		if got := (totals{c.SampledMillis, c.CPUMicros, len(c.Kills)}); got != s.want[key] {
			return fmt.Errorf("%v has %+v, want %+v", key, got, s.want[key])
		}
	}
	return nil
}

// awaitEach waits until check passes for every workload, on whichever aggregator is active.
func (s *site) awaitEach(ctx context.Context, workloads []fleet.Workload, check func(context.Context, *aggregator, fleet.Workload) error) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	return cluster.Await(ctx, func(ctx context.Context) error {
		leader, err := s.leader(ctx)
		for i := 0; err == nil && i < len(workloads); i++ {
			err = check(ctx, leader, workloads[i])
		}
		return err
	})
}

func (s *site) awaitCounted(ctx context.Context, script *script) error {
	return s.awaitEach(ctx, script.Workloads, func(ctx context.Context, a *aggregator, w fleet.Workload) error {
		return a.counted(ctx, script, w)
	})
}

// awaitLike waits until the site has the history and the advice of a calm one, and has published each kill.
func (s *site) awaitLike(ctx context.Context, calm *site, script *script) error {
	return s.awaitEach(ctx, script.Workloads, func(ctx context.Context, a *aggregator, w fleet.Workload) error {
		twin := w
		twin.Namespace = calm.namespace
		got, gotErr := a.history(ctx, w)
		want, wantErr := calm.aggregators[0].history(ctx, twin)
		if err := errors.Join(gotErr, wantErr, a.counted(ctx, script, w)); err != nil {
			return err
		}
		if len(want.Computed.Containers) != len(w.Containers) {
			return fmt.Errorf("%s has no advice to compare", w.Name)
		}
		if got, want := asJSON(got), asJSON(want); got != want {
			return fmt.Errorf("%s has\n%.1500s\nand undisturbed\n%.1500s", w.Name, got, want)
		}
		return s.published(ctx, script, w)
	})
}

func (s *site) published(ctx context.Context, script *script, w fleet.Workload) error {
	resource := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: strings.ToLower(w.Kind) + "s"}
	object, err := s.cluster.Dynamic.Resource(resource).Namespace(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var advice annotation.Recommendation
	if err := json.Unmarshal([]byte(object.GetAnnotations()["snug.dev/recommendation"]), &advice); err != nil {
		return fmt.Errorf("%s's annotation: %w", w.Name, err)
	}
	for _, c := range w.Containers {
		got := advice.Container(c.Name)
		if got == nil || script.want[series{w.Name, c.Name}].kills > 0 && got.Requests.Memory <= c.Limits.Memory {
			return fmt.Errorf("%s's annotation does not show the kills of %s: %+v", w.Name, c.Name, got)
		}
	}
	return nil
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
