package source

import (
	"path"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A folder is what Flux or Argo CD deploys with no chart, and what it does to the objects in it.
type folder struct {
	repository repository
	path       string
	// takes says whether it deploys a file or overlay, named from the folder, if that has no kustomization.
	takes func(name string, isOverlay bool) bool
	// kustomize has the fields that both tools share with a kustomization, and patches is where the owner can have more.
	kustomize                   any
	patches                     splice.Path
	namespace, defaultNamespace string
	// finish is done to the built objects, if it is set.
	finish func([]*manifest.Object) ([]*manifest.Object, error)
}

// A repository is where Flux or Argo CD takes files from.
type repository struct {
	url string
	// With neither of these, nothing tells whether it is the checkout's.
	isHere, isElsewhere bool
}

// repositoryAt compares a Git URL with the checkout's remotes, and with others that are known to be its own.
func (p *pass) repositoryAt(url string, own ...string) repository {
	homes, name := slices.Concat(p.remotes, own), checkout.RepositoryName(url)
	r := repository{url: url, isHere: url == "" || slices.ContainsFunc(homes, func(home string) bool { return checkout.RepositoryName(home) == name })}
	if len(homes) > 0 {
		r.isElsewhere = !r.isHere && !slices.ContainsFunc(homes, func(home string) bool { return checkout.MayMirror(home, url) })
		return r
	}
	r.isHere = r.isHere || path.Base(name) == path.Base(p.Abs(p.top))
	for s := p.source.Parent; s != nil; s = s.Parent {
		r.isHere = r.isHere || s.Entry != "" && s.repository == name
	}
	return r
}

// resolve finds a path that is named from the top of a Git repository, which may be above the checkout's directory.
func (r *Repo) resolve(in repository, name string) (string, error) {
	if in.isElsewhere {
		return "", checkout.Position{}.Problemf("run snug on a checkout that has that as a Git remote",
			"it is deployed from %s", checkout.Redact(in.url)).Of(checkout.Elsewhere)
	}
	for top := "."; ; top = path.Join(top, "..") {
		found, isTop := r.Real(top, name), r.Exists(path.Join(top, ".git"))
		if r.Exists(found) && (isTop || Within(found, ".")) {
			return found, nil
		}
		if isTop || r.Abs(top) == "/" {
			return "", checkout.Position{}.Problemf("run snug on a checkout of the repository that has it",
				"it deploys %s, which is not in this directory", name).Of(checkout.Elsewhere)
		}
	}
}

// parts returns a source for each file and overlay that an object deploys.
func (p *pass) parts(read func(*pass) folder) []*Source {
	f := read(p)
	if path.Clean("/"+f.path) == "/" && !f.repository.isHere && !f.repository.isElsewhere {
		return nil // every repository has a top, so that this one has shows nothing
	}
	dir, err := p.resolve(f.repository, f.path)
	if err != nil && f.repository == (repository{}) {
		return nil // an artifact may be made of any folder
	} else if err != nil {
		return []*Source{{render: func(*pass) ([]*manifest.Object, error) { return nil, err }}}
	}
	var entries []string
	for _, name := range p.contents(dir, f.takes) {
		if name == dir && manifest.Get(f.kustomize, "components") != nil { // they add objects, which must not be in each part
			entries = append(entries, name)
		} else {
			entries = append(entries, p.entries(name)...)
		}
	}
	var sources []*Source
	for _, entry := range entries {
		s := p.newSource(entry)
		s.Patches, s.repository, s.IsExtended = f.patches, checkout.RepositoryName(f.repository.url), entry == dir
		for _, component := range manifest.List(f.kustomize, "components") {
			s.components = append(s.components, p.Real(dir, manifest.Text(component)))
		}
		s.render = func(p *pass) ([]*manifest.Object, error) { return p.part(dir, read(p)) }
		sources = append(sources, s)
	}
	return sources
}

func (p *pass) part(dir string, f folder) ([]*manifest.Object, error) {
	extension, err := kustomize.ReadExtension(f.kustomize)
	if err != nil {
		return nil, err
	}
	objects, err := p.extended(dir, extension)
	if err == nil && f.finish != nil {
		objects, err = f.finish(objects)
	}
	return manifest.InNamespace(manifest.InNamespace(objects, f.defaultNamespace, false), f.namespace, true), err
}

func (r *Repo) contents(dir string, takes func(string, bool) bool) []string {
	if r.kustomization(dir) != nil {
		return []string{dir}
	}
	var contents []string
	for _, name := range slices.Concat(r.overlays, r.manifests) {
		if Within(name, dir) && !r.isInOverlay(name, dir) && takes(strings.TrimPrefix(name, dir+"/"), r.kustomization(name) != nil) {
			contents = append(contents, name)
		}
	}
	return contents
}

func (r *Repo) isInOverlay(name, below string) bool {
	dir := path.Dir(name)
	return dir != below && dir != "." && (r.kustomization(dir) != nil || r.isInOverlay(dir, below))
}
