package helm

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// Rounds is how many lists Candidates returns.
const Rounds = 5

// Candidates returns keys that might feed a field of a rendered object, the likeliest first. Only a render can tell which does.
// Names only set the order: a probe in the wrong key can break a render, and finding that key costs several more.
//
//  1. Values that the field could be a copy of, their absent neighbours, and the maps that describe its container.
//  2. Maps with a name like that of the field's own: resources, podAnnotations.
//  3. Other empty maps, and absent keys, that the templates use near such a field.
//  4. Empty or absent keys that they use there, as single values: cpuRequest.
//  5. All other empty maps.
func (chart *Chart) Candidates(values map[string]any, field splice.Path, containers []any, isCopy func(text string) bool) [Rounds][]splice.Path {
	tail := Tail(field)
	holder := field.Last(len(tail) + 1)
	used := chart.uses.Get(holder.String(), func() uses {
		used := uses{names: map[string]bool{}, relative: map[string]bool{fmt.Sprint(holder[0]): true}}
		used.scan(chart, nil, nil, anyOf(holder))
		return used
	})

	var rounds [Rounds][]splice.Path
	add := func(round int, key splice.Path) { rounds[round] = append(rounds[round], key) }
	consider := func(key splice.Path, value any, near bool) {
		name := strings.ToLower(fmt.Sprint(key.Last(1)...))
		inner, isMap := value.(map[string]any)
		switch unset := value == nil || value == ""; {
		case isCopy(manifest.Text(value)):
			add(0, key)
		case len(tail) == 2 && (inner["requests"] != nil || inner["limits"] != nil):
			add(0, key.With(tail...))
		case !isMap && !unset:
		case strings.Contains(name, strings.ToLower(fmt.Sprint(holder[0]))) && (len(tail) == 1 || len(inner) == 0):
			add(1, key.With(tail...))
		case len(tail) == 2 && strings.HasSuffix(name, fmt.Sprint(tail[0])):
			add(1, key.With(tail[1]))
		case near && isMap && len(inner) == 0:
			add(2, key.With(tail...))
		case near && unset:
			add(2, key.With(tail...))
			add(3, key)
		case isMap && len(inner) == 0 && !isPassedOn.MatchString(key.String()):
			add(4, key.With(tail...))
		}
	}
	manifest.Walk(values, func(key splice.Path, value any) {
		consider(key, value, used.names[fmt.Sprint(key.Last(1)...)])
		if _, isMap := value.(map[string]any); !isMap || isPassedOn.MatchString(key.String()) {
			return
		}
		if len(tail) == 2 && slices.ContainsFunc(containers, func(container any) bool { return describes(key, value, container) }) {
			add(0, key.With("resources").With(tail...))
		}
		for _, name := range slices.Sorted(maps.Keys(used.relative)) { // as in: range .Values.workers, then .resources
			if _, has := manifest.Map(value)[name]; !has {
				add(2, key.With(name).With(tail...))
				add(3, key.With(name))
			}
		}
	})
	for _, key := range used.absolute {
		if manifest.Get(values, key...) == nil {
			consider(key, nil, true)
		}
	}
	for _, container := range containers { // a library chart may look its name up
		if name := manifest.Text(container, "name"); values[name] == nil && len(tail) == 2 {
			add(4, splice.Path{name, "resources"}.With(tail...))
		}
	}
	return rounds
}

// describes says whether a map in the values has a container's image, or its name below a key such as containers.
func describes(key splice.Path, value, container any) bool {
	name, image := manifest.Text(container, "name"), manifest.Text(container, "image")
	repository := cmp.Or(manifest.Text(value, "image", "repository"), manifest.Text(value, "image"))
	isListed := len(key) > 1 && strings.HasSuffix(strings.ToLower(fmt.Sprint(key[len(key)-2])), "containers")
	return repository != "" && strings.Contains(image, repository) || isListed && (key.Last(1)[0] == name || manifest.Text(value, "name") == name)
}

// Tail is the part of a field's path that is inside the map that charts pass on whole: requests.cpu of resources, or one annotation.
func Tail(field splice.Path) splice.Path {
	if field.Last(3)[0] == "resources" {
		return field.Last(2)
	}
	return field.Last(1)
}

var (
	// isPassedOn matches the maps that templates copy out as they are, and look no key up in.
	isPassedOn = regexp.MustCompile(`(?i)(annotations|labels|selector|env|envvars|securitycontext|probes?|affinity|strategy|resources|requests|limits)($|[.\[])`)
	action     = regexp.MustCompile(`\{\{.*?(\}\}|$)`)
	chain      = regexp.MustCompile(`(\.[A-Za-z_]\w*)+`)
)

func anyOf(steps splice.Path) *regexp.Regexp {
	var words []string
	for _, step := range steps {
		words = append(words, regexp.QuoteMeta(strings.TrimSuffix(fmt.Sprint(step), "s")))
	}
	return regexp.MustCompile("(?i)" + strings.Join(words, "|"))
}

// uses are the values that templates name near some words. They show keys that values.yaml lacks, or has only in a comment.
type uses struct {
	absolute []splice.Path
	// names are the last steps of all, and relative those with one of the words that do not start from .Values.
	names, relative map[string]bool
}

const nearLines = 3

func (u *uses) scan(chart *Chart, prefix, parent splice.Path, words *regexp.Regexp) {
	for _, name := range slices.Sorted(maps.Keys(chart.files)) {
		if !strings.HasPrefix(name, "templates/") {
			continue
		}
		lines := strings.Split(string(chart.files[name]), "\n")
		next := 0
		for i, line := range lines {
			if !words.MatchString(line) {
				continue
			}
			for next = max(next, i-nearLines); next <= min(i+nearLines, len(lines)-1); next++ {
				code := strings.Join(action.FindAllString(lines[next], -1), " ")
				for _, used := range chain.FindAllString(strings.ReplaceAll(code, ").", "."), -1) {
					u.note(used, prefix, parent, words)
				}
			}
		}
	}
	for _, sub := range chart.subcharts {
		u.scan(sub.Chart, prefix.With(sub.key), prefix, words)
	}
}

func (u *uses) note(used string, prefix, parent splice.Path, words *regexp.Regexp) {
	name := used[strings.LastIndex(used, ".")+1:]
	u.names[name] = true
	if _, rest, absolute := strings.Cut(used, ".Values."); absolute {
		key, _ := splice.ParsePath(rest)
		// A library chart's templates see the values of the chart that calls them.
		u.absolute = append(u.absolute, prefix.With(key...), parent.With(key...))
	} else if words.MatchString(name) {
		u.relative[name] = true
	}
}

// Knows says whether the chart, or a library that it calls, has a use for a key at the top of its values.
func (chart *Chart) Knows(key string) bool {
	return chart.known.Get(key, func() bool {
		for name, content := range chart.files {
			if strings.HasPrefix(name, "templates/") && bytes.Contains(content, []byte(".Values."+key)) {
				return true
			}
		}
		_, isDefault := chart.Defaults()[key]
		return isDefault || key == "global" || slices.ContainsFunc(chart.subcharts, func(sub subchart) bool { return sub.isLibrary && sub.Knows(key) })
	})
}
