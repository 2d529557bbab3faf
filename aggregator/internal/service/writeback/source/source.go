// Package source finds all that a checkout deploys, and renders each as it is or as it would be after some edits.
package source

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A Source is what renders as one: a manifest file, an overlay, or a release of a chart.
type Source struct {
	checkout.Position
	// Name is for messages.
	Name string
	// Entry is the manifest file or the overlay's folder. A release has none.
	Entry   string
	Overlay *kustomize.Kustomization
	// Parent renders the Flux or Argo CD object that deploys the source, which is its Owner.
	Parent *Source
	Owner  manifest.ID
	Mark   Mark
	// Guessed says that only the names of files put a release together.
	Guessed bool
	// Output is the render of the checkout as it is.
	*Output

	render func(*pass) ([]*manifest.Object, error)
}

// A Mark is what a tool writes on the objects that it deploys.
type Mark struct{ Tool, Namespace, Name string }

// The tools, named as in messages.
const (
	FluxHelmRelease   = "HelmRelease"
	FluxKustomization = "Flux Kustomization"
	ArgoApplication   = "Application"
)

// Has says whether the source's objects get a mark.
func (s *Source) Has(mark Mark) bool {
	own := s.Mark
	return own.Tool == mark.Tool && own.Name == mark.Name && (own.Namespace == mark.Namespace || own.Namespace == "" || mark.Namespace == "")
}

// Output is a render, and what went into it.
type Output struct {
	Objects []*manifest.Object
	Err     *checkout.Problem
	// Skipped is what the render went without.
	Skipped  []*checkout.Problem
	Releases []*Release
	// Files are those that were read. A chart's defaults, and values files before the last, are false.
	Files map[string]bool
	// Uses are the sources whose objects it read.
	Uses []*Source
	// Values are the ConfigMaps and Secrets that held its values.
	Values []manifest.ID
}

// AllFiles returns Files with those of the sources that it uses.
func (s *Source) AllFiles() map[string]bool {
	files := map[string]bool{}
	for _, used := range s.Uses {
		maps.Copy(files, used.AllFiles())
	}
	maps.Copy(files, s.Files)
	return files
}

// A View is the checkout after some changes. It renders each source once, and only if they reach it.
type View struct {
	Repo    *Repo
	Changes checkout.Changes
	// Probe, if set, lays Values over those of one release.
	Probe  *Release
	Values []byte
	// Again renders one source anew, to show what differs each time.
	Again *Source

	outputs checkout.Memo[*Source, *Output]
}

// Reaches says whether the source can render otherwise in the view.
func (v *View) Reaches(s *Source) bool {
	for name := range v.Changes {
		if _, read := s.Files[name]; read {
			return true
		}
	}
	return s == v.Again || slices.Contains(s.Releases, v.Probe) || slices.ContainsFunc(s.Uses, v.Reaches)
}

// Render returns the source's output in the view.
func (v *View) Render(ctx context.Context, s *Source) *Output {
	if s.Output != nil && !v.Reaches(s) {
		return s.Output
	}
	return v.outputs.Get(s, func() *Output {
		p := &pass{ctx: ctx, view: v, Repo: v.Repo, source: s, out: &Output{Files: map[string]bool{}}}
		var err error
		if err = ctx.Err(); err == nil {
			p.out.Objects, err = s.render(p)
		}
		if err != nil {
			p.out.Err = s.Wrap(err)
		}
		return p.out
	})
}

// A pass is one render of one source.
type pass struct {
	*Repo
	ctx    context.Context
	view   *View
	source *Source
	out    *Output
}

func (p *pass) read(name string) ([]byte, error) {
	content, changed := p.view.Changes[name]
	var err error
	if !changed {
		content, err = p.Read(name)
	}
	if err == nil {
		p.out.Files[name] = true
	}
	return content, err
}

func (p *pass) skip(problem *checkout.Problem) { p.out.Skipped = append(p.out.Skipped, problem) }

func (p *pass) objectsOf(other *Source) []*manifest.Object {
	if !slices.Contains(p.out.Uses, other) {
		p.out.Uses = append(p.out.Uses, other)
	}
	return p.view.Render(p.ctx, other).Objects
}

// owner returns the object that deploys the source. If the view has lost it, it has no fields.
func (p *pass) owner() *manifest.Object {
	if owner := manifest.Find(p.objectsOf(p.source.Parent), p.source.Owner); owner != nil {
		return owner
	}
	return &manifest.Object{ID: p.source.Owner}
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
		r.Documents(file, func(_ splice.Path, n *splice.Node) {
			if name := n.Get("metadata", "name").Text(); n.Get("kind").Text() == id.Kind && len(name) > longest && strings.Contains(id.Name, name) {
				at, longest = checkout.Position{File: file, Line: n.Line}, len(name)
			}
		})
	}
	return at, longest > 0
}
