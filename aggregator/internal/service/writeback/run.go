package writeback

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

// A run is one call of Prepare.
type run struct {
	*source.Repo
	ctx      context.Context
	force    bool
	readLive ReadLive
	hints    []Hint
	jobs     []*job
	// reminders and invalid are from the comments for snug.
	reminders []reminder
	invalid   []*Problem
	// sources are all that the checkout deploys, and readers are those that read each file.
	sources []*source.Source
	readers map[string][]*source.Source

	rendered    checkout.Memo[string, []*source.Source]
	parsed      checkout.Memo[string, map[string]any]
	ordinals    checkout.Memo[patched, int]
	lastOrdinal atomic.Int32
	deployers   checkout.Memo[manifest.ID, *manifest.Object]
	noise       checkout.Memo[*source.Source, map[manifest.Field]bool]
}

// A job is the work on one workload.
type job struct {
	Workload
	*Result
	// signed is the live object that bears the marks: the workload's owner, if that was read, or else the workload.
	live, signed *manifest.Object
	// fields are those that the planner has a value for, in the live object.
	fields []*want
	hints  []Hint

	origin
	// doubt is why an object of its name is not its source, and installer what may set its values unseen.
	doubt     *Problem
	installer *source.Installer
	// rivals are its chart with the values files of other environments.
	rivals []*source.Source
	// tied are the origins that nothing in the workload tells apart.
	tied []origin
	// wants are the fields to change in the source. If they fail, fallback has the same with percentages for the HPA.
	wants, fallback []*want
}

// An origin is an object as a source renders it.
type origin struct {
	source *source.Source
	object *manifest.Object
}

func newJob(workload Workload, result *Result) *job {
	j := &job{Workload: workload, Result: result, live: manifest.New(workload.Object.Object)}
	if j.signed = j.live; workload.Owner != nil {
		j.signed = manifest.New(workload.Owner.Object)
	}
	j.fields = j.liveFields()
	return j
}

func (j *job) String() string { return fmt.Sprintf("%s/%s", j.live.Namespace, j.live.Name) }

func (j *job) id() string { return j.live.Kind + " " + j.String() }

func (j *job) changes() bool {
	return len(j.Scalers) > 0 || slices.ContainsFunc(j.fields, func(w *want) bool { return !w.isDone() })
}

func (j *job) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(j.Warnings, warning) {
		j.Warnings = append(j.Warnings, warning)
	}
}

// findSources gives each job its origin and its wants, or a refusal.
func (r *run) findSources() {
	for _, j := range r.jobs {
		r.Needs = append(r.Needs, j.needs()...)
	}
	for _, m := range r.reminders {
		r.Needs = append(r.Needs, m.need())
	}
	r.sources = r.Discover(r.ctx)
	source.Each(r.jobs, func(j *job) { j.Refusal = r.find(j) })
	r.breakTies()
	r.adoptGuesses()
	r.readers = map[string][]*source.Source{}
	for _, s := range r.sources {
		for file := range s.Files {
			r.readers[file] = append(r.readers[file], s)
		}
	}
	source.Each(r.jobs, func(j *job) {
		if j.Refusal == nil {
			r.resume(j)
		}
		// A workload with nothing to change is only looked up so that no other's edit changes it.
		if !j.changes() {
			*j.Result = Result{Later: j.Later}
		} else if j.Refusal == nil {
			j.Refusal = r.bind(j)
		}
	})
}

// adoptGuesses adds the releases and inner overlays that turned out to be deployed, and the rivals that may be elsewhere.
func (r *run) adoptGuesses() {
	taken := map[string]bool{}
	adopt := func(s *source.Source) {
		if taken[s.File] = true; !slices.Contains(r.sources, s) {
			r.sources = append(r.sources, s)
		}
	}
	for _, j := range r.jobs {
		if j.source != nil {
			adopt(j.source)
		}
	}
	for _, s := range r.sources {
		for _, release := range s.Releases {
			taken[release.LastFile()] = true
		}
	}
	for _, j := range r.jobs {
		for _, rival := range j.rivals {
			if !taken[rival.File] && !r.IsDir(rival.File) {
				adopt(rival)
			}
		}
	}
}

// isOwn says whether a file can be edited with no effect on any other source.
func (r *run) isOwn(file string) bool {
	return len(r.readers[file]) <= 1 && !r.InBase(file) && r.Writable(file) == nil
}

// solve places and checks the wants of all jobs, and returns the files that result.
func (r *run) solve() checkout.Changes {
	jobs := only(r.jobs, func(j *job) bool { return j.Refusal == nil && len(j.wants) > 0 })
	refusals := r.attempt(jobs)
	if again := only(jobs, func(j *job) bool { return refusals[j] != nil && j.fallback != nil }); len(again) > 0 {
		for _, j := range again {
			j.wants = j.fallback
		}
		refusals = r.attempt(jobs)
	}
	for j, refusal := range refusals {
		j.Refusal = refusal
	}
	return r.report(only(jobs, func(j *job) bool { return j.Refusal == nil }))
}

func (r *run) attempt(jobs []*job) map[*job]*Problem {
	var wants []*want
	for _, j := range jobs {
		for _, w := range j.wants {
			w.placement = placement{}
			wants = append(wants, w)
		}
	}
	r.place(wants)

	refusals := map[*job]*Problem{}
	var placed []*job
	for _, j := range jobs {
		for _, w := range j.wants {
			r.remind(w)
		}
		if i := slices.IndexFunc(j.wants, func(w *want) bool { return w.edits == nil }); i >= 0 {
			refusals[j] = r.whyUnplaced(j.wants[i])
		} else {
			placed = append(placed, j)
		}
	}
	maps.Copy(refusals, r.verify(placed))
	return refusals
}

// report makes the edits that passed, and tells each job of its own.
func (r *run) report(jobs []*job) checkout.Changes {
	changes, lines, problem := r.apply(jobs)
	for _, j := range jobs {
		if j.Refusal = problem; problem != nil {
			continue
		}
		for _, w := range j.wants {
			if w.reminder != "" {
				j.Later = later(w.what, w.text())
			}
			for _, e := range w.edits {
				if told := (Edit{Position{File: e.file, Line: lines[e]}, e.what, e.old, e.next}); e.what != "" && !slices.Contains(j.Edits, told) {
					j.Edits = append(j.Edits, told)
				}
			}
		}
	}
	return changes
}

func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// prefer is only, unless that would leave nothing.
func prefer[T any](items []T, keep func(T) bool) []T {
	if kept := only(items, keep); len(kept) > 0 {
		return kept
	}
	return items
}
