package source

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A helmfile renders as one object of this kind for each release, which then renders as those of Flux and Argo CD do.
const helmfileGroup, helmfileKind = "helmfile", "release"

var isHelmfile = regexp.MustCompile(`(^|/)helmfile([._-][\w.-]+)?\.ya?ml(\.gotmpl)?$|(^|/)helmfile\.d/[^/]+$`).MatchString

// helmfiles renders each helmfile that no other includes, if the user has asked for it. Its other environments are
// rendered too, since an edit must leave them as they are.
func (r *Repo) helmfiles(ctx context.Context) []*Source {
	var sources []*Source
	files := slices.DeleteFunc(slices.Clone(r.files), func(name string) bool { return r.Environment == "" || !isHelmfile(name) })
	slices.SortStableFunc(files, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	for _, file := range files {
		isIncluded := slices.ContainsFunc(sources, func(s *Source) bool { return s.Files[file] })
		if isIncluded || len(r.Paths) > 0 && !slices.ContainsFunc(r.Paths, func(dir string) bool { return Within(file, dir) }) {
			continue
		}
		in := func(environment string) *Source {
			return &Source{
				Position: checkout.Position{File: file}, Name: file + " for environment " + environment, isOther: environment != r.Environment,
				render: func(p *pass) ([]*manifest.Object, error) { return p.helmfile(file, environment) },
			}
		}
		asked := r.render(ctx, []*Source{in(r.Environment)})[0]
		var others []*Source
		for _, environment := range sorted(asked.environments) {
			if environment != r.Environment {
				others = append(others, in(environment))
			}
		}
		sources = append(append(sources, asked), r.render(ctx, others)...)
	}
	return sources
}

// IsOtherEnvironment says that the source is of a helmfile's environment that the user has not named.
func (s *Source) IsOtherEnvironment() bool { return s.Top().isOther }

func (p *pass) helmfile(file, environment string) ([]*manifest.Object, error) {
	states, err := p.Helmfile.Build(p.ctx, p.Checkout, p.view.Changes, file, environment)
	if err != nil {
		return nil, err
	}
	var objects []*manifest.Object
	p.out.environments = map[string]bool{}
	for _, state := range states {
		for name := range manifest.Map(state.Fields, "environments") {
			p.out.environments[name] = true
		}
		read := slices.Concat([]any{path.Base(state.File)}, manifest.List(state.Fields, "bases"), manifest.List(state.Fields, "values"),
			manifest.List(state.Fields, "environments", environment, "values"))
		for _, release := range manifest.List(state.Fields, "releases") {
			if manifest.Text(release, "installed") == "false" || !state.IsEnabled(release) {
				continue
			}
			fields := maps.Clone(manifest.Map(release))
			fields["apiVersion"], fields["kind"], fields["state"], fields["repositories"] = helmfileGroup+"/v1", helmfileKind, state.File, state.Fields["repositories"]
			fields["metadata"] = map[string]any{"name": fields["name"], "namespace": cmp.Or(state.Fields["namespace"], fields["namespace"])}
			objects = append(objects, manifest.New(fields))
			read = append(read, slices.DeleteFunc(slices.Clone(manifest.List(release, "values")), func(name any) bool {
				return !strings.HasSuffix(manifest.Text(name), ".gotmpl")
			})...)
		}
		for _, name := range read {
			_, _ = p.read(p.Real(path.Dir(state.File), manifest.Text(name))) // what is no file is inline, or may be missing
		}
	}
	return objects, nil
}

func (p *pass) helmfileRelease() ([]*manifest.Object, error) {
	owner := p.owner()
	dir := path.Dir(manifest.Text(owner.Fields, "state"))
	release, err := p.helmfileChart(owner.Fields, dir)
	if err == nil {
		release.Name, release.Namespace, release.IsAmended = owner.Name, owner.Namespace, true
		err = p.helmfileValues(release, owner.Fields, dir)
	}
	if err != nil {
		return nil, err
	}
	for _, flag := range [][2]string{{"set", "--set="}, {"setString", "--set-string="}} {
		for _, entry := range manifest.List(owner.Fields, flag[0]) {
			if value := manifest.Text(entry, "value"); value != "" {
				release.Flags = append(release.Flags, flag[1]+manifest.Text(entry, "name")+"="+literally.Replace(value))
			}
		}
	}
	objects, err := p.template(release)
	if err != nil {
		return nil, err
	}
	var patches []any
	for _, patch := range slices.Concat(manifest.List(owner.Fields, "strategicMergePatches"), manifest.List(owner.Fields, "jsonPatches")) {
		if name := manifest.Text(patch); name != "" {
			content, _ := p.read(p.Real(dir, name))
			patch = helm.Values(content)
		}
		if target := manifest.Get(patch, "target"); target != nil {
			patches = append(patches, map[string]any{"target": target, "patch": string(asJSON(manifest.Get(patch, "patch")))})
		} else {
			patches = append(patches, map[string]any{"patch": string(asJSON(patch)), "target": map[string]any{
				"kind": manifest.Text(patch, "kind"), "name": regexp.QuoteMeta(manifest.Text(patch, "metadata", "name")),
			}})
		}
	}
	objects, err = p.amend(objects, map[string]any{"patches": patches})
	return manifest.InNamespace(objects, release.Namespace, false), err
}

func (p *pass) helmfileChart(fields map[string]any, dir string) (*Release, error) {
	chart, version := manifest.Text(fields, "chart"), manifest.Text(fields, "version")
	if local := p.Real(dir, chart); p.Exists(path.Join(local, "Chart.yaml")) || path.Ext(local) == ".tgz" && p.Exists(local) {
		return p.local(local)
	} else if strings.HasPrefix(chart, "oci://") {
		return p.borrow(helm.InRegistry(chart, version))
	}
	alias, name, _ := strings.Cut(chart, "/")
	remote := helm.Remote{Repository: "@" + alias, Name: name, Version: version}
	for _, repository := range manifest.List(fields, "repositories") {
		if manifest.Text(repository, "name") == alias {
			remote.Repository, remote.PlainHTTP = manifest.Text(repository, "url"), manifest.Text(repository, "plainHttp") == "true"
			if manifest.Text(repository, "oci") == "true" {
				remote.Repository = "oci://" + strings.TrimPrefix(remote.Repository, "oci://")
			}
		}
	}
	return p.borrow(remote)
}

// helmfileValues adds a layer for each entry of values, and last an empty one for a new entry.
func (p *pass) helmfileValues(release *Release, fields map[string]any, dir string) error {
	state, entries := manifest.Text(fields, "state"), manifest.List(fields, "values")
	var list splice.Path
	p.Tree(state).Walk(func(at splice.Path, n *splice.Node) {
		if len(at) == 3 && at[1] == "releases" && n.Get("name").Text() == release.Name && (list == nil || n.Get("namespace").Text() == release.Namespace) {
			list = at.With("values")
		}
	})
	written := p.Tree(state).Get(list...).Len()
	for i, entry := range entries {
		layer := Layer{Text: asJSON(manifest.Get(fields, helm.Embedded, i))}
		switch name, index := p.Real(dir, manifest.Text(entry)), written-len(entries)+i; { // those of templates come first
		case manifest.Map(entry) != nil:
			if layer.Text = asJSON(entry); list != nil && index >= 0 {
				layer.File, layer.Path, layer.Inline = state, list.With(index), true
			}
		case !p.Exists(name):
		case !strings.HasSuffix(name, ".gotmpl"):
			if err := p.valuesFile(release, name); err != nil {
				return err
			}
			continue
		case p.Tree(name) != nil:
			layer.File, layer.Path, layer.Generated = name, splice.Path{0}, true
		}
		release.Layers = append(release.Layers, layer)
	}
	if list != nil {
		release.Layers = append(release.Layers, Layer{File: state, Path: list.With(written), Inline: true})
	}
	if fields["secrets"] != nil {
		p.skip(p.source.Problemf("", "rendered without the release's secrets, since snug decrypts nothing"))
	}
	return nil
}
