package source

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// bootstrap is the name of the source by which Flux reads the repository that sets Flux up.
const bootstrap = "flux-system"

func (p *pass) fluxFolder() folder {
	owner := p.owner()
	spec := owner.Fields["spec"]
	in, dir := p.fluxPath(manifest.Get(spec, "sourceRef"), owner.Namespace, manifest.Text(spec, "path"))
	return folder{
		repository: in, path: dir, takes: func(string, bool) bool { return true },
		kustomize: spec, patches: splice.Path{"spec", "patches"}, namespace: manifest.Text(spec, "targetNamespace"),
		finish: func(objects []*manifest.Object) ([]*manifest.Object, error) { return p.postBuild(owner, objects) },
	}
}

func (p *pass) follow(reference any, namespace string) (*Source, *manifest.Object) {
	return p.lookUp(manifest.Text(reference, "kind"), cmp.Or(manifest.Text(reference, "namespace"), namespace), manifest.Text(reference, "name"))
}

// fluxPath returns where a path in a Flux source is from. An ArtifactGenerator may have copied it there.
func (p *pass) fluxPath(reference any, namespace, name string) (repository, string) {
	if manifest.Text(reference, "kind") != "ExternalArtifact" {
		return p.fluxRepository(reference, namespace), name
	}
	isArtifact := func(artifact any) bool { return manifest.Text(artifact, "name") == manifest.Text(reference, "name") }
	_, generator := p.search(manifest.Text(reference, "name"), func(o *manifest.Object) bool {
		return o.Kind == "ArtifactGenerator" && slices.ContainsFunc(manifest.List(o.Fields, "spec", "artifacts"), isArtifact)
	})
	if generator == nil {
		return repository{}, ""
	}
	artifacts, sources := manifest.List(generator.Fields, "spec", "artifacts"), manifest.List(generator.Fields, "spec", "sources")
	for _, step := range slices.Backward(manifest.List(artifacts[slices.IndexFunc(artifacts, isArtifact)], "copy")) {
		alias, from, _ := strings.Cut(strings.TrimSuffix(manifest.Text(step, "from"), "**"), "/")
		rest, isCopied := strings.CutPrefix(path.Join("@artifact", name)+"/", path.Clean(manifest.Text(step, "to"))+"/")
		i := slices.IndexFunc(sources, func(source any) bool { return "@"+manifest.Text(source, "alias") == alias })
		if isCopied && i >= 0 && p.IsDir(p.Real(p.top, from, rest)) {
			return p.fluxRepository(sources[i], generator.Namespace), path.Join(from, rest)
		}
	}
	return repository{}, ""
}

func (p *pass) fluxRepository(reference any, namespace string) repository {
	if name := manifest.Text(reference, "name"); name == "" || name == bootstrap {
		return repository{isHere: true}
	}
	_, found := p.follow(reference, namespace)
	if found == nil || found.Kind != "GitRepository" { // an artifact may be made from any repository
		return repository{}
	}
	var own []string
	if _, home := p.lookUp(found.Kind, bootstrap, bootstrap); home != nil {
		own = append(own, manifest.Text(home.Fields, "spec", "url"))
	}
	if url := manifest.Text(found.Fields, "spec", "url"); !IsUnknown(url) {
		return p.repositoryAt(url, own...)
	}
	return repository{}
}

// dataOf returns the text in a ConfigMap or Secret.
func dataOf(object *manifest.Object) map[string]string {
	data := map[string]string{}
	for key, value := range manifest.Map(object.Fields, "data") {
		data[key] = manifest.Text(value)
		if decoded, err := base64.StdEncoding.DecodeString(data[key]); err == nil && object.Kind == "Secret" {
			data[key] = string(decoded)
		}
	}
	for key, value := range manifest.Map(object.Fields, "stringData") {
		data[key] = manifest.Text(value)
	}
	return data
}

// variables returns those of a Kustomization, and whether all that holds them is at hand.
func (p *pass) variables(owner *manifest.Object) (map[string]string, bool) {
	variables, isComplete := map[string]string{}, true
	for _, reference := range manifest.List(owner.Fields, "spec", "postBuild", "substituteFrom") {
		if _, from := p.follow(reference, owner.Namespace); from != nil {
			p.out.Values = append(p.out.Values, from.ID)
			maps.Copy(variables, dataOf(from))
		} else {
			isComplete = false
		}
	}
	for name, value := range manifest.Map(owner.Fields, "spec", "postBuild", "substitute") {
		variables[name] = manifest.Text(value)
	}
	return variables, isComplete
}

// postBuild fills in a Kustomization's variables. One that is encrypted, or may be in a Secret that is not at hand, stays as it is.
func (p *pass) postBuild(owner *manifest.Object, objects []*manifest.Object) ([]*manifest.Object, error) {
	variables, isComplete := p.variables(owner)
	if len(variables) == 0 && isComplete {
		return objects, nil
	}
	const optOut = "kustomize.toolkit.fluxcd.io/substitute"
	objects = slices.Clone(objects)
	for i, object := range objects {
		metadata := object.Fields["metadata"]
		if manifest.Text(metadata, "annotations", optOut) == "disabled" || manifest.Text(metadata, "labels", optOut) == "disabled" ||
			!strings.Contains(string(asJSON(object.Fields)), "$") {
			continue
		}
		encoded, _ := yaml.Marshal(object.Fields) // it came from YAML
		text := string(encoded)
		text, err := envsubst.Eval(text, func(name string) (string, bool) {
			value, isSet := variables[name]
			hasDefault := strings.Contains(text, "${"+name+":") || strings.Contains(text, "${"+name+"=")
			if checkout.IsEncrypted(value) || !isSet && !isComplete && !hasDefault {
				return "${" + name + "}", true
			}
			return strings.ReplaceAll(value, "\n", ""), true
		})
		var fields map[string]any
		if err = cmp.Or(err, yaml.Unmarshal([]byte(text), &fields)); err != nil {
			return nil, fmt.Errorf("the variables of postBuild do not fit %s: %w", object.ID, err)
		}
		objects[i] = manifest.New(fields)
		objects[i].Written = object.Written
	}
	return objects, nil
}
