package source

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

func (p *pass) argoSources() []*Source {
	owner := p.owner()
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
		dir, err := p.argoDir(spec)
		isChart := err == nil && p.Exists(path.Join(dir, "Chart.yaml")) && p.kustomization(dir) == nil
		switch {
		case manifest.Text(spec, "chart")+manifest.Text(spec, "path") == "": // it only lends its files to the others
		case manifest.Get(spec, "plugin") != nil: // only the plugin knows what it reads
		case manifest.Text(spec, "chart") != "" || manifest.Get(spec, "helm") != nil || isChart || isInRegistry(spec):
			sources = append(sources, &Source{render: func(p *pass) ([]*manifest.Object, error) { return p.argoRelease(at) }})
		default:
			sources = append(sources, p.parts(func(p *pass) folder { return p.argoFolder(at) })...)
		}
	}
	return sources
}

func isInRegistry(spec any) bool { return strings.HasPrefix(manifest.Text(spec, "repoURL"), "oci://") }

func (p *pass) argoRepository(spec any) repository {
	if url := manifest.Text(spec, "repoURL"); !IsUnknown(url) {
		return p.repositoryAt(url)
	}
	return repository{}
}

func (p *pass) argoDir(spec any) (string, error) {
	return p.resolve(p.argoRepository(spec), manifest.Text(spec, "path"))
}

// overrides returns the files in a folder whose settings win over those of an Application, the last most.
func (p *pass) overrides(dir, application string) (files []string, settings []map[string]any) {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + application + ".yaml"} {
		if content, err := p.read(p.Real(dir, name)); err == nil {
			files, settings = append(files, p.Real(dir, name)), append(settings, helm.Values(content))
		}
	}
	return files, settings
}

func (p *pass) argoFolder(at splice.Path) folder {
	owner := p.owner()
	spec := manifest.Map(owner.Fields, at...)
	f := folder{repository: p.argoRepository(spec), path: manifest.Text(spec, "path")}
	if dir, err := p.argoDir(spec); err == nil {
		_, overrides := p.overrides(dir, owner.Name)
		for _, override := range overrides {
			spec = helm.Merge(spec, override)
		}
		if p.kustomization(dir) != nil {
			f.patches = at.With("kustomize", "patches")
		}
	}
	directory := spec["directory"]
	f.takes = func(name string, isOverlay bool) bool {
		return !isOverlay && (manifest.Text(directory, "recurse") == "true" || path.Dir(name) == ".") &&
			matches(cmp.Or(manifest.Text(directory, "include"), "*"), name) && !matches(manifest.Text(directory, "exclude"), name)
	}
	f.kustomize, f.namespace = spec["kustomize"], manifest.Text(spec, "kustomize", "namespace")
	f.defaultNamespace = manifest.Text(owner.Fields, "spec", "destination", "namespace")
	return f
}

var globToRegexp = strings.NewReplacer(`\*\*/`, "(.*/)?", `\*`, ".*", `\?`, ".", `\{`, "(", `\}`, ")", ",", "|")

// matches reads a glob as Argo CD does: * crosses folders, and braces hold alternatives.
func matches(glob, name string) bool {
	matched, _ := regexp.MatchString("^("+globToRegexp.Replace(regexp.QuoteMeta(glob))+")$", name)
	return matched
}

func (p *pass) argoRelease(at splice.Path) ([]*manifest.Object, error) {
	owner := p.owner()
	release, err := p.argoChart(manifest.Get(owner.Fields, at...))
	if err == nil {
		release.Name, release.Namespace = owner.Name, manifest.Text(owner.Fields, "spec", "destination", "namespace")
		err = p.argoValues(release, owner, at)
	}
	if err != nil {
		return nil, err
	}
	return p.template(release)
}

func (p *pass) argoChart(spec any) (*Release, error) {
	url, name, version := manifest.Text(spec, "repoURL"), manifest.Text(spec, "chart"), manifest.Text(spec, "targetRevision")
	switch {
	case name != "" && url != "" && !strings.Contains(url, "://"):
		return p.borrow(helm.Remote{Repository: "oci://" + url, Name: name, Version: version})
	case name != "" && (!isInRegistry(spec) || path.Base(url) != name):
		return p.borrow(helm.Remote{Repository: url, Name: name, Version: version})
	case isInRegistry(spec):
		return p.borrow(helm.InRegistry(url, version))
	}
	dir, err := p.argoDir(spec)
	if err == nil {
		return p.local(dir)
	}
	release, absent := p.borrow(helm.Remote{Name: path.Base(manifest.Text(spec, "path"))})
	if absent != nil && manifest.Get(spec, "helm") == nil { // neither the chart nor any value is here
		return nil, err
	}
	return release, absent
}

