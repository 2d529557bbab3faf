package workloads

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// stored is what a Recommendation object holds of a workload's advice.
type stored struct {
	annotation, value string
}

// readAdvice prefers snug's format to Crane's, and the workload's annotation to its Recommendation unless that is newer.
func (i *Item) readAdvice(recommendation stored) (err error) {
	if value := cmp.Or(i.Annotations[annotation.Key], recommendation.annotation); value != "" {
		i.Advice, err = annotation.Parse(value)
		if recommendation.annotation == "" || recommendation.annotation == value {
			return err
		}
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
		i.Advice.Containers = append(i.Advice.Containers, i.fromCrane(c))
	}
	return err
}

// fromCrane takes another tool's advice. That knows nothing of peaks or runtimes, so it lowers no limit, unless the
// workload itself asks for limits: keep-ratio. A limit that is left out follows its request.
func (i *Item) fromCrane(c annotation.CraneContainer) annotation.Container {
	advice := annotation.Container{Name: c.Name, Role: annotation.RoleApp, Requests: c.Target}
	layer, _, _ := policy.ParseAnnotations(i.Annotations)
	written := i.Container(c.Name)
	if written == nil || policy.Resolve(c.Name, policy.Layer{}, layer).Limits == policy.KeepRatio {
		return advice
	}
	now := i.Constraints.AdmittedContainer(written)
	if c.Target.CPU < now.Requests.CPU {
		advice.Limits.CPU = now.Limits.CPU
	}
	if c.Target.Memory < now.Requests.Memory {
		advice.Limits.Memory = now.Limits.Memory
		if now.Requests.Memory == now.Limits.Memory {
			advice.Requests.Memory = now.Limits.Memory
		}
	}
	return advice
}

// whyNoAdvice goes by what the user may read, which can be the object alone.
func (i *Item) whyNoAdvice(object reduced, rel *related, now time.Time) (Gap, string) {
	w := i.Workload
	wait := object.created.Add(policy.FirstAdvice).Sub(now)
	layer, _, _ := policy.ParseAnnotations(w.Annotations)
	ignored := func(c workload.Container) bool { return policy.Resolve(c.Name, policy.Layer{}, layer).Ignore }
	_, selected := rel.recommendations[w.Ref]
	switch {
	case i.Advice.NoAdvice != "":
		return OtherGap, i.Advice.NoAdvice
	case ignored(workload.Container{}):
		return Ignored, "it opts out with " + ignoreKey
	case len(w.Containers) > 0 && !slices.ContainsFunc(w.Containers, func(c workload.Container) bool { return !ignored(c) }):
		return Ignored, "each of its containers opts out with " + policy.AnnotationPrefix + "CONTAINER.ignore"
	case rel.ignored[w.Namespace] && w.Annotations[ignoreKey] == "":
		return Ignored, "its namespace opts out with " + ignoreKey
	case !selected && (rel.many || len(rel.recommendations) > 0) && w.IsBuiltIn() && wait < policy.FirstAdvice-time.Minute:
		// Each selected workload gets a Recommendation at once.
		return NotSelected, "no Analytics selects it, or that one's policy ignores it: others have a Recommendation, and it has none"
	case object.unmeasurable != "":
		return NotMeasurable, notMeasurable(object.unmeasurable)
	case object.suspended:
		return NotYet, "it is suspended; advice comes 5 minutes after its first run"
	case w.Schedule != "" && !object.hasRun:
		return NotYet, fmt.Sprintf("it has not run yet (schedule %q); advice comes 5 minutes after its first run", w.Schedule)
	case w.Replicas == 0:
		return NotYet, "it has no pods; advice comes 5 minutes after the first one starts"
	case rel.onFargate(w.Ref):
		return NotMeasurable, notMeasurable("Fargate")
	case wait > 0:
		return NotYet, "it is new; the first advice comes in about " + duration.ShortHumanDuration(wait+time.Minute)
	}
	return NotYet, "advice comes 5 minutes after snug first samples a pod; if that has passed, see `snug status`, and that an Analytics selects it"
}

// ignoredContainers are those that the workload's own annotations name.
func (i *Item) ignoredContainers() []string {
	layer, _, _ := policy.ParseAnnotations(i.Annotations)
	return slices.DeleteFunc(slices.Clone(layer.Containers()), func(name string) bool { return !policy.Resolve(name, policy.Layer{}, layer).Ignore })
}

const ignoreKey = policy.AnnotationPrefix + "ignore"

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
