package source

import (
	"cmp"
	"encoding/base64"
	"path"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

func fluxFolder(owner *manifest.Object) folder {
	spec := owner.Fields["spec"]
	return folder{
		path: manifest.Text(spec, "path"), takes: func(string, bool) bool { return true },
		kustomize: spec, namespace: manifest.Text(spec, "targetNamespace"),
	}
}

func (p *pass) fluxRelease() ([]*manifest.Object, error) {
	owner := p.owner()
	spec := owner.Fields["spec"]
	release, err := p.fluxChart(owner)
	if err != nil {
		return nil, err
	}
	target := manifest.Text(spec, "targetNamespace")
	release.Name = cmp.Or(manifest.Text(spec, "releaseName"), strings.TrimPrefix(target+"-"+owner.Name, "-"))
	release.Namespace = cmp.Or(target, owner.Namespace)
	for _, reference := range manifest.List(spec, "valuesFrom") {
		p.valuesFrom(release, owner, reference)
	}
	release.Layers = append(release.Layers, p.inline(owner, "spec", "values"))
	objects, err := p.template(release)
	for _, renderer := range manifest.List(spec, "postRenderers") {
		if err == nil {
			objects, err = p.amend(objects, ".", manifest.Get(renderer, "kustomize"))
		}
	}
	return manifest.InNamespace(objects, release.Namespace, false), err
}

func (p *pass) fluxChart(owner *manifest.Object) (*Release, error) {
	spec := manifest.Get(owner.Fields, "spec", "chart", "spec")
	if reference := manifest.Get(owner.Fields, "spec", "chartRef"); reference != nil {
		name := manifest.Text(reference, "name")
		_, chart := p.lookUp(manifest.Text(reference, "kind"), cmp.Or(manifest.Text(reference, "namespace"), owner.Namespace), name)
		if chart == nil {
			return p.borrow(name, "")
		} else if spec = chart.Fields["spec"]; chart.Kind == "OCIRepository" {
			return p.borrow(manifest.Text(spec, "url"), manifest.Text(spec, "ref", "tag"))
		}
	}
	release, err := p.fluxChartOf(spec)
	if err != nil {
		return nil, err
	}
	for _, file := range slices.Concat([]any{manifest.Get(spec, "valuesFile")}, manifest.List(spec, "valuesFiles")) {
		if file == nil {
			continue
		}
		release.NoDefaults = true
		if name := manifest.Text(file); release.Borrowed {
			err = release.packedFile(name)
		} else if name, err = p.resolve(name); err == nil {
			err = p.valuesFile(release, name)
		}
		if err != nil && manifest.Text(spec, "ignoreMissingValuesFiles") != "true" {
			return nil, err
		}
	}
	// Flux keeps deploying the chart that it has built, with its values files, until its version changes.
	release.NeedsNewVersion = !release.Borrowed && manifest.Text(spec, "reconcileStrategy") != "Revision"
	return release, nil
}

func (p *pass) fluxChartOf(spec any) (*Release, error) {
	name := manifest.Text(spec, "chart")
	if manifest.Text(spec, "sourceRef", "kind") == "HelmRepository" {
		return p.borrow(name, manifest.Text(spec, "version"))
	}
	dir, err := p.resolve(name)
	if err != nil {
		return p.borrow(name, "")
	}
	return p.local(dir)
}

func (p *pass) valuesFrom(release *Release, owner *manifest.Object, reference any) {
	kind, name := manifest.Text(reference, "kind"), manifest.Text(reference, "name")
	key := cmp.Or(manifest.Text(reference, "valuesKey"), "values.yaml")
	holder, object := p.lookUp(kind, owner.Namespace, name)
	if object == nil {
		if manifest.Text(reference, "optional") != "true" {
			p.skip(p.source.Problemf("", "rendered without the values in %s %s, which is not in this directory", kind, name))
		}
		return
	}
	p.out.Values = append(p.out.Values, object.ID)
	layer := Layer{Holder: holder, Object: object, Path: splice.Path{"data", key, 0}}
	text := manifest.Text(object.Fields, "data", key)
	if kind == "Secret" {
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			text = cmp.Or(manifest.Text(object.Fields, "stringData", key), string(decoded))
		}
		layer = Layer{}
	}
	switch target := manifest.Text(reference, "targetPath"); {
	case checkout.IsEncrypted(text):
		p.skip(p.source.Problemf(checkout.UseSOPS, "rendered without the values in %s %s, which are encrypted", kind, name))
	case target != "":
		release.Flags = append(release.Flags, "--set="+target+"="+text)
	default:
		for _, file := range sorted(holder.Files) { // a generator's file is the place to edit, and not the object that it makes
			if content, _ := p.Read(file); string(content) == text && holder.Overlay != nil {
				layer = Layer{File: file, Path: splice.Path{0}, Generated: true}
			}
		}
		layer.Text = []byte(text)
		release.Layers = append(release.Layers, layer)
	}
}

// lookUp finds an object that another refers to: beside that one, or else in the nearest folder.
func (p *pass) lookUp(kind, namespace, name string) (*Source, *manifest.Object) {
	find := func(objects []*manifest.Object) *manifest.Object {
		for _, object := range objects {
			if object.Kind == kind && object.Name == name && (object.Namespace == namespace || object.Namespace == "") {
				return object
			}
		}
		return nil
	}
	if object := find(p.objectsOf(p.source.Parent)); object != nil {
		return p.source.Parent, object
	}
	for dir := path.Dir(p.source.Parent.File); Within(dir, "."); dir = path.Join(dir, "..") {
		for _, top := range p.tops {
			if Within(top.File, dir) && find(top.Objects) != nil {
				return top, find(p.objectsOf(top))
			}
		}
	}
	return nil, nil
}
