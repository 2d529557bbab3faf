package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// stored is what a Recommendation object holds of a workload's advice.
type stored struct {
	annotation, value string
}

// readAdvice prefers snug's format to Crane's, and the workload's annotation to its Recommendation unless that is newer.
func (i *Item) readAdvice(recommendation stored) (err error) {
	if value := cmp.Or(i.Annotations[annotation.Key], recommendation.annotation); value != "" {
		i.Advice, err = annotation.Parse(value)
		if other, otherErr := annotation.Parse(recommendation.annotation); otherErr == nil && other.AsOf.After(i.Advice.AsOf) {
			i.Advice, err = other, nil
		}
		return err
	}
	value := i.Annotations[annotation.CraneKey]
	if value == "" && recommendation.value != "" {
		var wrapped struct {
			ResourceRequest json.RawMessage `json:"resourceRequest"`
		}
		if err := yaml.Unmarshal([]byte(recommendation.value), &wrapped); err != nil {
			return fmt.Errorf("read its Recommendation's recommendedValue: %w", err)
		}
		value = string(wrapped.ResourceRequest)
	}
	if value == "" {
		return nil
	}
	crane, err := annotation.ParseCrane(value)
	i.RequestsOnly = err == nil
	for _, c := range crane.Containers {
		i.Advice.Containers = append(i.Advice.Containers, annotation.Container{Name: c.Name, Role: annotation.RoleApp, Requests: c.Target})
	}
	return err
}

// whyNoAdvice goes by what the user may read, which can be the object alone.
func (i *Item) whyNoAdvice(object *unstructured.Unstructured, around *surroundings, now time.Time) string {
	w := i.Workload
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	lastRun, _, _ := unstructured.NestedString(object.Object, "status", "lastScheduleTime")
	wait := object.GetCreationTimestamp().Add(policy.FirstAdvice).Sub(now)
	layer, _, _ := policy.ParseAnnotations(w.Annotations)
	ignored := func(c workload.Container) bool { return policy.Resolve(c.Name, policy.Layer{}, layer).Ignore }
	_, selected := around.recommendations[w.Ref]
	switch {
	case i.Advice.NoAdvice != "":
		return i.Advice.NoAdvice
	case ignored(workload.Container{}):
		return "it opts out with " + ignoreKey
	case len(w.Containers) > 0 && !slices.ContainsFunc(w.Containers, func(c workload.Container) bool { return !ignored(c) }):
		return "each of its containers opts out with " + policy.AnnotationPrefix + "CONTAINER.ignore"
	case around.ignored[w.Namespace] && w.Annotations[ignoreKey] == "":
		return "its namespace opts out with " + ignoreKey
	case !selected && len(around.recommendations) > 0 && w.IsBuiltIn() && wait < policy.FirstAdvice-time.Minute:
		// Each selected workload gets a Recommendation at once.
		return "no Analytics selects it, or that one's policy ignores it: others have a Recommendation, and it has none"
	case suspended:
		return "it is suspended; advice comes 5 minutes after its first run"
	case w.Schedule != "" && lastRun == "":
		return fmt.Sprintf("it has not run yet (schedule %q); advice comes 5 minutes after its first run", w.Schedule)
	case w.Replicas == 0:
		return "it has no pods; advice comes 5 minutes after the first one starts"
	case wait > 0:
		return "it is new; the first advice comes in about " + duration.ShortHumanDuration(wait+time.Minute)
	}
	return "advice comes 5 minutes after snug first samples a pod; if that has passed, see `snug status`, and that an Analytics selects it"
}

const ignoreKey = policy.AnnotationPrefix + "ignore"

// recommendations hold the advice for custom controllers, and for workloads whose annotations are turned off.
// There are none where the CRD is missing or the user may not list them.
func (c *Client) recommendations(ctx context.Context, namespace string) (map[workload.Ref]stored, error) {
	found := map[workload.Ref]stored{}
	err := kube.Each(ctx, c.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(namespace).List, "", func(object *unstructured.Unstructured) error {
		field := func(path ...string) string {
			value, _, _ := unstructured.NestedString(object.Object, path...)
			return value
		}
		// An object speaks only for its own namespace, or one team could advise another's workloads.
		ref := workload.RefTo(field("spec", "targetRef", "apiVersion"), field("spec", "targetRef", "kind"), object.GetNamespace(), field("spec", "targetRef", "name"))
		if field("spec", "type") == string(v1alpha1.TypeResource) && cmp.Or(field("spec", "targetRef", "namespace"), ref.Namespace) == ref.Namespace {
			found[ref] = stored{annotation: field("metadata", "annotations", annotation.Key), value: field("status", "recommendedValue")}
		}
		return nil
	})
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list Recommendations: %w", err)
	}
	return found, nil
}

// notes are the advice's, and what the workload's own annotations show: the aggregator may be away, or not have seen them yet.
func (i *Item) notes() []string {
	layer, idle, err := policy.ParseAnnotations(i.Annotations)
	own := policy.Refused(i.Kind+" "+i.Name, cmp.Or(err, errors.New("")))
	holder, _, _ := strings.Cut(own, ":")
	notes := slices.DeleteFunc(slices.Clone(i.Advice.Notes), func(note string) bool { return strings.HasPrefix(note, holder+":") })
	if err != nil {
		notes = append(notes, own)
	}
	for _, note := range idle {
		notes = append(notes, note+".")
	}
	if at := slices.IndexFunc(i.Constraints.Targets, func(t workload.Target) bool { return t.Suspended > 0 }); at >= 0 {
		notes = append(notes, "HPA "+i.Constraints.Targets[at].HPA+" has an AverageValue target while its requests change. `snug apply --with-hpa` finishes that, and --undo takes it back.")
	}
	for _, name := range layer.Containers() {
		// A container that is ignored has no advice, so an injected one cannot be told from none.
		mayBeInjected := policy.Resolve(name, policy.Layer{}, layer).Ignore && workload.MeshOf(name) != nil
		if i.Container(name) == nil && i.Advice.Container(name) == nil && !mayBeInjected {
			notes = append(notes, fmt.Sprintf("The settings %s%s.* do nothing unless a webhook injects %[2]s: the template has no such container.", policy.AnnotationPrefix, name))
		}
	}
	return notes
}
