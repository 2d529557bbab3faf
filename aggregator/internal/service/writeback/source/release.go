package source

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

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
	// Generated says that its file reaches the release through a ConfigMap.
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

type loadedChart struct {
	chart *helm.Chart
	err   error
}

func (r *Repo) chart(name string) (*helm.Chart, error) {
	loaded := r.loaded.Get(name, func() loadedChart {
		chart, err := helm.Load(r.Checkout, name)
		return loadedChart{chart, err}
	})
	return loaded.chart, loaded.err
}

var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+]\S*)?$`)

// borrow finds a copy of a chart that is deployed from a chart repository.
func (r *Repo) borrow(name, version string) (*Release, error) {
	name = path.Base(name)
	for _, candidate := range slices.Concat(r.namedCharts, r.charts) {
		chart, err := r.chart(candidate)
		if err == nil && chart.Name == name && (slices.Contains(r.namedCharts, candidate) || !exactVersion.MatchString(version) ||
			strings.TrimPrefix(chart.Version, "v") == strings.TrimPrefix(version, "v")) {
			return &Release{Release: helm.Release{Chart: chart}, Borrowed: true}, nil
		}
	}
	return nil, problem(PullChart, "the chart %s is not at hand, and snug fetches nothing", strings.TrimSpace(name+" "+version))
}

// PullChart is the remedy for a chart that is not at hand.
const PullChart = "get it with `helm pull`, and name the archive with --source chart=FILE"

func (r *Repo) local(name string) (*Release, error) {
	chart, err := r.chart(name)
	return &Release{Release: helm.Release{Chart: chart}}, err
}

// valuesFile adds a file of the checkout to a release's values.
func (p *pass) valuesFile(release *Release, name string) error {
	content, err := p.read(name)
	if err == nil {
		_, err = p.Parse(name)
	}
	if err == nil {
		release.Layers = append(release.Layers, Layer{Text: content, File: name, Path: splice.Path{0}})
	}
	return err
}

// packedFile adds a file of a borrowed chart to a release's values.
func (r *Release) packedFile(name string) error {
	content, found := r.Chart.File(name)
	if !found {
		return problem("", "the chart %s has no file %s", r.Chart.Name, name)
	}
	r.Layers = append(r.Layers, Layer{Text: content})
	return nil
}

// inline returns the values at a path of the object that deploys the source.
func (p *pass) inline(owner *manifest.Object, path ...any) Layer {
	layer := Layer{Holder: p.source.Parent, Object: owner, Path: path, Inline: true}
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
	if known := p.source.Output; known != nil && slices.Index(known.Releases, p.view.Probe) == len(p.out.Releases) {
		input.Values, input.SkipSchema = append(input.Values, p.view.Values), true
	}
	p.out.Releases = append(p.out.Releases, release)
	return p.helm.Render(p.ctx, input, p.view.Again == p.source)
}

// inflate renders an entry of helmCharts as Kustomize would, if that need not pull the chart.
func (p *pass) inflate(k *kustomize.Kustomization, index int) ([]*manifest.Object, error) {
	entry, home := k.HelmCharts[index], "charts"
	if k.HelmGlobals != nil {
		home = cmp.Or(k.HelmGlobals.ChartHome, home)
	}
	release, err := p.local(p.Real(k.Dir, home, entry.Name))
	if entry.Repo != "" {
		release, err = p.borrow(entry.Name, entry.Version)
	}
	if err != nil {
		return nil, err
	}
	release.Name, release.Namespace = cmp.Or(entry.ReleaseName, entry.NameTemplate, "release-name"), entry.Namespace
	inline := Layer{File: k.File, Path: splice.Path{0, "helmCharts", index, "valuesInline"}, Inline: true}
	if len(entry.ValuesInline) > 0 {
		inline.Text = asJSON(entry.ValuesInline)
	}
	if entry.ValuesFile != "" && (entry.ValuesMerge != "replace" || inline.Text == nil) {
		if err := p.valuesFile(release, p.Real(k.Dir, entry.ValuesFile)); err != nil {
			return nil, err
		}
	}
	if release.Layers = append(release.Layers, inline); entry.ValuesMerge == "merge" {
		slices.Reverse(release.Layers)
	}
	for _, name := range entry.AdditionalValuesFiles {
		if err := p.valuesFile(release, p.Real(k.Dir, name)); err != nil {
			return nil, err
		}
	}
	return p.template(release)
}
