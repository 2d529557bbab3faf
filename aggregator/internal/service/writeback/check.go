package writeback

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

const separate = "give each a value of its own"

// check returns the first thing that is wrong with the jobs' edits.
// It also returns the jobs that are plainly at fault, each with its own problem.
func (r *run) check(jobs []*job) (*Problem, map[*job]*Problem) {
	var wants []*want
	for _, j := range jobs {
		wants = append(wants, j.wants...)
	}
	bySpot := map[spot]*want{}
	for _, w := range wants {
		spot := r.spotOf(w.ownEdit())
		if other := bySpot[spot]; other != nil && (other.job != w.job || w.ownEdit().Value != other.ownEdit().Value && !w.equal(w.text(), other.text())) {
			return r.editAt(w).Problemf(separate, "one value sets both %s of %s, which should be %s, and %s of %s, which should be %s",
				other.what, other.job.live.Name, other.text(), w.what, w.job.live.Name, w.text()).Of(checkout.Shared), nil
		}
		bySpot[spot] = w
	}
	changes, _, problem := r.apply(jobs)
	if problem != nil {
		return problem, nil
	}
	view, faults := &source.View{Repo: r.Repo, Changes: changes}, map[*job]*Problem{}
	for _, s := range r.sources {
		if (problem == nil || len(faults) > 0) && view.Reaches(r.ctx, s) {
			found, culprit := r.checkSource(view, s, wants)
			if problem = cmp.Or(problem, found); culprit != nil {
				faults[culprit] = cmp.Or(faults[culprit], found)
			}
		}
	}
	for _, w := range wants {
		if problem == nil && w.reminder == "" {
			problem = r.checkWant(view, w)
		}
	}
	return problem, faults
}

// editAt returns where a want's edit is, or for a new file, where the value is now.
func (r *run) editAt(w *want) Position {
	if e := w.ownEdit(); r.Exists(e.file) {
		return r.positionOf(e.file, e.Path)
	}
	return r.whereIs(w)
}

func (r *run) checkWant(view *source.View, w *want) *Problem {
	var got any
	if after := manifest.Find(view.Render(r.ctx, w.source).Objects, w.object.ID); after != nil {
		got = manifest.Get(after.Fields, w.finalPath()...)
		if w.rename != "" && manifest.Get(after.Fields, w.path...) != nil {
			got = nil
		}
	}
	_, isString := got.(string)
	_, wantsString := w.value.(string)
	takesEither := len(helm.Tail(w.path)) == 2 || w.finalPath().Last(1)[0] == "averageValue"
	if w.equal(manifest.Text(got), w.text()) && (isString == wantsString || takesEither) {
		return nil
	}
	return r.editAt(w).Problemf("set it by hand where it is set last",
		"after the edit, %s would render as %#v and not as %#v", w.what, got, w.value)
}

