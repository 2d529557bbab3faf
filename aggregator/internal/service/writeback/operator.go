package writeback

import (
	"maps"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// isOperated says that the workload is sized in a custom resource, and not in a template of its own.
func (j *job) isOperated() bool {
	return j.target() != j.live.ID || manifest.List(j.live.Fields, podSpec(j.live).With("containers")...) == nil
}

// template returns the live object, or for one with no template, a stand-in that has the running containers.
func (j *job) template() *manifest.Object {
	if j.Running == nil {
		return j.live
	}
	amounts := func(cpu, memory any) map[string]any { return map[string]any{"cpu": cpu, "memory": memory} }
	var containers []any
	for _, name := range slices.Sorted(maps.Keys(j.Running)) {
		r := j.Running[name]
		containers = append(containers, map[string]any{"name": name, "resources": map[string]any{
			"requests": amounts(nonZero(r.Requests.CPU), nonZero(r.Requests.Memory)),
			"limits":   amounts(nonZero(r.Limits.CPU), nonZero(r.Limits.Memory)),
		}})
	}
	return manifest.New(map[string]any{"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"containers": containers}}}})
}

// inResource returns the wants on an operator's custom resource. A container that has no field there does not hold up the others.
func (r *run) inResource(j *job, fields []*want) ([]*want, *Problem) {
	var wants []*want
	var kept []string
	for _, container := range containersOf(fields) {
		key, names, isKnown := j.field(container)
		if !isKnown {
			kept = append(kept, container)
		}
		if key == nil {
			continue
		}
		wants = append(wants, names...)
		for _, field := range only(fields, func(w *want) bool { return w.container == container }) {
			w := *field
			if w.origin, w.path = j.origin, key.With(helm.Tail(w.path)...); w.current() == "" {
				w.live = "" // the operator's default, which it may drop once any amount is set
			}
			wants = append(wants, &w)
		}
	}
	isPodChanged := slices.ContainsFunc(fields, func(w *want) bool { return w.container == "" })
	if isPodChanged || kept != nil && (wants == nil || j.Scalers != nil) {
		return nil, j.tellNumbers(r.position(j.origin), "and snug cannot know which of its fields sets what",
			", or name the field with "+j.flag("container=NAME,key=spec.resources")).Of(checkout.Operator)
	}
	for _, container := range kept {
		j.warn("%s stays as it is: if a field of %s sizes it, name that with %s", container, j.target(), j.flag("container="+container+",key=KEY"))
	}
	j.Kept = kept
	return wants, nil
}

// field returns the key of a container's resources in the custom resource, and the want that names its item in a list,
// if that is new. A container that is known and has no key follows the main one.
func (j *job) field(container string) (key splice.Path, names []*want, isKnown bool) {
	if key := j.key(container); key != nil {
		return key, nil, true
	}
	for _, field := range workload.FieldsOf(workload.Ref(j.target()), workload.Ref(j.live.ID), container) {
		if field.Path == "" {
			return nil, nil, true
		}
		key, names := j.resolve(field.Path, container)
		if key != nil && (!field.IfSet || len(manifest.Map(j.object.Fields, key...)) > 0) {
			return key, names, true
		}
	}
	return nil, nil, false
}

// resolve finds the items that a field's path names. Only the container's own may be missing, and is then added.
func (j *job) resolve(field, container string) (key splice.Path, names []*want) {
	for step := range strings.SplitSeq(field, ".") {
		list, name, isItem := strings.Cut(strings.TrimSuffix(step, "]"), "[name=")
		if key = key.With(list); !isItem {
			continue
		}
		items := manifest.List(j.object.Fields, key...)
		switch i := slices.IndexFunc(items, func(item any) bool { return manifest.Text(item, "name") == name }); {
		case i >= 0:
			key = key.With(i)
		case list == "containers":
			key = key.With(len(items))
			names = append(names, &want{origin: j.origin, job: j, path: key.With("name"), value: name, what: container + " container"})
		default:
			return nil, nil
		}
	}
	return key, names
}

// tellNumbers leaves an operator's workload to the user.
func (j *job) tellNumbers(at Position, why, or string) *Problem {
	return at.Problemf("set "+j.numbers()+" there"+or, "an operator makes it from %s, %s", j.target(), why)
}