// argoValues gives a release the values of an Application's source, and of the files that override that.
func (p *pass) argoValues(release *Release, owner *manifest.Object, at splice.Path) error {
	settings := manifest.Map(owner.Fields, at.With("helm")...)
	objects, text := []Layer{p.inline(owner, at.With("helm", "valuesObject")...)}, p.inline(owner, at.With("helm", "values", 0)...)
	if !release.Borrowed {
		files, overrides := p.overrides(release.Chart.Path, owner.Name)
		for i, override := range overrides {
			settings = helm.Merge(settings, manifest.Map(override, "helm"))
			if values := manifest.Map(override, "helm", "valuesObject"); values != nil {
				objects = append(objects, Layer{Text: asJSON(values), File: files[i], Path: splice.Path{0, "helm", "valuesObject"}, Inline: true})
			}
			if values := manifest.Text(override, "helm", "values"); values != "" {
				text = Layer{Text: []byte(values), File: files[i], Path: splice.Path{0, "helm", "values", 0}, Inline: true}
			}
		}
	}
	release.Name = cmp.Or(manifest.Text(settings, "releaseName"), release.Name)
	release.Namespace = cmp.Or(manifest.Text(settings, "namespace"), release.Namespace)
	expand := argoVariables(owner, at)
	for _, file := range manifest.List(settings, "valueFiles") {
		err := p.argoValuesFile(release, owner, manifest.Text(file), expand)
		if err != nil && manifest.Text(settings, "ignoreMissingValueFiles") != "true" {
			return err
		}
	}
	if settings["valuesObject"] == nil && text.Text != nil { // Argo CD ignores values if there is a valuesObject
		objects = []Layer{text}
	}
	release.Layers = append(release.Layers, objects...)
	for _, parameter := range manifest.List(settings, "parameters") {
		flag, value := "--set=", expand(manifest.Text(parameter, "value"))
		if manifest.Text(parameter, "forceString") == "true" {
			flag = "--set-string="
		}
		if !strings.HasPrefix(value, "{") {
			value = strings.ReplaceAll(strings.ReplaceAll(value, `\,`, ","), ",", `\,`)
		}
		release.Flags = append(release.Flags, flag+manifest.Text(parameter, "name")+"="+value)
	}
	return nil
}

// argoVariables returns a function that fills in Argo CD's build environment.
func argoVariables(owner *manifest.Object, at splice.Path) func(string) string {
	spec := manifest.Get(owner.Fields, at...)
	variables := map[string]string{
		"$":                                 "$",
		"ARGOCD_APP_NAME":                   owner.Name,
		"ARGOCD_APP_NAMESPACE":              manifest.Text(owner.Fields, "spec", "destination", "namespace"),
		"ARGOCD_APP_PROJECT_NAME":           manifest.Text(owner.Fields, "spec", "project"),
		"ARGOCD_APP_SOURCE_PATH":            manifest.Text(spec, "path"),
		"ARGOCD_APP_SOURCE_REPO_URL":        manifest.Text(spec, "repoURL"),
		"ARGOCD_APP_SOURCE_TARGET_REVISION": manifest.Text(spec, "targetRevision"),
	}
	return func(text string) string {
		return os.Expand(text, func(name string) string {
			if strings.HasPrefix(name, "ARGOCD_APP_REVISION") {
				return unknown
			}
			return variables[name]
		})
	}
}

func (p *pass) argoValuesFile(release *Release, owner *manifest.Object, name string, expand func(string) string) (err error) {
	first, rest, _ := strings.Cut(name, "/")
	sources := manifest.List(owner.Fields, "spec", "sources")
	lender := slices.IndexFunc(sources, func(spec any) bool { return "$"+manifest.Text(spec, "ref") == first })
	dir := release.Chart.Path
	switch name = expand(name); {
	case strings.Contains(name, "://"):
		p.skip(p.source.Problemf("", "rendered without %s, since snug fetches and decrypts no values", checkout.Redact(name)))
		return nil
	case lender >= 0:
		name = expand(rest)
		fallthrough
	case path.IsAbs(name):
		var in repository
		if lender >= 0 {
			in = p.argoRepository(sources[lender])
		}
		if dir, err = p.resolve(in, path.Dir(strings.Split(name, "*")[0])); err != nil {
			return err
		}
		name = strings.TrimPrefix(path.Clean(name), path.Dir(strings.Split(name, "*")[0])+"/")
	case release.Borrowed:
		return p.packedFile(release, name)
	}
	if IsUnknown(name) {
		return problem("name the values with --source", "nothing in the checkout says which file %s is", name)
	}
	files := []string{p.Real(dir, name)}
	if strings.Contains(name, "*") {
		files = p.glob(path.Join(dir, name))
	}
	for _, file := range files {
		err = cmp.Or(err, p.valuesFile(release, file))
	}
	return err
}
