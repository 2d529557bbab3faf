package writeback

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

// brokenSource returns why a source that may hold the workload does not render. Another that does might be the wrong one.
func (r *run) brokenSource(j *job, sources []*source.Source, certain bool) *Problem {
	broken := only(sources, func(s *source.Source) bool { return s.Err != nil })
	for _, s := range prefer(broken, func(s *source.Source) bool { return s.Err.Kind != checkout.Elsewhere }) {
		if certain || r.mayHold(j, s) {
			return s.Err.Problemf(cmp.Or(s.Err.Remedy, "mend it, or name another source with "+j.flag("path=DIR")), "%s", s.Err.Cause).Of(s.Err.Kind)
		}
	}
	return nil
}

// mayHold goes by what can be seen of a source that does not render.
func (r *run) mayHold(j *job, s *source.Source) bool {
	mark := j.mark()
	if s.Entry == "" {
		isHelmfile := s.Parent == nil && j.isInstalledByHelm() && len(origins(r.sources, j.target())) == 0
		return mark.Name == "" && (isHelmfile || s.Parent != nil && s.Owner.Name == j.release())
	}
	if s.Overlay != nil && s.Overlay.Namespace != "" && s.Overlay.Namespace != j.live.Namespace {
		return false
	}
	id := j.target()
	if mark.Tool == source.FluxHelmRelease {
		id.Kind, id.Name = mark.Tool, mark.Name
	}
	_, names := r.Locate(s, id)
	return names || r.MayHide(s, id) && len(origins(r.sources, j.target())) == 0
}

func (r *run) notFound(j *job, sources, releases []*source.Source, certain bool) *Problem {
	target := j.target()
	for _, s := range sources {
		for _, skipped := range s.Skipped {
			if _, names := r.Locate(s, target); j.doubt == nil && (names || certain || s.Overlay != nil && j.chart() != "" && j.isChartIn(skipped)) {
				return skipped.Problemf(skipped.Remedy, "%s is not in %s: %s", target, s.Name, skipped.Cause).Of(cmp.Or(skipped.Kind, checkout.Broken))
			}
		}
		if s.Err != nil && s.Err.Kind == checkout.NotFetched && target != j.live.ID && s.Owner.Namespace == target.Namespace {
			return s.Err // the operator's resource may be in it
		}
	}
	if j.installer != nil {
		return j.installerProblem()
	}
	for _, s := range slices.Backward(releases) {
		if s.Err != nil && (certain || j.chart() != "" || j.release() != "" && (s.Err.Kind == checkout.NoProgram || source.Mentions(s.File, j.release()))) {
			return s.Err
		}
	}
	switch {
	case j.doubt != nil:
		return j.doubt
	case j.isOperated():
		return j.tellNumbers(Position{}, "which is not in this directory", "").Of(checkout.Elsewhere)
	case certain && len(sources) > 0:
		return sources[0].Problemf("check that the checkout is what was deployed", "%s does not render %s", sources[0].Name, target).Of(checkout.Unclear)
	case j.chart() != "" && len(releases) == 0 && j.mark().Name == "":
		return Position{}.Problemf("if its values are here, get the chart with `helm pull` and name both with "+j.flag("chart=FILE,values=FILE"),
			"nothing in this directory names the chart %s of release %s", j.chart(), j.release()).Of(checkout.Elsewhere)
	}
	return Position{}.Problemf("if it comes from a chart here, name that with "+j.flag("release=NAME,chart=DIR,values=FILE"),
		"nothing in this directory renders %s in namespace %s%s", target, target.Namespace, unreadable(slices.Concat(releases, r.sources))).Of(checkout.Elsewhere)
}

// isChartIn says whether a problem is about the workload's chart.
func (j *job) isChartIn(problem *Problem) bool { return source.Mentions(problem.Cause, j.chartName()) }

func (j *job) installerProblem() *Problem {
	if j.installer.Kind == checkout.Terraform {
		return j.installer.Problemf("set "+j.numbers()+" there", "Terraform seems to install release %s, and snug does not edit it", j.release()).Of(checkout.Terraform)
	}
	return j.installer.Refusef(checkout.Helmfile, "a helmfile seems to install release %s, and only running it shows with what", j.release())
}

func unreadable(sources []*source.Source) string {
	broken := only(sources, func(s *source.Source) bool { return s.Err != nil && s.Err.Kind == checkout.Broken })
	if len(broken) == 0 {
		return ""
	}
	first := broken[0].Err
	return fmt.Sprintf(" (%d of its sources could not be rendered, such as %s: %s)", len(broken), first.Position, first.Cause)
}
