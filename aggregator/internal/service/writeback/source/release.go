package source

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A Release is a chart with its values, and where each of those is written.
type Release struct {
	helm.Release
	// Layers are in helm's order: the last wins.
	Layers []Layer
	// Borrowed says that what is deployed is not this copy of the chart, so that editing it would change nothing.
	Borrowed bool
	// NeedsNewVersion says that changes of its values files wait for a new version in Chart.yaml.
	NeedsNewVersion bool
	// IsAmended says that a patch or a template may have the last word, and not the Layers.
	IsAmended bool
}

// A Layer is values at a Path in a File, or in an Object that another source renders. With neither, it cannot be edited.
type Layer struct {
	Text   []byte
	Path   splice.Path
	File   string
	Holder *Source
	Object *manifest.Object
	// Inline says that it is a part of the release's own definition, where it can be added if it has no Text.
	Inline bool
	// Generated says that its file reaches the release through a ConfigMap or a template.
	Generated bool
}

// IsFile says whether it is a values file that the release names.
func (l Layer) IsFile() bool { return l.File != "" && !l.Inline && !l.Generated }

// LastFile is the release's last values file, or else the chart's.
func (r *Release) LastFile() string {
	for _, layer := range slices.Backward(r.Layers) {
		if layer.IsFile() {
			return layer.File
		}
	}
	return r.Chart.ValuesFile()
}

func problem(remedy, cause string, args ...any) error {
	return checkout.Position{}.Problemf(remedy, cause, args...)
}

// valuesFile adds a file of the checkout to a release's values.
func (p *pass) valuesFile(release *Release, name string) error {
	content, err := p.read(name)
	if err == nil {
		_, err = p.Parse(name)
	}
	if err == nil {
		layer := Layer{Text: content, File: name, Path: splice.Path{0}}
		if release.NeedsNewVersion { // an edit would not be deployed
			p.out.Files[name], layer = false, Layer{Text: content}
		}
		release.Layers = append(release.Layers, layer)
	}
	return err
}

// inline returns the values at a path of the object that deploys the source.
func (p *pass) inline(owner *manifest.Object, path ...any) Layer {
	layer := Layer{Holder: p.source.Parent, Object: owner, Path: path, Inline: true}
	if parent := p.source.Parent; parent == nil || parent.generates && len(parent.Objects) > 1 && manifest.Get(owner.Fields, path...) == nil {
		layer.Holder = nil // new values in an ApplicationSet's template would be for all its Applications
	}
	if values := manifest.Map(owner.Fields, path...); len(values) > 0 {
		layer.Text = asJSON(values)
	}
	return layer
}

func (p *pass) template(release *Release) ([]*manifest.Object, error) {
	input := release.Release
	input.Defaults = map[string][]byte{}
	for _, chart := range release.Chart.All() {
		if chart.ValuesFile() != "" {
			name := p.Real(chart.ValuesFile())
			p.out.Files[name] = false
			if content, changed := p.view.Changes[name]; changed {
				input.Defaults[chart.ValuesFile()] = content
			}
		}
	}
	for _, layer := range release.Layers {
		if layer.IsFile() {
			p.out.Files[layer.File] = layer.File == release.LastFile()
		}
		if layer.Text != nil {
			input.Values = append(input.Values, layer.Text)
		}
	}
	if known := p.source.Output; known != nil && p.view.Probe != nil && slices.Index(known.Releases, p.view.Probe) == len(p.out.Releases) {
		input.Values, input.SkipSchema = append(input.Values, p.view.Values), true
	}
	if p.out.Releases = append(p.out.Releases, release); p.out.Dormant {
		return nil, nil
	}
	return p.Helm.Render(p.ctx, input, p.view.Again == p.source)
}

func chartHome(k *kustomize.Kustomization) string {
	if k.HelmGlobals != nil && k.HelmGlobals.ChartHome != "" {
		return k.Dir + "/" + k.HelmGlobals.ChartHome
	}
	return k.Dir + "/charts"
}

func (p *pass) inflatedChart(k *kustomize.Kustomization, index int) (*Release, error) {
	entry := k.HelmCharts[index]
	dir := p.Real(chartHome(k), entry.Name)
	if entry.Repo != "" && entry.Version != "" {
		dir = p.Real(chartHome(k), entry.Name+"-"+entry.Version, entry.Name)
	}
	if entry.Repo != "" && !p.Exists(dir) {
		return p.borrow(helm.Remote{Repository: entry.Repo, Name: entry.Name, Version: entry.Version})
	}
	release, err := p.local(dir)
	release.Borrowed = entry.Repo != "" // Kustomize has pulled it, and will again elsewhere
	return release, err
}

// inflate renders an entry of helmCharts as Kustomize would.
func (p *pass) inflate(k *kustomize.Kustomization, index int) ([]*manifest.Object, error) {
	entry := k.HelmCharts[index]
	release, err := p.inflatedChart(k, index)
	if err != nil {
		return nil, err
	}
	release.Name, release.Namespace = cmp.Or(entry.ReleaseName, entry.NameTemplate, "release-name"), entry.Namespace
	inline := Layer{File: k.File, Path: splice.Path{0, "helmCharts", index, "valuesInline"}, Inline: true}
	if len(entry.ValuesInline) > 0 {
		inline.Text = asJSON(entry.ValuesInline)
	}
	switch {
	case entry.ValuesMerge == "replace" && inline.Text != nil:
	case entry.ValuesFile != "":
		err = p.valuesFile(release, p.Real(k.Dir, entry.ValuesFile))
	case entry.ValuesMerge == "merge" && release.Borrowed: // the chart's own values then win over the inline ones
		err = p.packedFile(release, "values.yaml")
	case entry.ValuesMerge == "merge":
		err = p.valuesFile(release, p.Real(release.Chart.ValuesFile()))
	}
	if release.Layers = append(release.Layers, inline); entry.ValuesMerge == "merge" {
		slices.Reverse(release.Layers)
	}
	for _, name := range entry.AdditionalValuesFiles {
		err = cmp.Or(err, p.valuesFile(release, p.Real(k.Dir, name)))
	}
	if err != nil {
		return nil, err
	}
	return p.template(release)
}

func asJSON(decoded any) []byte {
	content, _ := json.Marshal(decoded) // it came from JSON
	return content
}

func sorted(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
