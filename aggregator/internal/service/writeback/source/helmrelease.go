package source

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

var postRenderers = splice.Path{"spec", "postRenderers"}

func (p *pass) fluxRelease() ([]*manifest.Object, error) {
	owner := p.owner()
	spec := owner.Fields["spec"]
	release, err := p.fluxChart(owner)
	if err != nil {
		return nil, err
	}
	target := manifest.Text(spec, "targetNamespace")
	release.Name = cmp.Or(manifest.Text(spec, "releaseName"), strings.TrimPrefix(target+"-"+owner.Name, "-"))
	if len(release.Name) > 53 { // helm's limit
		release.Name = fmt.Sprintf("%.40s-%.6x", release.Name, sha256.Sum256([]byte(release.Name)))
	}
	release.Namespace = cmp.Or(target, owner.Namespace)
	for _, reference := range manifest.List(spec, "valuesFrom") {
		p.valuesFrom(release, owner, reference)
	}
	release.Layers = append(release.Layers, p.inline(owner, "spec", "values"))
	renderers := manifest.List(owner.Fields, postRenderers...)
	release.IsAmended = len(renderers) > 0
	objects, err := p.template(release)
	for _, renderer := range renderers {
		if err == nil {
			objects, err = p.amend(objects, manifest.Get(renderer, "kustomize"))
		}
	}
	return manifest.InNamespace(objects, release.Namespace, false), err
}

func (p *pass) amend(objects []*manifest.Object, fields any) ([]*manifest.Object, error) {
	extension, err := kustomize.ReadExtension(fields)
	if err != nil || len(objects) == 0 || extension.IsEmpty() {
		return objects, err
	}
	return p.builder().Amend(objects, extension)
}

func (p *pass) fluxChart(owner *manifest.Object) (*Release, error) {
	spec, namespace := manifest.Get(owner.Fields, "spec", "chart", "spec"), owner.Namespace
	if reference := manifest.Get(owner.Fields, "spec", "chartRef"); reference != nil {
		_, chart := p.follow(reference, namespace)
		if in, dir := p.fluxPath(reference, namespace, "."); manifest.Text(reference, "kind") == "ExternalArtifact" && dir != "" {
			if dir, err := p.resolve(in, dir); err == nil {
				return p.local(dir)
			}
		}
		if chart == nil {
			return p.borrow(helm.Remote{Name: manifest.Text(reference, "name")})
		}
		if spec, namespace = chart.Fields["spec"], chart.Namespace; chart.Kind == "OCIRepository" {
			ref := manifest.Get(spec, "ref")
			remote := helm.InRegistry(manifest.Text(spec, "url"),
				cmp.Or(manifest.Text(ref, "digest"), manifest.Text(ref, "semver"), manifest.Text(ref, "tag"), "latest"))
			remote.PlainHTTP = manifest.Text(spec, "insecure") == "true"
			return p.borrow(remote)
		}
	}
	release, err := p.fluxChartOf(spec, namespace)
	if err != nil {
		return nil, err
	}
	// Flux keeps deploying the chart that it has built, with its values files, until its version changes.
	release.NeedsNewVersion = !release.Borrowed && manifest.Text(spec, "reconcileStrategy") != "Revision"
	for _, file := range slices.Concat([]any{manifest.Get(spec, "valuesFile")}, manifest.List(spec, "valuesFiles")) {
		if file == nil {
			continue
		}
		release.NoDefaults = true
		if name := manifest.Text(file); release.Borrowed {
			err = p.packedFile(release, name)
		} else if name, err = p.resolve(repository{}, name); err == nil {
			err = p.valuesFile(release, name)
		}
		if err != nil && manifest.Text(spec, "ignoreMissingValuesFiles") != "true" {
			return nil, err
		}
	}
	return release, nil
}

func (p *pass) fluxChartOf(spec any, namespace string) (*Release, error) {
	name, reference := manifest.Text(spec, "chart"), manifest.Get(spec, "sourceRef")
	if manifest.Text(reference, "kind") != "HelmRepository" {
		if dir, err := p.resolve(p.fluxPath(reference, namespace, name)); err == nil && p.Exists(path.Join(dir, "Chart.yaml")) {
			return p.local(dir)
		}
		return p.borrow(helm.Remote{Name: path.Base(name)})
	}
	remote := helm.Remote{Name: name, Version: manifest.Text(spec, "version")}
	if _, from := p.follow(reference, namespace); from != nil {
		remote.Repository, remote.PlainHTTP = manifest.Text(from.Fields, "spec", "url"), manifest.Text(from.Fields, "spec", "insecure") == "true"
	}
	return p.borrow(remote)
}

func (p *pass) valuesFrom(release *Release, owner *manifest.Object, reference any) {
	what := manifest.Text(reference, "kind") + " " + manifest.Text(reference, "name")
	key := cmp.Or(manifest.Text(reference, "valuesKey"), "values.yaml")
	holder, object := p.follow(reference, owner.Namespace)
	if object == nil {
		if manifest.Text(reference, "optional") != "true" {
			p.skip(p.source.Problemf("", "rendered without the values in %s, which is not in this directory", what))
		}
		return
	}
	p.out.Values = append(p.out.Values, object.ID)
	text, isSet := dataOf(object)[key]
	switch target := manifest.Text(reference, "targetPath"); {
	case !isSet:
	case checkout.IsEncrypted(text):
		p.skip(p.source.Refusef(checkout.Encrypted, "rendered without the values in %s, which are encrypted", what))
	case target != "" && manifest.Text(reference, "literal") == "true":
		release.Flags = append(release.Flags, "--set-string="+target+"="+literally.Replace(text))
	case target != "" && len(text) > 1 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `'"`):
		release.Flags = append(release.Flags, "--set-string="+target+"="+strings.Trim(text, `'"`))
	case target != "":
		release.Flags = append(release.Flags, "--set="+target+"="+text)
	case object.Kind == "Secret" && manifest.Get(object.Fields, "stringData", key) != nil:
		release.Layers = append(release.Layers, Layer{Text: []byte(text)})
	default:
		layer := Layer{}
		if object.Kind == "ConfigMap" {
			layer = Layer{Holder: holder, Object: object, Path: splice.Path{"data", key, 0}}
		}
		for _, file := range sorted(holder.Files) { // a generator's file is the place to edit, and not the object that it makes
			if content, _ := p.Read(file); string(content) == text && holder.Overlay != nil {
				layer = Layer{File: file, Path: splice.Path{0}, Generated: true}
			}
		}
		layer.Text = []byte(text)
		release.Layers = append(release.Layers, layer)
	}
}

// literally escapes what helm's --set reads as syntax in a value.
var literally = strings.NewReplacer(`\`, `\\`, ",", `\,`, "{", `\{`)
