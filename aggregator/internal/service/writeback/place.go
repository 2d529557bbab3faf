package writeback

import (
	"cmp"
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

// An edit is one value in one file. what, old and next tell people of it, and are empty for the frame of a new patch.
type edit struct {
	file string
	splice.Edit
	what, old, next string
}

// A placement is the best edits so far for a want.
type placement struct {
	edits []*edit
	// settled says that they should change nothing else. Those that are not get their chance in the last render.
	settled bool
	// at is where the value is set now, and problem why a place that was found will not do.
	at      Position
	problem *Problem
}

func (p *placement) offer(edits []*edit, settled bool) {
	if settled || p.edits == nil {
		p.edits, p.settled = edits, settled
	}
}

func (p *placement) fail(problem *Problem) { p.problem = cmp.Or(p.problem, problem) }

func (w *want) edit(file string, e splice.Edit) *edit {
	return &edit{file: file, Edit: e, what: w.what, old: w.current(), next: w.text()}
}

// place finds edits for wants on one source's objects, from the smallest kind of edit to the largest.
func (r *run) place(s *source.Source, wants []*want) {
	for _, step := range []func(*source.Source, []*want){r.overwrite, r.setInValues, r.addToManifest, r.addPatch} {
		if wants = only(wants, func(w *want) bool { return !w.settled }); len(wants) > 0 {
			step(s, wants)
		}
	}
}

// isCount matches keys that are left unprobed, since a template may make an object for each.
var isCount = regexp.MustCompile(`(?i)replica`).MatchString

// overwrite looks for the very value that a field is a copy of, in any file that the render reads.
func (r *run) overwrite(s *source.Source, wants []*want) {
	wants = only(wants, func(w *want) bool { return w.current() != "" && w.namedKey() == nil })
	isCopy, files := copiesOf(wants), s.AllFiles()
	var slots []slot
	for _, file := range slices.Sorted(maps.Keys(files)) {
		r.Tree(file).Walk(func(at splice.Path, n *splice.Node) {
			if files[file] && isCopy(n.Text()) && (!n.IsNumber() || !isCount(at.Last(1).String())) {
				var old any = n.Text()
				if n.IsNumber() {
					old = 0
				}
				slots = append(slots, slot{file: file, path: slices.Clone(at), old: old, like: old})
			}
		})
	}
	r.offerHits(r.probeFiles(s, wants, slots))
}

func (r *run) offerHits(hits map[*want]hit) {
	for w, h := range hits {
		w.at = cmp.Or(w.at, r.positionOf(h.file, h.path))
		if value, err := h.valueFor(w); err != nil {
			w.fail(w.at.Wrap(err))
		} else if w.rename == "" || h.path.Last(1)[0] == w.path.Last(1)[0] {
			w.offer([]*edit{w.edit(h.file, splice.Edit{Path: h.path, Value: value, Rename: w.rename})}, h.alone && r.isOwn(h.file))
		}
	}
}

// addToManifest tries each field in the object's manifest, and in each of the overlay's own patches that has its container.
func (r *run) addToManifest(s *source.Source, wants []*want) {
	if wants = only(wants, func(w *want) bool { return w.rename == "" }); s.Entry == "" {
		return
	}
	var slots []slot
	tried := map[spot]bool{}
	for _, file := range slices.Sorted(maps.Keys(s.Files)) {
		try := func(w *want, at splice.Path) {
			if spot := r.spotOf(file, at); r.Tree(file).Get(at...).Text() == "" && !tried[spot] {
				tried[spot], slots = true, append(slots, slot{file: file, path: at, like: w.value})
			}
		}
		if s.Overlay == nil || r.isOwn(file) {
			r.tryDocuments(file, wants, try)
			r.tryOperations(file, wants, try)
		}
	}
	r.offerHits(r.probeFiles(s, wants, slots))
}

func (r *run) tryDocuments(file string, wants []*want, try func(*want, splice.Path)) {
	r.Documents(file, func(at splice.Path, document *splice.Node) {
		kind, name := document.Get("kind").Text(), document.Get("metadata", "name").Text()
		for _, w := range wants {
			if kind != w.object.Kind || !strings.Contains(w.object.Name, name) {
				continue
			}
			if aligned := align(w.path, w.object, func(item splice.Path) (string, bool) {
				return document.Get(item.With("name")...).Text(), document.Get(item...) != nil
			}); aligned != nil {
				try(w, at.With(aligned...))
			}
		}
	})
}

// tryOperations looks for a JSON patch that sets a whole map that the field is in.
func (r *run) tryOperations(file string, wants []*want, try func(*want, splice.Path)) {
	r.Tree(file).Walk(func(at splice.Path, n *splice.Node) {
		pointer := n.Get("path").Text()
		for _, w := range wants {
			if n.Get("op") != nil && strings.HasPrefix(kustomize.Pointer(w.path), pointer+"/") {
				try(w, at.With("value").With(w.path[strings.Count(pointer, "/"):]...))
			}
		}
	})
}

// addPatch gives each workload's object a new patch in the overlay.
func (r *run) addPatch(s *source.Source, wants []*want) {
	for len(wants) > 0 && s.Overlay != nil {
		first := wants[0]
		together := func(w *want) bool { return w.object == first.object && w.job == first.job }
		r.addPatchFor(s, only(wants, together))
		wants = slices.DeleteFunc(wants, together)
	}
}

func (r *run) addPatchFor(s *source.Source, wants []*want) {
	object := wants[0].object
	var fields []splice.Edit
	for _, w := range wants {
		fields = append(fields, splice.Edit{Path: w.path, Value: w.value, Rename: w.rename})
	}
	patch, err := s.Overlay.NewPatch(object, fields)
	if err != nil {
		wants[0].fail(s.Wrap(err))
		return
	}
	name := r.patchName(s, object)
	file := path.Join(s.Overlay.Dir, name)
	var frame []*edit
	for _, e := range s.Overlay.Entry(name, object, slices.Index(s.Objects, object)) {
		frame = append(frame, &edit{file: s.Overlay.File, Edit: e})
	}
	frame[0].what, frame[0].next = fmt.Sprint("patch of ", object.ID), name
	for _, e := range patch.Frame {
		frame = append(frame, &edit{file: file, Edit: e})
	}
	for i, w := range wants {
		w.offer(append(slices.Clone(frame), w.edit(file, patch.Values[i])), true)
	}
}

var unfitForFiles = regexp.MustCompile(`[^a-z0-9.-]`)

func (r *run) patchName(s *source.Source, object *manifest.Object) string {
	stem := object.Name + "-" + object.Kind
	if slices.ContainsFunc(s.Objects, func(o *manifest.Object) bool { return o != object && o.Kind == object.Kind && o.Name == object.Name }) {
		stem = object.Namespace + "-" + stem
	}
	stem = unfitForFiles.ReplaceAllString(strings.ToLower(stem), "-") + "-resources"
	name := stem + ".yaml"
	for n := 2; r.Exists(path.Join(s.Overlay.Dir, name)); n++ {
		name = fmt.Sprintf("%s-%d.yaml", stem, n)
	}
	return name
}

// whereIs returns the place that sets a field now, or the nearest that is known.
func (r *run) whereIs(w *want) Position {
	if w.at.File != "" {
		return w.at
	}
	if w.object.Template != "" {
		field := w.path.Last(1).String() + ":"
		words := []string{field + " " + w.current(), field + ` "` + w.current(), w.holder().Last(1).String() + ":", "containers:"}
		if w.current() == "" {
			words = words[2:]
		}
		return w.source.Releases[0].Chart.Template(w.object.Template, words...)
	}
	return r.position(w.origin)
}

func (r *run) whyUnplaced(w *want) *Problem {
	switch at := r.whereIs(w); {
	case w.problem != nil:
		return w.problem
	case w.namedKey() != nil:
		return at.Problemf("check key= in --source or the comment", "the key %s does not set %s", w.namedKey(), w.what)
	case len(w.source.Releases) > 0:
		return at.Problemf("set it to "+w.text()+" in the template, or have that take it from a value; "+
			"if it does, name the key with "+w.job.flag("container=NAME,key=KEY"),
			"no value sets %s, so it is fixed in the chart's template", w.what)
	default:
		return at.Problemf("set it to "+w.text()+" by hand", "snug finds no place that sets %s", w.what)
	}
}

func (r *run) positionOf(file string, at splice.Path) Position {
	if n, _ := r.Tree(file).Find(at); n != nil {
		return Position{File: file, Line: n.Line}
	}
	return Position{File: file}
}

// A spot is the same for two paths that lead to one value, through an alias or not.
type spot struct {
	file string
	node *splice.Node
	rest string
}

func (r *run) spotOf(file string, at splice.Path) spot {
	node, rest := r.Tree(file).Find(at)
	return spot{file, node, rest.String()}
}
