package writeback

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

// choose sets a job's origin if one of those found is certain.
func (r *run) choose(j *job, found []origin) *Problem {
	found = prefer(found, func(o origin) bool { return o.object.Namespace != "" })
	best := fittest(fittest(found, j.misfits), r.misfitsOfDeployers)
	best = fittest(best, func(o origin) misfits { return r.misfitsOfOthers(o, best) })
	if j.tied = best; len(best) > 1 {
		remedy := "path=FILE-OR-FOLDER"
		if best[0].source.Guessed {
			remedy = "values=FILE"
		}
		return r.position(best[0]).Problemf("name the one that is deployed with "+j.flag(remedy),
			"%s is in %d places: %s", j.target(), len(best), r.describe(best)).Of(checkout.Unclear)
	}
	j.origin = r.orInner(j, best[0])
	if j.source.IsOpenEnded() {
		j.warn("an ApplicationSet makes %s for clusters or repositories that the checkout does not list: any that share these files change too", j.source.Mark.Name)
	}
	for _, rival := range j.rivals {
		if rival.Err != nil && !r.IsDir(rival.File) {
			j.warn("%s is ruled out, since it does not render: %v", rival.Name, rival.Err)
		}
	}
	j.rivals = only(j.rivals, func(s *source.Source) bool {
		return j.source.Guessed &&
			(originsIn(s, j.target()) != nil || s.Err != nil && source.Within(s.File, j.source.Releases[0].Chart.Path))
	})
	if others := only(found, func(o origin) bool { return o != best[0] && !o.source.Guessed }); len(others) > 0 {
		j.warn("%s is taken as the source, since it is more like the live workload than %s", j.source.Name, r.describe(others))
	}
	for _, skipped := range j.source.Skipped {
		j.warn("%s: %s", skipped.Position, skipped.Cause)
	}
	return nil
}

// orInner returns an overlay that the origin builds on, if the live object lacks something that the origin adds to that.
func (r *run) orInner(j *job, outer origin) origin {
	if outer.source.Overlay == nil || outer.source.Parent != nil || len(j.paths()) > 0 {
		return outer
	}
	inner := only(origins(r.Inner(r.ctx, j.target(), outer.source.Entry), j.target()), origin.hasNamespace)
	best := fittest(append(inner, outer), func(o origin) misfits {
		against := j.misfits(o)
		maps.DeleteFunc(against, func(fact manifest.Field, _ bool) bool { return strings.Contains(fact.Path, ".resources.") })
		return against
	})
	if len(best) == 1 {
		return best[0]
	}
	return outer
}

// breakTies takes the tree of Flux or Argo CD objects that other workloads are surely from.
// It rules out the values files that belong to other releases, as their edits would in the next run.
func (r *run) breakTies() {
	deployed := map[*source.Source]bool{}
	for _, j := range only(r.jobs, func(j *job) bool { return j.source != nil && j.source.Has(j.mark()) }) {
		deployed[j.source.Top()] = true
	}
	for _, j := range only(r.jobs, func(j *job) bool { return len(j.tied) > 1 }) {
		tied := prefer(j.tied, func(o origin) bool { return o.source.Has(j.mark()) && deployed[o.source.Top()] })
		j.Refusal = r.choose(j, prefer(tied, func(o origin) bool {
			return !slices.ContainsFunc(r.jobs, func(other *job) bool {
				isAnothers := other.source != nil && other.source != o.source && other.source.File == o.source.File
				return isAnothers && o.source.Guessed && !r.IsDir(o.source.File)
			})
		}))
	}
}

func (r *run) position(o origin) Position {
	at, _ := r.Locate(o.source, o.object.Written)
	return at
}

func (r *run) describe(origins []origin) string {
	const most = 4
	var names []string
	for _, o := range origins[:min(most, len(origins))] {
		if at := r.position(o); at.File == o.source.Name {
			names = append(names, at.String())
		} else {
			names = append(names, o.source.Name)
		}
	}
	if len(origins) > most {
		names = append(names, "others")
	}
	return strings.Join(names, ", ")
}

// misfits are the facts that speak against a source.
type misfits map[manifest.Field]bool

// fittest drops each origin against which all speaks that speaks against another, and more. Counting would be a guess.
func fittest(found []origin, of func(origin) misfits) []origin {
	if len(found) < 2 {
		return found
	}
	all := map[origin]misfits{}
	for _, o := range found {
		all[o] = of(o)
	}
	return only(found, func(o origin) bool {
		return !slices.ContainsFunc(found, func(other origin) bool {
			for fact := range all[other] {
				if !all[o][fact] {
					return false
				}
			}
			return len(all[other]) < len(all[o])
		})
	})
}

// misfitsOfOthers lets all the workloads that only the candidates render tell which cluster or values this is.
func (r *run) misfitsOfOthers(o origin, candidates []origin) misfits {
	against := misfits{}
	for _, other := range r.jobs {
		holders := len(only(candidates, func(o origin) bool { return originsIn(o.source, other.live.ID) != nil }))
		if holders == 0 || holders < len(candidates) && len(origins(r.sources, other.live.ID)) > holders {
			continue
		}
		own := originsIn(o.source, other.live.ID)
		if own == nil {
			against[manifest.Field{ID: other.live.ID}] = true
		} else if holders == len(candidates) {
			maps.Copy(against, other.misfits(own[0]))
		}
	}
	return against
}

var isAmount = regexp.MustCompile(`\.(requests|limits)\.(cpu|memory)$`).MatchString

// misfits returns the fields in which an origin differs from the live object, but for those that already have the planned value.
// Those that the API server fills in count against all alike.
func (j *job) misfits(o origin) misfits {
	against := misfits{}
	planned := map[string]string{}
	for _, w := range j.fields {
		planned[w.path.String()] = w.text()
	}
	for _, d := range manifest.Diff([]*manifest.Object{j.signed}, []*manifest.Object{{ID: j.signed.ID, Fields: o.object.Fields}}) {
		rendered := manifest.Canonical(d.After)
		value, isPlanned := planned[d.Path]
		isAllowed := isPlanned && (rendered == manifest.Canonical(value) || checkout.IsEncrypted(rendered))
		isAllowed = isAllowed || j.isOperated() && isAmount(d.Path) // which of them are planned is not known yet
		if j.isSigned() && d.Path != "metadata.namespace" && rendered != manifest.Canonical(d.Before) && !isAllowed {
			against[d.Field] = true
		}
	}
	// Where no file says which namespace and release it is for, its name may.
	if o.source.Guessed || o.object.Namespace == "" {
		for _, word := range append(strings.Split(j.live.Namespace+"-"+j.mark().Name, "-"), j.release()) {
			if word != "" && !source.Mentions(o.place(), word) {
				against[manifest.Field{Path: word}] = true
			}
		}
	}
	return against
}
