package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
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
	return h, a.get(ctx, historyPath(w.Namespace, w), &h)
}

func historyPath(namespace string, w fleet.Workload) string {
	return "/v1/history?" + url.Values{"group": {"apps"}, "kind": {w.Kind}, "namespace": {namespace}, "name": {w.Name}}.Encode()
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
		_, err := s.published(ctx, a, script, w)
		return err
	})
}

// published returns a workload's annotation, which must be the aggregator's advice and show each kill.
func (s *site) published(ctx context.Context, a *aggregator, script *script, w fleet.Workload) (advice annotation.Recommendation, err error) {
	resource := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: strings.ToLower(w.Kind) + "s"}
	object, err := s.cluster.Dynamic.Resource(resource).Namespace(s.namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return advice, err
	}
	if advice, err = annotation.Parse(object.GetAnnotations()[annotation.Key]); err != nil {
		return advice, fmt.Errorf("%s's annotation: %w", w.Name, err)
	}
	var stored struct{ Advice annotation.Recommendation }
	if err := a.get(ctx, historyPath(s.namespace, w), &stored); err != nil {
		return advice, err
	}
	if got, want := asJSON(advice), asJSON(stored.Advice); got != want {
		return advice, fmt.Errorf("%s's annotation is\n%s\nand its advice\n%s", w.Name, got, want)
	}
	for _, c := range w.Containers {
		got := advice.Container(c.Name)
		if got == nil || script.want[series{w.Name, c.Name}].kills > 0 && got.Requests.Memory <= c.Limits.Memory {
			return advice, fmt.Errorf("%s's annotation does not show the kills of %s: %+v", w.Name, c.Name, got)
		}
	}
	return advice, nil
}

// awaitPublishedLike compares the two sites' annotations.
func (s *site) awaitPublishedLike(ctx context.Context, calm *site, script *script) error {
	return s.awaitEach(ctx, script.Workloads, func(ctx context.Context, a *aggregator, w fleet.Workload) error {
		got, gotErr := s.published(ctx, a, script, w)
		want, wantErr := calm.published(ctx, calm.aggregators[0], script, w)
		if err := errors.Join(gotErr, wantErr); err != nil {
			return err
		}
		if got.Provisional != want.Provisional || !slices.EqualFunc(got.Containers, want.Containers, sameButForTrifles) {
			return fmt.Errorf("%s has published\n%s\nand undisturbed\n%s", w.Name, asJSON(got), asJSON(want))
		}
		return nil
	})
}

// sameButForTrifles allows for changes too small to publish. Each site may keep a number from 4% below the advice of the
// moment to 5% above it, or a least step away, and which it keeps depends on when it worked the advice out.
func sameButForTrifles(a, b annotation.Container) bool {
	near := func(a, b unit.Resources) bool {
		return max(a.CPU, b.CPU) <= min(a.CPU, b.CPU)*11/10+2 && max(a.Memory, b.Memory) <= min(a.Memory, b.Memory)*11/10+2*unit.Mi
	}
	floor := func(c annotation.Container) unit.Bytes { return cmp.Or(c.LastOOM, &annotation.OOM{}).Floor }
	return a.Name == b.Name && near(a.Requests, b.Requests) && near(a.Limits, b.Limits) && floor(a) == floor(b)
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
