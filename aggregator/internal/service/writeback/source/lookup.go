package source

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// owner returns the object that deploys the source. If the view has lost it, it has no fields.
func (p *pass) owner() *manifest.Object {
	id := p.source.Owner
	p.use(p.source.Parent, id)
	if owner := manifest.Find(p.view.Render(p.ctx, p.source.Parent).Objects, id); owner != nil {
		return owner
	}
	return &manifest.Object{ID: id}
}

// lookUp finds an object that the owner refers to.
func (p *pass) lookUp(kind, namespace, name string) (*Source, *manifest.Object) {
	return p.search(name, func(o *manifest.Object) bool {
		return o.Kind == kind && o.Name == name && (o.Namespace == namespace || o.Namespace == "" || namespace == "")
	})
}

// search looks for an object with a name in it: beside the owner, or beside what deploys that, or else in the nearest folder.
func (p *pass) search(name string, is func(*manifest.Object) bool) (*Source, *manifest.Object) {
	in := func(s *Source) *manifest.Object {
		for _, object := range p.view.Render(p.ctx, s).Objects {
			if is(object) {
				p.use(s, object.ID)
				return object
			}
		}
		return nil
	}
	for s := p.source.Parent; s != nil; s = s.Parent {
		if object := in(s); object != nil {
			return s, object
		}
	}
	holders := p.holders.Get(name, func() (entries []string) {
		for _, top := range p.tops {
			if p.mayName(p.filesOf(top.Entry), name) {
				entries = append(entries, top.Entry)
			}
		}
		return entries
	})
	for dir := path.Dir(p.source.Parent.File); Within(dir, "."); dir = path.Join(dir, "..") {
		for _, entry := range holders {
			if Within(entry, dir) {
				s := p.renderOnce(p.ctx, "", []*Source{p.newSource(entry)})[0]
				if object := in(s); object != nil {
					return s, object
				}
			}
		}
	}
	return nil, nil
}

// Documents visits each document in a file, item of a List and document in a string that has a kind.
func (r *Repo) Documents(file string, visit func(splice.Path, *splice.Node)) {
	r.Tree(file).Walk(func(path splice.Path, n *splice.Node) {
		if len(path) == 0 {
			return
		}
		if _, inList := path[len(path)-1].(int); inList && n.Get("kind") != nil && n.Get("metadata") != nil {
			visit(slices.Clone(path), n)
		}
	})
}

// Locate returns where a source's files first name an object, under its name or a part of it, and whether they do.
func (r *Repo) Locate(s *Source, id manifest.ID) (at checkout.Position, found bool) {
	at, longest := s.Position, 0
	for _, file := range slices.Sorted(maps.Keys(s.Files)) {
		if !r.mayHave(map[string]bool{file: true}, id.Kind) {
			continue
		}
		r.Documents(file, func(_ splice.Path, n *splice.Node) {
			if name := n.Get("metadata", "name").Text(); n.Get("kind").Text() == id.Kind && len(name) > longest && strings.Contains(id.Name, name) {
				at, longest = checkout.Position{File: file, Line: n.Line}, len(name)
			}
		})
	}
	return at, longest > 0
}

// MayHide says whether a file of a source is not valid YAML, and has an object's kind and name in its text.
func (r *Repo) MayHide(s *Source, id manifest.ID) bool {
	for file := range s.Files {
		if r.mayHave(map[string]bool{file: true}, id.Kind) && r.Tree(file) == nil && r.contains(file, id.Name) {
			return true
		}
	}
	return false
}
