package writeback

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

func origins(sources []*source.Source, live manifest.ID) []origin {
	var found []origin
	for _, s := range sources {
		found = append(found, originsIn(s, live)...)
	}
	return found
}

// originsIn returns each object of a source that can be the live one.
func originsIn(s *source.Source, live manifest.ID) []origin {
	var found []origin
	for _, object := range s.Objects {
		if !s.IsOtherEnvironment() && object.CanBe(live) && (s.Entry == "" || !isStrayPatch(object)) {
			found = append(found, origin{s, object})
		}
	}
	return found
}

func isStrayPatch(object *manifest.Object) bool {
	return (object.Group == "apps" || object.Group == "batch") && manifest.Get(object.Fields, "spec", "selector") == nil &&
		manifest.Get(object.Fields, podSpec(object).With("containers", 0, "image")...) == nil
}

// find sets a job's origin.
func (r *run) find(j *job) *Problem {
	j.hints = r.hintsFor(j)
	sources, tracked := r.declared(j)
	in := func(sources []*source.Source) []origin { return r.agreeing(j, origins(sources, j.target())) }
	found := in(sources)
	fromChart := tracked || slices.ContainsFunc(found, func(o origin) bool { return len(o.source.Releases) > 0 })
	if problem := r.brokenSource(j, sources, false); problem != nil && !j.isNamed() && (!tracked || len(found) > 0) {
		return problem
	}

	releases, binding := r.named(j, fromChart)
	if named := in(releases); len(named) > 0 || binding {
		sources, found = releases, named
	} else if !fromChart && j.mark().Tool != source.FluxHelmRelease && (len(found) == 0 || j.chart() != "" || j.isInstalledByHelm()) {
		j.rivals = r.inPaths(j, r.guess(j))
		found = append(found, in(j.rivals)...)
		releases = append(releases, j.rivals...)
	}
	if len(found) == 0 && !tracked && !binding {
		inner := r.inPaths(j, r.Inner(r.ctx, j.target()))
		sources, found = slices.Concat(sources, inner), r.notBases(j, in(inner))
	}
	if j.isInstalledByHelm() && j.mark().Name == "" && !slices.ContainsFunc(found, func(o origin) bool { return !o.source.Guessed }) {
		j.installer = r.Installer(j.release(), j.chartName())
	}
	if len(found) == 0 {
		return cmp.Or(r.brokenSource(j, sources, tracked || binding), r.notFound(j, sources, releases, tracked || binding))
	}
	problem := r.choose(j, found)
	if j.installer != nil && !j.isNamed() && (problem != nil || !j.installer.OnlyPasses(j.source.File)) {
		j.tied = nil
		return j.installerProblem()
	}
	return problem
}

// notBases drops the bases, unless they name the namespace or the user names them. An overlay elsewhere may build on one.
func (r *run) notBases(j *job, found []origin) []origin {
	return only(found, func(o origin) bool {
		if r.IsBase(o.source.Entry) && !o.hasNamespace() && !slices.Contains(j.paths(), o.source.Entry) {
			j.doubt = cmp.Or(j.doubt, r.position(o).Problemf("if it is deployed as it is, name it with "+j.flag("path="+o.source.Entry),
				"only the base %s renders %s, and no overlay here for namespace %s", o.source.Name, j.target(), j.live.Namespace).Of(checkout.Elsewhere))
			return false
		}
		return true
	})
}

// declared returns the sources in the checkout that the hints and the workload's mark allow, and whether the mark led to them.
func (r *run) declared(j *job) (sources []*source.Source, tracked bool) {
	sources = only(r.inPaths(j, r.sources), func(s *source.Source) bool { return !s.IsOtherEnvironment() })
	mark := j.mark()
	marked := only(sources, func(s *source.Source) bool { return s.Has(mark) })
	if mark.Name == "" {
		// Argo CD before 3.0 marks with a label that charts set too, so it proves nothing by itself.
		mark.Name = j.label("app.kubernetes.io/instance")
		marked = only(sources, func(s *source.Source) bool { return s.Has(mark) })
		if len(origins(marked, j.target())) == 0 {
			return sources, false
		}
	}
	if len(marked) > 0 {
		return marked, true
	}
	return only(sources, func(s *source.Source) bool { return s.Mark.Name == "" || j.isNamed() || !j.isSigned() }), false
}

func (j *job) paths() []string {
	var paths []string
	for _, hint := range j.hints {
		if hint.Path != "" {
			paths = append(paths, hint.Path)
		}
	}
	return paths
}

// inPaths keeps the sources that are in a path that the user has named, or are deployed from one.
func (r *run) inPaths(j *job, sources []*source.Source) []*source.Source {
	paths := j.paths()
	return only(sources, func(s *source.Source) bool {
		for ; s != nil; s = s.Parent {
			if slices.ContainsFunc(paths, func(dir string) bool { return source.Within(s.File, dir) || r.Lists(dir, s.Entry) }) {
				return true
			}
		}
		return len(paths) == 0
	})
}

// named renders the releases that hints describe. They are binding if one was meant for this very workload.
func (r *run) named(j *job, fromChart bool) (releases []*source.Source, binding bool) {
	for _, hint := range j.hints {
		if hint.Values == nil && (fromChart || hint.Chart+hint.Release == "") {
			continue
		}
		charts := []string{hint.Chart}
		if hint.Chart == "" {
			charts = r.Charts(j.chart())
		}
		installed := r.install(j, charts, cmp.Or(hint.Release, j.release()), hint.Values)
		releases = append(releases, installed...)
		isBroken := j.chart() != "" && slices.ContainsFunc(installed, func(s *source.Source) bool { return s.Err != nil })
		binding = binding || hint.Workload != "" || hint.Release != "" && hint.Release == j.release() || hint.Values != nil && isBroken
	}
	return releases, binding
}

// guess renders the charts that could have made the workload: those with a telling name first.
func (r *run) guess(j *job) []*source.Source {
	charts := r.Charts(j.chart())
	likely := only(charts, func(chart string) bool {
		name := path.Base(r.Abs(chart))
		return source.Mentions(j.target().Name, name) || source.Mentions(j.release(), name) || name == j.chartName()
	})
	if len(likely) == 0 && j.chart() != "" {
		likely = charts
	}
	releases := r.install(j, likely, j.release(), nil)
	if len(origins(releases, j.target())) == 0 && j.release() != "" {
		others := only(charts, func(chart string) bool { return !slices.Contains(likely, chart) })
		releases = append(releases, prefer(r.install(j, others, j.release(), nil), func(s *source.Source) bool { return s.Err == nil })...)
	}
	return releases
}

func (r *run) install(j *job, charts []string, release string, values []string) []*source.Source {
	var releases []*source.Source
	for _, chart := range charts {
		install := source.Install{
			Release: cmp.Or(release, path.Base(r.Abs(chart))), Chart: chart, Values: values, Application: j.application(),
			Namespace: cmp.Or(j.annotation("meta.helm.sh/release-namespace"), j.live.Namespace),
		}
		releases = append(releases, r.rendered.Get(fmt.Sprint(install), func() []*source.Source { return r.Guess(r.ctx, install) })...)
	}
	return releases
}
