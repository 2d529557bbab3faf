package source

import (
	"cmp"
	"context"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// Discover returns the files and overlays that nothing builds on, and all that their Flux and Argo CD objects deploy.
// Those that hold no Need and lead to no other are Dormant.
func (r *Repo) Discover(ctx context.Context) []*Source {
	for _, name := range slices.Concat(r.overlays, r.manifests) {
		if len(r.users[name]) == 0 {
			for _, entry := range r.entries(name) {
				r.tops = append(r.tops, r.newSource(entry))
			}
		}
	}
	d := discovery{Repo: r, ctx: ctx, done: map[expansion]bool{}}
	d.add(r.tops)
	d.expand(r.helmfiles(ctx))
	d.finish()
	if slices.ContainsFunc(r.Needs, d.isUnclaimed) {
		d.expand(r.chartsOfApplications(ctx, d.all))
		d.finish()
	}
	return d.all
}

type discovery struct {
	*Repo
	ctx  context.Context
	all  []*Source
	done map[expansion]bool
}

type expansion struct {
	top    *Source
	holder string
	owner  manifest.ID
}

func (d *discovery) add(sources []*Source) {
	Each(sources, func(s *Source) { s.Output = d.outline(d.ctx, s) })
	d.all = append(d.all, sources...)
}

// finish renders what deploys folders first, so that no folder is also rendered as if nothing deployed it.
func (d *discovery) finish() {
	for d.ctx.Err() == nil {
		dormant := func(wanted func(*Source) bool) []*Source {
			return slices.DeleteFunc(slices.Clone(d.all), func(s *Source) bool { return !s.Dormant || !wanted(s) })
		}
		next := dormant(d.deploysFolders)
		if len(next) == 0 {
			d.dropDoubles()
			d.dropSeeds()
			if next = dormant(d.isNeeded); len(next) == 0 {
				return
			}
		}
		Each(next, func(s *Source) { d.Awake(d.ctx, s) })
		for _, s := range next {
			s.Output = d.Awake(d.ctx, s)
		}
		d.expand(next)
	}
}

// expand adds rendered sources, and all that their objects deploy.
func (d *discovery) expand(sources []*Source) {
	var deployed []*Source
	for _, s := range sources {
		if s.Parent == nil && s.Entry == "" {
			d.all = append(d.all, s)
		}
		for _, object := range s.Objects {
			if key := (expansion{s.Top(), cmp.Or(s.Entry, s.Name), object.ID}); !d.done[key] && !s.isDeployedBy(object) {
				d.done[key] = true
				deployed = append(deployed, d.deployedBy(s, object)...)
			}
		}
	}
	d.add(deployed)
}

func (d *discovery) isUnclaimed(n Need) bool {
	return n.Mark.Name != "" && !slices.ContainsFunc(d.all, func(s *Source) bool { return s.Has(n.Mark) })
}

// Top is the source that deploys this one, through any others, and that nothing deploys.
func (s *Source) Top() *Source {
	if s.Parent == nil {
		return s
	}
	return s.Parent.Top()
}

// isDeployedBy finds the loop of an object that deploys the folder that it is in.
func (s *Source) isDeployedBy(object *manifest.Object) bool {
	return s.Parent != nil && (s.Owner.CanBe(object.ID) || s.Parent.isDeployedBy(object))
}

// dropDoubles drops each file or overlay that Flux or Argo CD deploys, since it is there again with what they add to it.
func (d *discovery) dropDoubles() {
	doubles := map[string][]*Source{}
	for _, s := range d.all {
		if s.Parent != nil && s.Entry != "" {
			for _, entry := range d.entries(s.Entry) {
				doubles[entry] = append(doubles[entry], s)
			}
		}
	}
	trees, tops := map[*Source]bool{}, map[*Source]bool{}
	for _, top := range d.tops {
		tops[top] = len(doubles[top.Entry]) > 0
		trees[top] = slices.ContainsFunc(doubles[top.Entry], func(s *Source) bool { return s.Top() != top && !trees[s.Top()] })
	}
	d.all = slices.DeleteFunc(d.all, func(s *Source) bool {
		isReleaseOfDouble := s.Entry == "" && tops[s.Parent]
		return trees[s.Top()] || tops[s] || isReleaseOfDouble && s.Mark.Tool == FluxHelmRelease
	})
}

// dropSeeds drops the guesses at a chart that deploys itself. They only start it off, and are no further environment.
func (d *discovery) dropSeeds() {
	// heirs has the release that takes over from each guess, and settled the values with which one takes over from its like.
	heirs, settled := map[*Source]*Source{}, map[string]bool{}
	for _, s := range d.all {
		if seed := s.Top(); seed != s && seed.Guessed && len(s.Releases) == 1 && s.Releases[0].Chart.Path == seed.Releases[0].Chart.Path {
			if heirs[seed] == nil || s.hasValuesOf(seed) && !heirs[seed].hasValuesOf(seed) {
				heirs[seed] = s
			}
			settled[s.Releases[0].LastFile()] = settled[s.Releases[0].LastFile()] || s.hasValuesOf(seed)
		}
	}
	d.all = slices.DeleteFunc(d.all, func(s *Source) bool {
		seed := s.Top()
		heir := heirs[seed]
		if heir == nil || !heir.hasValuesOf(seed) {
			return heir != nil && settled[heir.Releases[0].LastFile()]
		}
		return s == seed || s.branch() != heir.branch() // the heir deploys the other branches again
	})
}

func (s *Source) hasValuesOf(other *Source) bool {
	return s.Releases[0].LastFile() == other.Releases[0].LastFile()
}

// branch is the object of the top source that leads to a source.
func (s *Source) branch() manifest.ID {
	if s.Parent.Parent == nil {
		return s.Owner
	}
	return s.Parent.branch()
}

func (d *discovery) deployedBy(parent *Source, owner *manifest.Object) []*Source {
	var sources []*Source
	var tool string
	p := d.newPass(d.ctx, &View{Repo: d.Repo}, &Source{Parent: parent, Owner: owner.ID})
	switch owner.Group + "/" + owner.Kind {
	case "helm.toolkit.fluxcd.io/HelmRelease":
		tool, sources = FluxHelmRelease, []*Source{{render: (*pass).fluxRelease, Patches: postRenderers}}
	case "kustomize.toolkit.fluxcd.io/Kustomization":
		tool, sources = FluxKustomization, p.parts((*pass).fluxFolder)
	case "argoproj.io/Application":
		tool, sources = ArgoApplication, p.argoSources()
	case "argoproj.io/ApplicationSet":
		sources = []*Source{{render: (*pass).applications, generates: true}}
	case helmfileGroup + "/" + helmfileKind:
		sources = []*Source{{render: (*pass).helmfileRelease}}
	default:
		return nil
	}
	at, _ := d.Locate(parent, owner.Written)
	for _, s := range sources {
		if s.Parent, s.Owner = parent, owner.ID; tool != "" {
			s.Mark = Mark{tool, owner.Namespace, owner.Name}
		}
		if by := cmp.Or(tool, owner.Kind) + " " + owner.Name; s.Entry == "" {
			s.Position, s.Name = at, by+" in "+parent.Name
		} else {
			s.Name += " (by " + by + " in " + at.File + ")"
		}
	}
	return sources
}
