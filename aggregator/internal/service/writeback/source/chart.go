package source

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
)

type chartKey struct {
	name    string
	isWhole bool
}

type loadedChart struct {
	chart *helm.Chart
	err   error
}

// peek loads a chart without the dependencies that would have to be fetched.
func (r *Repo) peek(name string) (*helm.Chart, error) { return r.load(name, nil) }

func (r *Repo) load(name string, get helm.Getter) (*helm.Chart, error) {
	loaded := r.loaded.Get(chartKey{name, get != nil}, func() loadedChart {
		chart, err := helm.Load(r.Checkout, name, get)
		return loadedChart{chart, err}
	})
	return loaded.chart, loaded.err
}

func (r *Repo) whole(ctx context.Context, name string) (*helm.Chart, error) {
	return r.load(name, func(dependency helm.Remote) (string, error) { return r.Fetcher.Get(ctx, r.asDeployed(nil, dependency)) })
}

// local starts a release of a chart that is deployed from the checkout.
func (p *pass) local(name string) (*Release, error) {
	chart, err := p.peek(name)
	if err == nil && !p.out.Dormant {
		if chart.ValuesFile() != "" {
			p.out.Files[p.Real(chart.ValuesFile())] = false // even if a dependency is missing
		}
		chart, err = p.whole(p.ctx, name)
	}
	return &Release{Release: helm.Release{Chart: chart}}, err
}

// borrow starts a release of a chart that is deployed from a chart repository. A copy that is at hand spares fetching it.
func (p *pass) borrow(remote helm.Remote) (*Release, error) {
	name := path.Base(remote.Name)
	if p.out.Dormant {
		return &Release{Release: helm.Release{Chart: helm.Absent(name)}, Borrowed: true}, nil
	}
	remote = p.asDeployed(p.source, remote)
	candidates := slices.Concat(p.NamedCharts, p.charts)
	i := slices.IndexFunc(candidates, func(candidate string) bool {
		isNamed := slices.Contains(p.NamedCharts, candidate)
		if !isNamed && p.IsDir(candidate) && !p.contains(path.Join(candidate, "Chart.yaml"), name) {
			return false
		}
		chart, err := p.peek(candidate)
		return err == nil && chart.Name == name && (isNamed || remote.Repository == "" && !helm.IsExact(remote.Version) ||
			!chart.Wraps(name) && strings.TrimPrefix(chart.Version, "v") == strings.TrimPrefix(remote.Version, "v"))
	})
	if i < 0 {
		archive, err := p.Fetcher.Get(p.ctx, remote)
		if err != nil {
			return nil, err
		}
		candidates, i = []string{archive}, 0
	}
	chart, err := p.whole(p.ctx, candidates[i])
	return &Release{Release: helm.Release{Chart: chart}, Borrowed: true}, err
}

// packedFile adds a file of a borrowed chart to a release's values.
func (p *pass) packedFile(release *Release, name string) error {
	content, found := release.Chart.File(name)
	if !found && !p.out.Dormant {
		return problem("", "the chart %s has no file %s", release.Chart.Name, name)
	}
	release.Layers = append(release.Layers, Layer{Text: content})
	return nil
}
