package source

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

func (r *Repo) argoSources(owner *manifest.Object) []*Source {
	paths := []splice.Path{{"spec", "source"}}
	if several := manifest.List(owner.Fields, "spec", "sources"); len(several) > 0 {
		paths = nil
		for i := range several {
			paths = append(paths, splice.Path{"spec", "sources", i})
		}
	}
	var sources []*Source
	for _, at := range paths {
		spec := manifest.Get(owner.Fields, at...)
		dir, err := r.resolve(manifest.Text(spec, "path"))
		isChart := err == nil && r.Exists(path.Join(dir, "Chart.yaml")) && r.kustomization(dir) == nil
		switch {
		case manifest.Text(spec, "chart")+manifest.Text(spec, "path") == "": // it only lends its files to the others
		case manifest.Text(spec, "chart") != "" || manifest.Get(spec, "helm") != nil || isChart:
			sources = append(sources, &Source{render: func(p *pass) ([]*manifest.Object, error) { return p.argoRelease(at) }})
		default:
			sources = append(sources, r.parts(owner, func(owner *manifest.Object) folder { return argoFolder(owner, at) })...)
		}
	}
	return sources
}

func argoFolder(owner *manifest.Object, at splice.Path) folder {
	spec := manifest.Get(owner.Fields, at...)
	directory := manifest.Get(spec, "directory")
	return folder{
		path: manifest.Text(spec, "path"),
		takes: func(name string, isOverlay bool) bool {
			return !isOverlay && (manifest.Text(directory, "recurse") == "true" || path.Dir(name) == ".") &&
				matches(cmp.Or(manifest.Text(directory, "include"), "*"), name) && !matches(manifest.Text(directory, "exclude"), name)
		},
		kustomize: manifest.Get(spec, "kustomize"), namespace: manifest.Text(spec, "kustomize", "namespace"),
		defaultNamespace: manifest.Text(owner.Fields, "spec", "destination", "namespace"),
	}
}

var globToRegexp = strings.NewReplacer(`\*`, ".*", `\?`, ".", `\{`, "(", `\}`, ")", ",", "|")

// matches reads a glob as Argo CD does: * crosses folders, and braces hold alternatives.
func matches(glob, name string) bool {
	matched, _ := regexp.MatchString("^("+globToRegexp.Replace(regexp.QuoteMeta(glob))+")$", name)
	return matched
}

func (p *pass) argoRelease(at splice.Path) ([]*manifest.Object, error) {
	owner := p.owner()
	spec := manifest.Get(owner.Fields, at...)
	settings := manifest.Get(spec, "helm")
	release, err := p.argoChart(spec)
	if err != nil {
		return nil, err
	}
	release.Name = cmp.Or(manifest.Text(settings, "releaseName"), owner.Name)
	release.Namespace = cmp.Or(manifest.Text(settings, "namespace"), manifest.Text(owner.Fields, "spec", "destination", "namespace"))
	for _, file := range manifest.List(settings, "valueFiles") {
		if err := p.argoValuesFile(release, manifest.Text(file)); err != nil && manifest.Text(settings, "ignoreMissingValueFiles") != "true" {
			return nil, err
		}
	}
	// Argo CD ignores values if there is a valuesObject.
	inline := p.inline(owner, at.With("helm", "valuesObject")...)
	if manifest.Get(settings, "valuesObject") == nil && manifest.Map(settings, "values", 0) != nil {
		inline = p.inline(owner, at.With("helm", "values", 0)...)
	}
	release.Layers = append(release.Layers, inline)
	for _, parameter := range manifest.List(settings, "parameters") {
		flag, value := "--set=", manifest.Text(parameter, "value")
		if manifest.Text(parameter, "forceString") == "true" {
			flag = "--set-string="
		}
		if !strings.HasPrefix(value, "{") {
			value = strings.ReplaceAll(strings.ReplaceAll(value, `\,`, ","), ",", `\,`)
		}
		release.Flags = append(release.Flags, flag+manifest.Text(parameter, "name")+"="+value)
	}
	return p.template(release)
}

func (p *pass) argoChart(spec any) (*Release, error) {
	if name := manifest.Text(spec, "chart"); name != "" {
		return p.borrow(name, manifest.Text(spec, "targetRevision"))
	}
	if url := manifest.Text(spec, "repoURL"); strings.HasPrefix(url, "oci://") {
		return p.borrow(url, manifest.Text(spec, "targetRevision"))
	}
	dir, err := p.resolve(manifest.Text(spec, "path"))
	if err != nil {
		return p.borrow(manifest.Text(spec, "path"), "")
	}
	return p.local(dir)
}

func (p *pass) argoValuesFile(release *Release, name string) (err error) {
	switch _, fromTop, _ := strings.Cut(name, "/"); {
	case strings.Contains(name, "://"):
		p.skip(p.source.Problemf("", "rendered without %s, since snug fetches and decrypts nothing", name))
		return nil
	case strings.HasPrefix(name, "$") || path.IsAbs(name):
		if name, err = p.resolve(fromTop); err != nil {
			return err
		}
		return p.valuesFile(release, name)
	case release.Borrowed:
		return release.packedFile(name)
	}
	return p.valuesFile(release, p.Real(release.Chart.Path, name))
}
