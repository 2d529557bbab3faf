package source

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// Discover renders the files and overlays that nothing builds on, and then all that their Flux and Argo CD objects deploy.
// The charts are those that the user has named, and stand in for remote ones of the same name.
func (r *Repo) Discover(ctx context.Context, charts []string) []*Source {
	r.namedCharts = charts
	for _, name := range slices.Concat(r.overlays, r.manifests) {
		if len(r.users[name]) == 0 {
			for _, entry := range r.entries(name) {
				r.tops = append(r.tops, r.newSource(entry))
			}
		}
	}
	type expansion struct {
		top    *Source
		holder string
		owner  manifest.ID
	}
	var all []*Source
	done := map[expansion]bool{}
	for level := r.tops; len(level) > 0; {
		all = append(all, r.render(ctx, level)...)
		var next []*Source
		for _, s := range level {
			for _, object := range s.Objects {
				if key := (expansion{s.top(), cmp.Or(s.Entry, s.Name), object.ID}); !done[key] && !s.isDeployedBy(object) {
					done[key] = true
					next = append(next, r.deployedBy(s, object)...)
				}
			}
		}
		level = next
	}
	// A values file can have a manifest inside it, and is none itself.
	return slices.DeleteFunc(r.withoutDoubles(all), func(s *Source) bool {
		return s.Parent == nil && s.Overlay == nil && s.Err == nil && len(s.Objects) == 0
	})
}

func (s *Source) top() *Source {
	if s.Parent == nil {
		return s
	}
	return s.Parent.top()
}

// isDeployedBy finds the loop of an object that deploys the folder that it is in.
func (s *Source) isDeployedBy(object *manifest.Object) bool {
	return s.Parent != nil && (s.Owner.CanBe(object.ID) || s.Parent.isDeployedBy(object))
}

// withoutDoubles drops each file or overlay that Flux or Argo CD deploys, since it is there again with what they add to it.
func (r *Repo) withoutDoubles(all []*Source) []*Source {
	for _, top := range r.tops {
		double := func(s *Source) bool { return s.Parent != nil && s.Entry == top.Entry }
		if slices.ContainsFunc(all, func(s *Source) bool { return double(s) && s.top() != top }) {
			all = slices.DeleteFunc(all, func(s *Source) bool { return s.top() == top })
		} else if slices.ContainsFunc(all, double) {
			all = slices.DeleteFunc(all, func(s *Source) bool { return s == top })
		}
	}
	return all
}

func (r *Repo) deployedBy(parent *Source, owner *manifest.Object) []*Source {
	var sources []*Source
	var tool string
	switch owner.Group + "/" + owner.Kind {
	case "helm.toolkit.fluxcd.io/HelmRelease":
		tool, sources = FluxHelmRelease, []*Source{{render: (*pass).fluxRelease}}
	case "kustomize.toolkit.fluxcd.io/Kustomization":
		tool, sources = FluxKustomization, r.parts(owner, fluxFolder)
	case "argoproj.io/Application":
		tool, sources = ArgoApplication, r.argoSources(owner)
	default:
		return nil
	}
	at, _ := r.Locate(parent, owner.ID)
	for _, s := range sources {
		s.Parent, s.Owner, s.Mark = parent, owner.ID, Mark{tool, owner.Namespace, owner.Name}
		if by := tool + " " + owner.Name; s.Entry == "" {
			s.Position, s.Name = at, by+" in "+parent.Name
		} else {
			s.Name += " (by " + by + " in " + at.File + ")"
		}
	}
	return sources
}

// A folder is what Flux or Argo CD deploys with no chart, and what it does to the objects in it.
type folder struct {
	path string
	// takes says whether it deploys a file or overlay, named from the folder, if that has no kustomization.
	takes func(name string, isOverlay bool) bool
	// kustomize has the fields that both tools share with a kustomization.
	kustomize                   any
	namespace, defaultNamespace string
}

// parts returns a source for each file and overlay that an object deploys.
func (r *Repo) parts(owner *manifest.Object, read func(*manifest.Object) folder) []*Source {
	f := read(owner)
	dir, err := r.resolve(f.path)
	if err != nil {
		return []*Source{{render: func(*pass) ([]*manifest.Object, error) { return nil, err }}}
	}
	var sources []*Source
	for _, name := range r.contents(dir, f.takes) {
		for _, entry := range r.entries(name) {
			s := r.newSource(entry)
			s.render = func(p *pass) ([]*manifest.Object, error) {
				objects, err := p.entry()
				if err != nil {
					return nil, err
				}
				f := read(p.owner())
				objects, err = p.amend(objects, dir, f.kustomize)
				return manifest.InNamespace(manifest.InNamespace(objects, f.defaultNamespace, false), f.namespace, true), err
			}
			sources = append(sources, s)
		}
	}
	return sources
}

func (r *Repo) contents(dir string, takes func(string, bool) bool) []string {
	if r.kustomization(dir) != nil {
		return []string{dir}
	}
	var contents []string
	for _, name := range slices.Concat(r.overlays, r.manifests) {
		inOverlay := slices.ContainsFunc(r.overlays, func(overlay string) bool {
			return overlay != name && Within(name, overlay) && Within(overlay, dir)
		})
		if Within(name, dir) && !inOverlay && takes(strings.TrimPrefix(name, dir+"/"), r.kustomization(name) != nil) {
			contents = append(contents, name)
		}
	}
	return contents
}

// resolve finds a path that is named from the top of the Git repository, which may be above the checkout's directory.
func (r *Repo) resolve(name string) (string, error) {
	for top := "."; ; top = path.Join(top, "..") {
		found, isTop := r.Real(top, name), r.Exists(path.Join(top, ".git"))
		if r.Exists(found) && (isTop || Within(found, ".")) {
			return found, nil
		}
		if isTop || r.Abs(top) == "/" {
			return "", problem("run snug on a checkout of the repository that has it", "it deploys %s, which is not in this directory", name)
		}
	}
}

func (p *pass) amend(objects []*manifest.Object, dir string, fields any) ([]*manifest.Object, error) {
	var k struct {
		NamePrefix, NameSuffix string
		Components             []string
		Patches                []types.Patch
	}
	if err := json.Unmarshal(asJSON(fields), &k); err != nil {
		return nil, err
	}
	if len(objects) == 0 || len(k.NamePrefix)+len(k.NameSuffix)+len(k.Components)+len(k.Patches) == 0 {
		return objects, nil
	}
	amended, err := p.builder().Amend(objects, dir,
		types.Kustomization{NamePrefix: k.NamePrefix, NameSuffix: k.NameSuffix, Components: k.Components, Patches: k.Patches})
	for _, object := range amended {
		object.Written.Name = strings.TrimSuffix(strings.TrimPrefix(object.Name, k.NamePrefix), k.NameSuffix)
	}
	return amended, err
}

func asJSON(decoded any) []byte {
	content, _ := json.Marshal(decoded) // it came from JSON
	return content
}

func sorted(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
