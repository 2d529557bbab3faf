package writeback

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// verify renders the jobs' edits, and returns the jobs to leave out so that the rest change just what they should.
func (r *run) verify(jobs []*job) map[*job]*Problem {
	refusals := map[*job]*Problem{}
	var mutex sync.Mutex
	source.Each(connected(jobs, r.reach), func(related []*job) {
		s := sieve{run: r, refusals: map[*job]*Problem{}}
		// Jobs that share a value pass or fail as one. One that failed may pass once another's edit shields that from it.
		for groups, before := connected(related, r.spots), -1; len(groups) > 0 && len(s.passed) > before; {
			before = len(s.passed)
			s.try(groups)
			groups = only(groups, func(group []*job) bool { return len(s.passed) > 0 && s.refusals[group[0]] != nil })
		}
		mutex.Lock()
		defer mutex.Unlock()
		maps.Copy(refusals, s.refusals)
	})
	return refusals
}

type sieve struct {
	*run
	passed   []*job
	refusals map[*job]*Problem
}

// try checks all groups at once. While they fail, it drops those at fault, or if none plainly is, halves them.
func (s *sieve) try(groups [][]*job) {
	trial := slices.Concat(groups...)
	problem, faults := s.check(slices.Concat(trial, s.passed))
	if problem != nil && len(groups) > 1 {
		if rest := only(groups, func(group []*job) bool { return !s.blame(group, faults) }); len(rest) < len(groups) {
			if len(rest) > 0 {
				s.try(rest)
			}
			return
		}
		s.try(groups[:len(groups)/2])
		s.try(groups[len(groups)/2:])
		return
	}
	for _, j := range trial {
		if s.refusals[j] = problem; problem == nil {
			s.passed = append(s.passed, j)
			delete(s.refusals, j)
		}
	}
}

// blame refuses a group if one of its jobs is at fault.
func (s *sieve) blame(group []*job, faults map[*job]*Problem) bool {
	i := slices.IndexFunc(group, func(j *job) bool { return faults[j] != nil })
	if i >= 0 {
		for _, j := range group {
			s.refusals[j] = faults[group[i]]
		}
	}
	return i >= 0
}

// reach returns the sources that a job's edits can change.
func (r *run) reach(j *job) (keys []any) {
	for _, w := range j.wants {
		keys = append(keys, w.source)
		for _, e := range w.edits {
			for _, reader := range r.readers[e.file] {
				keys = append(keys, reader)
			}
		}
	}
	return keys
}

func (w *want) ownEdit() *edit {
	return w.edits[slices.IndexFunc(w.edits, func(e *edit) bool { return e.what == w.what })]
}

func (r *run) spots(j *job) (keys []any) {
	for _, w := range j.wants {
		keys = append(keys, r.spotOf(w.ownEdit()))
	}
	return keys
}

// connected groups the jobs that share a key, directly or through others.
func connected(jobs []*job, keysOf func(*job) []any) [][]*job {
	leaders, firstWith := make([]int, len(jobs)), map[any]int{}
	leader := func(i int) int {
		for leaders[i] != i {
			i = leaders[i]
		}
		return i
	}
	for i, j := range jobs {
		leaders[i] = i
		for _, key := range keysOf(j) {
			if first, seen := firstWith[key]; seen {
				leaders[leader(i)] = leader(first)
			} else {
				firstWith[key] = i
			}
		}
	}
	groups := make([][]*job, len(jobs))
	for i, j := range jobs {
		groups[leader(i)] = append(groups[leader(i)], j)
	}
	return only(groups, func(group []*job) bool { return group != nil })
}

// apply returns the files with the jobs' edits made, and each edit's line.
func (r *run) apply(jobs []*job) (checkout.Changes, map[*edit]int, *Problem) {
	byFile := map[string][]*edit{}
	for _, j := range jobs {
		for _, w := range j.wants {
			for _, e := range w.edits {
				byFile[e.file] = append(byFile[e.file], e)
			}
		}
	}
	changes, lines := checkout.Changes{}, map[*edit]int{}
	for _, file := range slices.Sorted(maps.Keys(byFile)) {
		values := only(byFile[file], func(e *edit) bool { return e.addLine+e.dropLine == "" })
		var edits []splice.Edit
		for _, e := range values {
			edits = append(edits, e.Edit)
		}
		content, numbers, err := r.splice(file, edits)
		if err = cmp.Or(r.Writable(file), r.Permits(file), err); err != nil {
			return nil, nil, r.positionOf(file, byFile[file][0].Path).Wrap(err)
		}
		for i, e := range values {
			lines[e] = numbers[i]
		}
		for _, e := range only(byFile[file], func(e *edit) bool { return e.addLine+e.dropLine != "" }) {
			content = e.withLine(content)
			lines[e] = bytes.Count(bytes.TrimSpace(content), []byte("\n")) + 1
		}
		changes[file] = content
	}
	return changes, lines, nil
}

// splice edits a file, or makes it with the line ends of the kustomization beside it.
func (r *run) splice(name string, edits []splice.Edit) ([]byte, []int, error) {
	file, err := r.Parse(name)
	if !r.Exists(name) {
		head := "# Sizes from snug. Each later run edits them here.\n"
		if neighbour, _ := r.Read(r.Real(name, "../kustomization.yaml")); bytes.Contains(neighbour, []byte("\r\n")) {
			head = strings.ReplaceAll(head, "\n", "\r\n")
		}
		file, err = splice.Parse(name, []byte(head))
	}
	if err != nil {
		return nil, nil, err
	}
	return file.Apply(edits)
}
