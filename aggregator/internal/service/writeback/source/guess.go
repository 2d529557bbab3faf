package source

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// Install is a release that someone installs with helm, so that no file says with what.
type Install struct {
	Release, Namespace, Chart string
	// Application is set if one of Argo CD installs it that is not in the checkout.
	Application string
	// Values, if the user has named them, are the values files in order.
	Values []string
}

// Charts returns the charts that could have given an object its helm.sh/chart label, or all if it has none.
// One that cannot be loaded is among them if its folder has the name.
func (r *Repo) Charts(label string) []string {
	return slices.DeleteFunc(slices.Clone(r.charts), func(name string) bool {
		chart, err := r.peek(name)
		if err != nil {
			return !r.IsDir(name) || label != "" && !r.contains(path.Join(name, "Chart.yaml"), strings.Split(label, "-")[0])
		}
		isPackedCopy := !r.IsDir(name) && slices.ContainsFunc(r.charts, func(other string) bool { return path.Base(other) == chart.Name })
		return isPackedCopy || label != "" && !chart.IsLabelled(label)
	})
}

// Guess renders a release with each set of values files that it might be installed with.
func (r *Repo) Guess(ctx context.Context, install Install) []*Source {
	stacks := [][]string{install.Values}
	if chart, err := r.peek(install.Chart); err == nil && install.Values == nil {
		stacks = append(stacks, stack(r.valuesFiles(chart, install))...)
	}
	var sources []*Source
	for _, files := range stacks {
		s := &Source{Position: checkout.Position{File: install.Chart}, Guessed: true}
		s.Name = fmt.Sprintf("release %s of %s", install.Release, install.Chart)
		if len(files) > 0 {
			s.File, s.Name = files[len(files)-1], s.Name+" with "+strings.Join(files, " and ")
		}
		s.render = func(p *pass) ([]*manifest.Object, error) {
			release, err := p.local(install.Chart)
			for i := 0; err == nil && i < len(files); i++ {
				err = p.valuesFile(release, files[i])
			}
			if release.Name, release.Namespace = install.Release, install.Namespace; err == nil && install.Application != "" {
				err = p.argoValues(release, &manifest.Object{ID: manifest.ID{Name: install.Application}}, nil)
			}
			if err != nil {
				return nil, err
			}
			return p.template(release)
		}
		sources = append(sources, s)
	}
	return r.renderOnce(ctx, install.Namespace+" "+install.Application, sources)
}

// chartsOfApplications renders the charts that make Flux or Argo CD objects, and that nothing in the checkout deploys.
func (r *Repo) chartsOfApplications(ctx context.Context, known []*Source) []*Source {
	var roots []*Source
	for _, name := range r.charts {
		isDeployed := slices.ContainsFunc(known, func(s *Source) bool { _, reads := s.Files[path.Join(name, "values.yaml")]; return reads })
		if chart, err := r.peek(name); err == nil && !isDeployed && r.IsDir(name) && chart.MakesDeployers() {
			roots = append(roots, r.Guess(ctx, Install{Release: chart.Name, Chart: name})...)
		}
	}
	return slices.DeleteFunc(roots, func(s *Source) bool { return s.Err != nil })
}

// fewFiles is how many values files are all worth a render, whatever their names.
const fewFiles = 8

var examples = regexp.MustCompile(`(?i)(^|[/._-])(ci|examples?|samples?)[/._-]|(^|/)tests/`)

func (r *Repo) valuesFiles(chart *helm.Chart, install Install) []string {
	var files []string
	for _, name := range r.files {
		if r.summary(name).hasReleases || !strings.HasSuffix(name, "ml") || strings.HasPrefix(path.Base(name), ".argocd-source") {
			continue
		}
		isOurs := Within(name, chart.Path) || Mentions(name, chart.Name) || Mentions(name, install.Release)
		isAnothers := slices.ContainsFunc(r.charts, func(other string) bool {
			return other != chart.Path && (Within(name, other) && !Within(chart.Path, other) || !isOurs && Mentions(name, path.Base(other)))
		})
		isExample := examples.MatchString(strings.TrimPrefix(name, chart.Path+"/"))
		if !isAnothers && !isExample && name != r.Real(chart.ValuesFile()) && len(r.users[name]) == 0 && r.fits(name, chart, isOurs) {
			files = append(files, name)
		}
	}
	isNamed := func(name string) bool { return Mentions(name, install.Release) }
	if len(files) > fewFiles && slices.ContainsFunc(files, isNamed) {
		return slices.DeleteFunc(files, func(name string) bool { return !isNamed(name) && !isCommon(name) })
	}
	return files
}

// fits says whether a file looks like values for a chart. One whose path does not point to the chart must have no other keys.
func (r *Repo) fits(name string, chart *helm.Chart, isOurs bool) bool {
	keys := r.summary(name).keys
	if slices.Contains(keys, "apiVersion") || r.isKustomization(name) {
		return false
	}
	known := len(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !chart.Knows(key) && key != "sops" }))
	fits := known > 0 && known == len(keys) || isOurs && (2*known > len(keys) || strings.Contains(path.Base(name), "values"))
	// A file that is not valid could be the one, and must make itself heard.
	return fits && (r.Tree(name).Len() == 1 || isOurs && r.Tree(name).Len() == 0)
}

var isCommon = regexp.MustCompile(`(^|/)(values|(values[._-])?(common|base|shared|global|defaults?)([._-]values)?)\.ya?ml$`).MatchString

// stack puts each file after the common ones in its folder and above.
func stack(files []string) [][]string {
	var stacks [][]string
	for _, last := range files {
		under := slices.DeleteFunc(slices.Clone(files), func(name string) bool {
			dir := path.Dir(name)
			if isCommon(dir + ".yaml") { // as in envs/common/values.yaml
				dir = path.Dir(dir)
			}
			return !isCommon(name) || !Within(last, dir) || name == last || isCommon(last) && path.Dir(last) == dir
		})
		slices.SortStableFunc(under, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
		stacks = append(stacks, append(under, last))
	}
	return stacks
}

var separators = strings.NewReplacer("/", "-", ".", "-", "_", "-", " ", "-")

// Mentions says whether a path has a name as whole words.
func Mentions(file, name string) bool {
	return strings.Contains(separators.Replace("-"+file+"-"), separators.Replace("-"+name+"-"))
}
