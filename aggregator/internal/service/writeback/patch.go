package writeback

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// byObject calls a function with each workload's wants on each object.
func byObject(wants []*want, do func([]*want, []splice.Edit)) {
	for len(wants) > 0 {
		first := wants[0]
		together := func(w *want) bool { return w.object == first.object && w.job == first.job }
		var fields []splice.Edit
		for _, w := range only(wants, together) {
			fields = append(fields, splice.Edit{Path: w.path, Value: w.value, Rename: w.rename})
		}
		do(only(wants, together), fields)
		wants = only(wants, func(w *want) bool { return !together(w) })
	}
}

// addPatch gives each workload's object a new patch in the overlay.
func (r *run) addPatch(s *source.Source, wants []*want) {
	if s.Overlay == nil {
		return
	}
	byObject(wants, func(wants []*want, fields []splice.Edit) {
		object := wants[0].object
		patch, err := s.Overlay.NewPatch(object, fields)
		if err != nil {
			wants[0].fail(s.Wrap(err))
			return
		}
		purpose, ordinal := "resources", slices.Index(s.Objects, object)
		if j := wants[0].job; j.target() != j.live.ID { // one custom resource can make several workloads
			purpose, ordinal = strings.TrimPrefix(j.live.Name, object.Name+"-")+"-resources", 2*len(s.Objects)+r.ordinal(wants[0])
		}
		file, frame := r.newPatchFile(s, object, purpose, ordinal)
		for _, e := range patch.Frame {
			frame = append(frame, &edit{file: file, Edit: e})
		}
		for i, w := range wants {
			w.offer(append(slices.Clone(frame), w.edit(file, patch.Values[i])), true)
		}
	})
}

// patched is what one new patch is for.
type patched struct {
	job    *job
	object *manifest.Object
}

// ordinal tells the new items of a list apart.
func (r *run) ordinal(w *want) int {
	return r.ordinals.Get(patched{w.job, w.object}, func() int { return int(r.lastOrdinal.Add(1)) })
}

var unfitForFiles = regexp.MustCompile(`[^a-z0-9.-]`)

// newPatchFile returns a free name in an overlay, and the edits that make it a patch of an object.
func (r *run) newPatchFile(s *source.Source, object *manifest.Object, purpose string, ordinal int) (file string, entry []*edit) {
	stem := object.Name + "-" + object.Kind
	if slices.ContainsFunc(s.Objects, func(o *manifest.Object) bool { return o != object && o.Kind == object.Kind && o.Name == object.Name }) {
		stem = object.Namespace + "-" + stem
	}
	stem = unfitForFiles.ReplaceAllString(strings.ToLower(stem), "-") + "-" + purpose
	name := stem + ".yaml"
	for n := 2; r.Exists(path.Join(s.Overlay.Dir, name)); n++ {
		name = fmt.Sprintf("%s-%d.yaml", stem, n)
	}
	for _, e := range s.Overlay.Entry(name, object, ordinal) {
		entry = append(entry, &edit{file: s.Overlay.File, Edit: e})
	}
	entry[0].what, entry[0].next = fmt.Sprint("patch of ", object.ID), name
	return path.Join(s.Overlay.Dir, name), entry
}

// addToOwner gives each workload's object a post-renderer in its HelmRelease, or a patch in its Kustomization or Application.
func (r *run) addToOwner(s *source.Source, wants []*want) {
	if s.Patches == nil {
		return
	}
	byObject(only(wants, func(w *want) bool { return w.namedKey() == nil }), func(wants []*want, fields []splice.Edit) {
		object, joins := wants[0].object, &kustomize.Kustomization{}
		if s.IsExtended {
			joins = s.Overlay
		}
		patch, err := joins.NewPatch(object, fields)
		if err != nil {
			return
		}
		text, err := patch.Text()
		file, at, frame := r.newItem(s, r.ordinal(wants[0]))
		if err != nil || file == "" {
			return
		}
		what := "patch of "
		if s.Mark.Tool == source.FluxHelmRelease {
			what, at = "post-renderer for ", at.With("kustomize", "patches", 0)
		}
		for _, e := range joins.Target(object) {
			frame = append(frame, &edit{file: file, Edit: splice.Edit{Path: at.With(e.Path...), Value: e.Value, Alone: true}})
		}
		frame[len(frame)-1].what, frame[len(frame)-1].next = fmt.Sprint(what, object.ID), "added"
		for _, w := range wants {
			w.offer(append(slices.Clone(frame), w.edit(file, splice.Edit{Path: at.With("patch"), Value: text, Alone: true})), true)
		}
	})
}

// newItem returns a place for a new item in the owner's list of patches: in its own manifest, or else in a patch of it.
func (r *run) newItem(s *source.Source, ordinal int) (file string, at splice.Path, frame []*edit) {
	parent, owner := s.Parent, manifest.Find(s.Parent.Objects, s.Owner)
	length := len(manifest.List(owner.Fields, s.Patches...))
	for _, name := range only(slices.Sorted(maps.Keys(parent.Files)), r.isOwn) {
		r.Documents(name, func(document splice.Path, n *splice.Node) {
			namespace := n.Get("metadata", "namespace").Text()
			if n.Get("kind").Text() == owner.Kind && n.Get("metadata", "name").Text() == owner.Written.Name &&
				n.Get(s.Patches...).Len() == length && (file == "" || namespace == owner.Namespace) {
				file, at = name, document.With(s.Patches...).With(length+ordinal)
			}
		})
	}
	if file != "" || parent.Overlay == nil {
		return file, at, nil
	}
	file, frame = r.newPatchFile(parent, owner, "patches", len(parent.Objects)+slices.Index(parent.Objects, owner))
	operation, pointer, at := splice.Path{0, ordinal}, kustomize.Pointer(s.Patches.With("-")), splice.Path{0, ordinal, "value"}
	if length == 0 { // one operation makes the list
		operation, pointer, at = splice.Path{0, 0}, kustomize.Pointer(s.Patches), splice.Path{0, 0, "value", ordinal}
	}
	return file, at, append(frame,
		&edit{file: file, Edit: splice.Edit{Path: operation.With("op"), Value: "add"}},
		&edit{file: file, Edit: splice.Edit{Path: operation.With("path"), Value: pointer}})
}
