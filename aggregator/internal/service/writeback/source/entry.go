package source

import (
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

func (p *pass) entry() ([]*manifest.Object, error) {
	if p.source.Overlay != nil {
		return p.overlay()
	}
	content, err := p.read(p.source.Entry)
	if _, invalid := p.Parse(p.source.Entry); err != nil || invalid != nil {
		return nil, invalid
	}
	objects, err := manifest.Decode(content)
	if len(objects) > 0 && checkout.IsEncrypted(objects[0].Kind) {
		return nil, p.source.Problemf(checkout.UseSOPS, "the whole file is encrypted")
	}
	return objects, err
}

func (p *pass) builder() kustomize.Builder {
	return kustomize.Builder{Checkout: p.Checkout, Read: p.read, Inflate: p.inflate, Skip: p.skip}
}

func (p *pass) overlay() ([]*manifest.Object, error) {
	// A build that fails stops reading, and what it shares with others must still be known.
	var invalid error
	for _, name := range sorted(p.closure(p.source.Entry, map[string]bool{})) {
		if _, err := p.read(name); err == nil && invalid == nil && strings.Contains(path.Ext(name), "ml") {
			_, invalid = p.Parse(name)
		}
	}
	objects, err := p.builder().Build(p.source.Entry)
	switch {
	case err != nil && invalid != nil:
		return nil, invalid
	case err != nil && len(p.out.Skipped) > 0: // a patch may be for what was left out
		return nil, p.out.Skipped[0].Problemf(p.out.Skipped[0].Remedy, "%s, and then: %v", p.out.Skipped[0].Cause, err)
	}
	return objects, err
}

// render gives sources their Output.
func (r *Repo) render(ctx context.Context, sources []*Source) []*Source {
	view := &View{Repo: r}
	Each(sources, func(s *Source) { s.Output = view.Render(ctx, s) })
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

// Inner returns the overlays that other overlays build on. Such a one may also be deployed itself.
// Bases are left out, but for those that are named.
func (r *Repo) Inner(ctx context.Context, named []string) []*Source {
	var sources []*Source
	for _, dir := range r.overlays {
		isEntry := func(top *Source) bool { return top.Entry == dir }
		if slices.Equal(r.entries(dir), []string{dir}) && !slices.ContainsFunc(r.tops, isEntry) && (!r.isBase(dir) || slices.Contains(named, dir)) {
			sources = append(sources, r.newSource(dir))
		}
	}
	return r.renderOnce(ctx, "", sources)
}