// checkSource returns the first change in a source that nobody wants, and the job that made it, if that is plain.
func (r *run) checkSource(view *source.View, s *source.Source, wants []*want) (*Problem, *job) {
	before := r.Awake(r.ctx, s)
	if before.Err != nil { // a change in its owner shows in its parent, but one in a file that it reads would show nowhere
		for _, w := range wants {
			if slices.ContainsFunc(w.edits, func(e *edit) bool { _, reads := s.Files[e.file]; return reads }) {
				return r.editAt(w).Problemf(before.Err.Remedy, "%s reads this file too, and cannot be checked: %s", s.Name, before.Err.Cause).Of(before.Err.Kind), nil
			}
		}
		return nil, nil
	}
	after := view.Render(r.ctx, s)
	if after.Err != nil {
		return r.editAt(wants[0]).Problemf("make the change by hand", "%s would not render after the edit: %s", s.Name, after.Err.Cause), nil
	}
	intended := map[manifest.Field]bool{}
	for _, w := range only(wants, func(w *want) bool { return w.source == s }) {
		for _, path := range []splice.Path{nil, w.path, w.finalPath()} {
			intended[manifest.Field{ID: w.object.ID, Path: path.String()}] = true
		}
	}
	for _, d := range manifest.Diff(before.Objects, after.Objects) {
		// The pods are replaced in any case, so a checksum that is there to replace them may change.
		isRollout := intended[manifest.Field{ID: d.ID}] && strings.Contains(d.Path, "template.metadata.") &&
			isChecksum(d.Before) && isChecksum(d.After)
		if d.Path != "" && intended[d.Field] || isRollout || r.onlyCarries(s, d.ID) || r.isRandom(s, d.Field) {
			continue
		}
		suspects := prefer(wants, func(w *want) bool { return manifest.Canonical(d.After) == manifest.Canonical(w.text()) })
		suspects = prefer(suspects, func(w *want) bool { return w.source == s })
		if w := suspects[0]; w.isOpen() && w.equal(d.After, w.text()) && !slices.ContainsFunc(suspects, func(other *want) bool { return other.job != w.job }) {
			return r.sideEffect(s, d, w), w.job
		}
		return r.sideEffect(s, d, suspects[0]), nil
	}
	return nil, nil
}

var (
	isChecksum = regexp.MustCompile(`^[0-9a-f]{32,}$`).MatchString
	hashSuffix = regexp.MustCompile(`-[a-z0-9]{10}$`)
)

// onlyCarries says that an object is there to pass values on to sources whose own renders are checked.
func (r *run) onlyCarries(s *source.Source, id manifest.ID) bool {
	takers := only(r.sources, func(other *source.Source) bool {
		return other.Parent == s && other.Owner == id || slices.ContainsFunc(other.Values, func(used manifest.ID) bool {
			return used.Kind == id.Kind && hashSuffix.ReplaceAllString(used.Name, "") == hashSuffix.ReplaceAllString(id.Name, "")
		})
	})
	return slices.ContainsFunc(takers, func(other *source.Source) bool { return r.Awake(r.ctx, other).Err == nil })
}

// isRandom says that a field differs between two renders of the same files, as a generated password or name does.
func (r *run) isRandom(s *source.Source, field manifest.Field) bool {
	anyName := func(field manifest.Field) manifest.Field {
		if field.Path == "" {
			field.Name = ""
		}
		return field
	}
	return len(r.Awake(r.ctx, s).Releases) > 0 && r.noise.Get(s, func() map[manifest.Field]bool {
		random := map[manifest.Field]bool{}
		for range 4 { // a template that loops over a map's keys may give the same order twice
			if again := (&source.View{Repo: r.Repo, Again: s}).Render(r.ctx, s); again.Err == nil {
				for _, d := range manifest.Diff(r.Awake(r.ctx, s).Objects, again.Objects) {
					random[anyName(d.Field)] = true
				}
			}
		}
		return random
	})[anyName(field)]
}

func (r *run) sideEffect(s *source.Source, d manifest.Difference, w *want) *Problem {
	effect := fmt.Sprintf("change %s of %s from %s to %s", d.Path, d.ID, orNone(d.Before), orNone(d.After))
	if d.Path == "" {
		effect = fmt.Sprint("add or remove ", d.ID)
	} else if d.Kind == "Secret" || len(d.Before)+len(d.After) > 80 {
		effect = fmt.Sprintf("change %s of %s", d.Path, d.ID)
	}
	remedy := separate
	if s != w.source {
		effect, remedy = effect+" in "+s.Name, "give this workload an overlay or a values file that no other builds on"
	}
	if s.Guessed && !slices.ContainsFunc(r.jobs, func(j *job) bool { return j.source == s }) {
		remedy = "if nothing is deployed with that, name this release's files with " + w.job.flag("values=FILE")
	}
	return r.editAt(w).Problemf(remedy, "setting %s to %s would also %s", w.what, w.text(), effect).Of(checkout.Shared)
}
