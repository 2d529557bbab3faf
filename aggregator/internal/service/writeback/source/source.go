// Package source finds all that a checkout deploys, and renders each as it is or as it would be after some edits.
package source

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/appset"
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
	// Patches is the list in the Owner that can hold a patch or a post-renderer for its objects, if there is one.
	// IsExtended says that those join the Overlay's own, and so run before its prefix and suffix are added.
	Patches    splice.Path
	IsExtended bool
	// Guessed says that only the names of files put a release together.
	Guessed bool
	// Output is the render of the checkout as it is.
	*Output

	render func(*pass) ([]*manifest.Object, error)
	// repository and components are those that the Owner names.
	repository string
	components []string
	// generates is set for an ApplicationSet, and isOther for a helmfile in an environment that is not this cluster's.
	generates, isOther bool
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
	return own.Name != "" && own.Tool == mark.Tool && own.Name == mark.Name && (own.Namespace == mark.Namespace || own.Namespace == "" || mark.Namespace == "")
}

// IsOpenEnded says that an ApplicationSet deploys the source, and may do so in places that the checkout does not name.
func (s *Source) IsOpenEnded() bool {
	return s.Parent != nil && s.Parent.generates && manifest.Get(manifest.Find(s.Parent.Objects, s.Owner).Fields, "metadata", "annotations", appset.OpenEnded) != nil
}

const unknown = appset.Unknown

// IsUnknown says whether a rendered text still has a part that only the deploying tool can fill in.
func IsUnknown(text string) bool {
	return strings.Contains(text, "${") || strings.Contains(text, "{{") || strings.Contains(text, unknown) || checkout.IsEncrypted(text)
}

// Output is a render, and what went into it.
type Output struct {
	// Dormant says that it is only an outline, with no Objects. Repo.Awake has the render.
	Dormant bool
	Objects []*manifest.Object
	Err     *checkout.Problem
	// Skipped is what the render went without.
	Skipped  []*checkout.Problem
	Releases []*Release
	// Files are those that were read. A chart's defaults, and values files before the last, are false.
	Files map[string]bool
	// Values are the ConfigMaps and Secrets that held its values.
	Values []manifest.ID

	uses         []use
	environments map[string]bool
}

// A use is an object of another source that a render read.
type use struct {
	source *Source
	id     manifest.ID
}

// AllFiles returns Files with those of the sources that it uses.
func (s *Source) AllFiles() map[string]bool {
	files := map[string]bool{}
	for _, used := range s.uses {
		maps.Copy(files, used.source.AllFiles())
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
func (v *View) Reaches(ctx context.Context, s *Source) bool {
	for name := range v.Changes {
		if _, read := s.Files[name]; read {
			return true
		}
	}
	return s == v.Again || slices.Contains(s.Releases, v.Probe) || slices.ContainsFunc(s.uses, func(u use) bool {
		return v.Reaches(ctx, u.source) &&
			!reflect.DeepEqual(manifest.Find(u.source.Objects, u.id), manifest.Find(v.Render(ctx, u.source).Objects, u.id))
	})
}

// Render returns the source's output in the view.
func (v *View) Render(ctx context.Context, s *Source) *Output {
	if !v.Reaches(ctx, s) {
		return v.Repo.Awake(ctx, s)
	}
	return v.outputs.Get(s, func() *Output { return v.Repo.newPass(ctx, v, s).run() })
}

// Awake returns the source's render of the checkout as it is, even if it is dormant.
func (r *Repo) Awake(ctx context.Context, s *Source) *Output {
	if s.Output != nil && !s.Dormant {
		return s.Output
	}
	return r.awake.Get(s, func() *Output { return r.newPass(ctx, &View{Repo: r}, s).run() })
}

// outline finds what a source reads, and builds, renders and fetches nothing of it.
func (r *Repo) outline(ctx context.Context, s *Source) *Output {
	p := r.newPass(ctx, &View{Repo: r}, s)
	if p.out.Dormant = true; s.generates {
		return p.out
	} else if s.Entry == "" {
		return p.run()
	}
	if p.out.Files = r.filesOf(s.Entry, s.components...); s.Parent != nil {
		p.use(s.Parent, s.Owner)
		if s.Mark.Tool == FluxKustomization {
			p.variables(p.owner())
		}
	}
	return p.out
}

// A pass is one render of one source.
type pass struct {
	*Repo
	ctx    context.Context
	view   *View
	source *Source
	out    *Output
}

func (r *Repo) newPass(ctx context.Context, view *View, s *Source) *pass {
	return &pass{Repo: r, ctx: ctx, view: view, source: s, out: &Output{Files: map[string]bool{}}}
}

func (p *pass) run() *Output {
	err := p.ctx.Err()
	if err == nil {
		p.out.Objects, err = p.source.render(p)
	}
	if err != nil {
		if p.out.Err = p.source.Wrap(err); p.out.Err.Kind == (checkout.Kind{}) {
			p.out.Err = p.out.Err.Of(checkout.Broken)
		}
	}
	return p.out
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

func (p *pass) use(other *Source, id manifest.ID) {
	if !slices.Contains(p.out.uses, use{other, id}) {
		p.out.uses = append(p.out.uses, use{other, id})
	}
}
