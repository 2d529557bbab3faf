package source

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

func (r *Repo) newSource(entry string) *Source {
	s := &Source{Position: checkout.Position{File: entry}, Name: entry, Entry: entry, Overlay: r.kustomization(entry)}
	if s.Overlay != nil {
		s.File = s.Overlay.File
	}
	s.render = (*pass).entry
	return s
}

func (p *pass) entry() ([]*manifest.Object, error) { return p.extended("", kustomize.Extension{}) }

// extended renders a manifest or overlay that is deployed as a part of a folder.
func (p *pass) extended(dir string, extension kustomize.Extension) ([]*manifest.Object, error) {
	if p.source.Overlay != nil {
		return p.build(dir, extension)
	}
	content, err := p.read(p.source.Entry)
	if _, invalid := p.Parse(p.source.Entry); err != nil || invalid != nil {
		return nil, invalid
	}
	objects, err := manifest.Decode(content)
	if len(objects) > 0 && checkout.IsEncrypted(objects[0].Kind) {
		return nil, p.source.Refusef(checkout.Encrypted, "the whole file is encrypted")
	} else if len(objects) > 0 && !extension.IsEmpty() {
		return p.build(dir, extension)
	}
	return objects, err
}

func (p *pass) builder() kustomize.Builder {
	return kustomize.Builder{Checkout: p.Checkout, Read: p.read, Inflate: p.inflate, Skip: p.skip}
}

func (p *pass) build(dir string, extension kustomize.Extension) (objects []*manifest.Object, err error) {
	if extension.IsEmpty() || p.source.IsExtended {
		objects, err = p.builder().Build(p.source.Entry, extension)
	} else {
		objects, err = p.builder().Wrap(p.source.Entry, dir, extension)
	}
	for _, object := range objects {
		object.Written.Name = strings.TrimSuffix(strings.TrimPrefix(object.Name, extension.NamePrefix), extension.NameSuffix)
	}
	if err == nil {
		return objects, nil
	}
	// A build that fails stops reading, and what it shares with others must still be known.
	var invalid error
	for _, name := range sorted(p.filesOf(p.source.Entry)) {
		if _, err := p.read(name); err == nil && invalid == nil && strings.Contains(path.Ext(name), "ml") {
			_, invalid = p.Parse(name)
		}
	}
	if strings.Contains(err.Error(), "cycle detected") { // the library says so at great length
		return nil, problem("", "it builds on overlays that build on each other")
	}
	if invalid == nil && len(p.out.Skipped) > 0 { // a patch may be for what was left out
		first := p.out.Skipped[0]
		return nil, first.Problemf(first.Remedy, "%s, and then: %v", first.Cause, err).Of(first.Kind)
	}
	return nil, cmp.Or(invalid, err)
}

// render gives sources their Output.
func (r *Repo) render(ctx context.Context, sources []*Source) []*Source {
	Each(sources, func(s *Source) { s.Output = r.Awake(ctx, s) })
	return sources
}

// renderOnce is render for sources that several workloads may ask for. Two copies would each take the other's edits for a side effect.
func (r *Repo) renderOnce(ctx context.Context, namespace string, sources []*Source) []*Source {
	known := func(s *Source) *Source {
		return r.extra.Get(namespace+" "+s.Name, func() *Source { return r.render(ctx, []*Source{s})[0] })
	}
	Each(sources, func(s *Source) { known(s) })
	for i, s := range sources {
		sources[i] = known(s)
	}
	return sources
}

// Inner returns the overlays that other overlays build on, and that may have an object. Such a one may also be deployed itself.
func (r *Repo) Inner(ctx context.Context, id manifest.ID, usedBy ...string) []*Source {
	dirs := r.overlays
	if len(usedBy) > 0 {
		used := map[string]bool{}
		for _, entry := range usedBy {
			r.closure(entry, used)
		}
		dirs = sorted(used)
	}
	var sources []*Source
	for _, dir := range dirs {
		if k := r.kustomization(dir); k != nil && !k.IsComponent() && (Need{ID: id}).mayBeIn(k.Namespace) && !slices.Contains(usedBy, dir) &&
			!slices.ContainsFunc(r.tops, func(top *Source) bool { return top.Entry == dir }) &&
			slices.Equal(r.entries(dir), []string{dir}) && r.mayHave(r.filesOf(dir), id.Kind) {
			sources = append(sources, r.newSource(dir))
		}
	}
	return r.renderOnce(ctx, "", sources)
}
