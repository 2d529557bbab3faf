package writeback

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A Hint names what discovery cannot find. Paths are from the top of the checkout.
type Hint struct {
	// Workload is NAME or NAMESPACE/NAME. Without it, the hint is for those of the Release, or else for all.
	Workload string
	// Path is the overlay, folder or file that the source is in.
	Path string
	// Release, Chart and Values are as for helm install.
	Release, Chart string
	Values         []string
	// Key is the place of a Container's resources, in a chart's values or in an operator's custom resource.
	Container string
	Key       splice.Path

	inComment bool
}

// ParseHint reads a value of --source, such as workload=shop/web,chart=charts/web,values=prod.yaml.
func ParseHint(text string) (Hint, error) {
	h, err := parseHint(text)
	if err == nil && h.Path+h.Release+h.Chart == "" && h.Values == nil && h.Key == nil {
		err = errors.New("it names no path, release, chart, values or key")
	}
	return h, err
}

func parseHint(text string) (h Hint, err error) {
	single := map[string]*string{"workload": &h.Workload, "path": &h.Path, "release": &h.Release, "chart": &h.Chart, "container": &h.Container}
	for field := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		switch {
		case value == "" || single[name] == nil && name != "values" && name != "key":
			return h, fmt.Errorf("%q is not workload=, path=, release=, chart=, values=, container= or key= with a value", field)
		case name == "values":
			h.Values = append(h.Values, value)
		case name == "key" && h.Key == nil:
			if h.Key, err = splice.ParsePath(value); err != nil {
				return h, err
			}
		case name == "key" || *single[name] != "":
			return h, fmt.Errorf("%s= is given twice", name)
		default:
			*single[name] = value
		}
	}
	if h.Container != "" && h.Key == nil {
		return h, errors.New("container= needs key=")
	}
	return h, nil
}

var hintComment = regexp.MustCompile(`(?:^|\s)#\s*snug:\s*(\w+=.*)`)

// readHints takes the flags' hints, and those in comments.
func (r *run) readHints(flags []Hint) error {
	for _, hint := range flags {
		if err := r.addHint(hint, "."); err != nil {
			return fmt.Errorf("--source: %w", err)
		}
	}
	for _, file := range r.Remarked() {
		for i, line := range strings.Split(string(r.Glance(file)), "\n") {
			r.readReminder(file, line)
			if comment := hintComment.FindStringSubmatch(line); comment != nil {
				if err := r.addComment(file, comment[1]); err != nil {
					r.invalid = append(r.invalid, Position{File: file, Line: i + 1}.Problemf("", "the comment for snug is not used: %v", err))
				}
			}
		}
	}
	return nil
}

// addComment lets the file that a comment is in stand for the values or the path.
func (r *run) addComment(file, text string) error {
	hint, err := parseHint(text)
	switch hint.inComment = true; {
	case err != nil:
		return err
	case hint.Workload+hint.Release == "":
		return errors.New("it needs workload= or release=")
	case hint.Key != nil || hint.Path != "" || hint.Values != nil:
	case path.Base(file) != "kustomization.yaml" && r.Tree(file).Get(0, "kind") == nil:
		hint.Values = []string{path.Base(file)}
	case hint.Chart == "":
		hint.Path = path.Base(file)
	}
	return r.addHint(hint, path.Dir(file))
}

func (r *run) addHint(hint Hint, dir string) error {
	hint.Values = slices.Clone(hint.Values)
	names := []*string{&hint.Path, &hint.Chart}
	for i := range hint.Values {
		names = append(names, &hint.Values[i])
	}
	for _, name := range names {
		if *name == "" {
			continue
		}
		if !filepath.IsAbs(*name) {
			*name = path.Join(dir, *name)
		}
		if !r.Exists(*name) {
			return fmt.Errorf("%s does not exist", r.Abs(*name))
		}
		*name = r.Real(*name)
	}
	r.hints = append(r.hints, hint)
	if hint.Chart != "" {
		r.NamedCharts = append(r.NamedCharts, hint.Chart)
	}
	if hint.Path != "" && !hint.inComment && hint.Workload == "" {
		r.Paths = append(r.Paths, hint.Path)
	}
	return nil
}

// hintsFor returns the hints that apply to a job. Where a flag names its source, comments only give keys.
func (r *run) hintsFor(j *job) []Hint {
	hints := slices.DeleteFunc(slices.Clone(r.hints), func(h Hint) bool {
		if h.Workload != "" {
			return h.Workload != j.live.Name && h.Workload != j.String()
		}
		return h.Release != "" && h.Release != cmp.Or(j.release(), h.Release)
	})
	if slices.ContainsFunc(hints, func(h Hint) bool { return !h.inComment && (h.Path != "" || h.Values != nil) }) {
		return slices.DeleteFunc(hints, func(h Hint) bool { return h.inComment && h.Key == nil })
	}
	return hints
}

// isNamed says that the user has named the source of this very workload or release, which outranks all evidence.
func (j *job) isNamed() bool {
	return slices.ContainsFunc(j.hints, func(h Hint) bool {
		return (h.Workload != "" || h.Release != "" && h.Release == j.release()) && (h.Path+h.Chart != "" || h.Values != nil)
	})
}

// flag is the hint to suggest for the job.
func (j *job) flag(fields string) string { return "--source workload=" + j.String() + "," + fields }

// key returns the place that the user has named for a container's resources, if any.
func (j *job) key(container string) splice.Path {
	for _, hint := range j.hints {
		if hint.Key != nil && (hint.Container == container || hint.Container == "" && len(j.changedContainers()) == 1) {
			return hint.Key
		}
	}
	return nil
}
