package source

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/appset"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// applications renders an ApplicationSet.
func (p *pass) applications() ([]*manifest.Object, error) {
	owner := p.owner()
	var live []string
	for _, n := range p.Needs {
		if n.Mark.Tool == ArgoApplication && n.Mark.Name != "" && !slices.Contains(live, n.Mark.Name) {
			live = append(live, n.Mark.Name)
		}
	}
	made, err := appset.Expand(manifest.Map(owner.Fields, "spec"), gitFiles{p}, live)
	if err != nil {
		return nil, fmt.Errorf("snug cannot expand ApplicationSet %s: %w", owner.Name, err)
	}
	var objects []*manifest.Object
	for _, fields := range made {
		objects = append(objects, manifest.New(fields))
	}
	return manifest.InNamespace(objects, owner.Namespace, true), nil
}

// gitFiles is the checkout as a Git generator sees it, with names from the top of the repository.
type gitFiles struct{ *pass }

func (g gitFiles) Has(url string) bool { return IsUnknown(url) || !g.repositoryAt(url).isElsewhere }

func (g gitFiles) Folders(glob string) []string {
	return g.fromTop(slices.DeleteFunc(g.glob(filepath.Join(g.top, glob)), func(name string) bool { return !g.IsDir(name) }))
}

func (g gitFiles) Files(glob string) []string {
	all := g.listed.Get(g.top, func() []string { return g.fromTop(g.List(g.top)) })
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !matches(filepath.Clean(glob), name) })
}

func (g gitFiles) Content(name string) ([]byte, error) {
	if _, err := g.Parse(g.Real(g.top, name)); err != nil {
		return nil, err
	}
	return g.read(g.Real(g.top, name))
}

func (g gitFiles) fromTop(names []string) []string {
	for i, name := range names {
		names[i], _ = filepath.Rel(g.Abs(g.top), g.Abs(name)) // both are absolute
	}
	return names
}
