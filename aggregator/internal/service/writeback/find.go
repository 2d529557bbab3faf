package writeback

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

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
		if object.CanBe(live) && (s.Entry == "" || !isStrayPatch(object)) {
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
	found := origins(sources, j.target())
	fromChart := tracked || slices.ContainsFunc(found, func(o origin) bool { return len(o.source.Releases) > 0 })

	releases, binding := r.named(j, fromChart)
	if named := origins(releases, j.target()); len(named) > 0 || binding {
		sources, found = releases, named
	} else if !fromChart && (len(found) == 0 || j.chart() != "" || j.isInstalledByHelm()) {
		j.rivals = r.inPaths(j, r.guess(j))
		found = append(found, origins(j.rivals, j.target())...)
		releases = append(releases, j.rivals...)
	}
	if len(found) == 0 && !tracked && !binding {
		found = origins(r.inPaths(j, r.inner(j)), j.target())
	}
	if j.isInstalledByHelm() {
		found = prefer(found, func(o origin) bool { return len(o.source.Releases) > 0 })
	}
	if problem := r.brokenSource(j, sources, len(found) == 0 && (tracked || binding)); problem != nil {
		return problem
	}
	if len(found) == 0 {
		return r.notFound(j, sources, releases, tracked || binding)
	}
	return r.choose(j, found)
}

// declared returns the sources in the checkout that the hints and the workload's mark allow, and whether the mark led to them.
func (r *run) declared(j *job) (sources []*source.Source, tracked bool) {
	sources = r.inPaths(j, r.sources)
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
	return only(sources, func(s *source.Source) bool { return s.Mark.Tool != mark.Tool || len(j.paths()) > 0 }), false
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

func (r *run) inner(j *job) []*source.Source {
	return r.rendered.Get(fmt.Sprint(j.paths()), func() []*source.Source { return r.Inner(r.ctx, j.paths()) })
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
		return j.chart() != "" || source.Mentions(j.target().Name, name) || source.Mentions(j.release(), name)
	})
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
			Release: cmp.Or(release, path.Base(r.Abs(chart))), Chart: chart, Values: values,
			Namespace: cmp.Or(j.annotation("meta.helm.sh/release-namespace"), j.live.Namespace),
		}
		releases = append(releases, r.rendered.Get(fmt.Sprint(install), func() []*source.Source { return r.Guess(r.ctx, install) })...)
	}
	return releases
}

// brokenSource returns why a source that may hold the workload does not render. Another that does might be the wrong one.
func (r *run) brokenSource(j *job, sources []*source.Source, certain bool) *Problem {
	for _, s := range sources {
		if s.Err == nil {
			continue
		}
		_, names := r.Locate(s, j.target())
		elsewhere := s.Overlay != nil && s.Overlay.Namespace != "" && s.Overlay.Namespace != j.live.Namespace
		isRelease := s.Entry == "" && s.Parent != nil && s.Owner.Name == j.release() && j.mark().Name == ""
		if certain || names && !elsewhere || isRelease {
			return s.Err.Problemf(cmp.Or(s.Err.Remedy, "mend it, or name another source with "+j.flag("path=DIR")), "%s", s.Err.Cause)
		}
	}
	return nil
}

func (r *run) notFound(j *job, sources, releases []*source.Source, certain bool) *Problem {
	target := j.target()
	for _, s := range sources {
		if len(s.Skipped) == 0 {
			continue
		}
		if _, names := r.Locate(s, target); names || certain || s.Overlay != nil && len(s.Overlay.HelmCharts) > 0 && j.chart() != "" {
			return s.Skipped[0].Problemf(s.Skipped[0].Remedy, "%s is not in %s: %s", target, s.Name, s.Skipped[0].Cause)
		}
	}
	for _, s := range slices.Backward(releases) {
		if s.Err != nil && (certain || j.chart() != "" || j.isInstalledByHelm()) {
			return s.Err
		}
	}
	for _, invalid := range r.Invalid {
		content, _ := r.Read(invalid.File)
		if strings.Contains(string(content), target.Name) && strings.Contains(string(content), target.Kind) {
			return invalid.Problemf("mend it", "%s may be in this file, which is %s", target, invalid.Cause)
		}
	}
	switch {
	case target != j.live.ID:
		return j.tellNumbers(Position{}, "which is not in this directory", "")
	case certain && len(sources) > 0:
		return sources[0].Problemf("check that the checkout is what was deployed", "%s does not render %s", sources[0].Name, target)
	case j.chart() != "" && len(releases) == 0:
		return Position{}.Problemf(source.PullChart+",values=FILE", "the chart %s of release %s is not at hand", j.chart(), j.release())
	}
	return Position{}.Problemf("if it comes from a chart, name that with "+j.flag("release=NAME,chart=DIR,values=FILE"),
		"nothing in this directory renders %s in namespace %s%s", target, target.Namespace, unreadable(slices.Concat(releases, r.sources)))
}

func unreadable(sources []*source.Source) string {
	broken := only(sources, func(s *source.Source) bool { return s.Err != nil })
	if len(broken) == 0 {
		return ""
	}
	first := broken[0].Err
	return fmt.Sprintf(" (%d of its sources could not be rendered, such as %s: %s)", len(broken), first.Position, first.Cause)
}
