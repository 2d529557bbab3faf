package appset

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

func (s set) generate(generator map[string]any) (all []parameters, err error) {
	for kind, settings := range generator {
		switch {
		case kind == "selector":
			continue
		case kind == "list":
			all, err = s.list(settings)
		case kind == "matrix":
			all, err = s.matrix(manifest.List(settings, "generators"))
		case kind == "merge":
			all, err = s.merge(settings)
		case kind == "git" && s.git.Has(manifest.Text(settings, "repoURL")):
			all, err = s.fromGit(settings)
		default:
			all = []parameters{s.unknowns()}
		}
		for i := 0; i < len(all) && err == nil && manifest.Get(settings, "values") != nil; i++ {
			var values any
			values, err = s.fillAll(manifest.Get(settings, "values"), all[i])
			all[i] = helm.Merge(all[i], s.shape(parameters{"values": values}))
		}
	}
	if err != nil {
		return nil, err
	}
	return selected(all, generator["selector"])
}

// shape returns parameters as they are for Go templates, and else with keys such as cluster.name.
func (s set) shape(fields map[string]any) parameters {
	if s.isGo {
		return fields
	}
	return flat(fields)
}

func flat(fields map[string]any) parameters {
	all := parameters{}
	manifest.Walk(fields, func(at splice.Path, value any) {
		if manifest.Map(value) == nil && manifest.List(value) == nil {
			var keys []string
			for _, step := range at {
				keys = append(keys, fmt.Sprint(step))
			}
			all[strings.Join(keys, ".")] = manifest.Text(value)
		}
	})
	return all
}

func selected(all []parameters, fields any) ([]parameters, error) {
	var wanted metav1.LabelSelector
	encoded, _ := json.Marshal(fields) // it came from JSON
	if err := json.Unmarshal(encoded, &wanted); err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(&wanted)
	if err != nil {
		return nil, err
	}
	requirements, _ := selector.Requirements()
	return slices.DeleteFunc(all, func(one parameters) bool {
		has := labels.Set{}
		for key, value := range flat(one) {
			has[key] = manifest.Text(value)
		}
		return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return !r.Matches(has) && !strings.Contains(has[r.Key()], Unknown) })
	}), nil
}

func (s set) list(settings any) ([]parameters, error) {
	var more []any
	if err := yaml.Unmarshal([]byte(manifest.Text(settings, "elementsYaml")), &more); err != nil {
		return nil, err
	}
	var all []parameters
	for _, element := range slices.Concat(manifest.List(settings, "elements"), more) {
		all = append(all, s.shape(manifest.Map(element)))
	}
	return all, nil
}

// matrix pairs two generators. The second can use the parameters of the first.
func (s set) matrix(generators []any) ([]parameters, error) {
	firsts, err := s.generate(manifest.Map(generators, 0))
	if err != nil {
		return nil, err
	}
	var all []parameters
	for _, first := range firsts {
		seconds, err := s.generate(s.fillKnown(manifest.Map(generators, 1), first))
		if err != nil {
			return nil, err
		}
		for _, second := range seconds {
			all = append(all, overlay(second, first))
		}
	}
	return all, nil
}

// overlay lays parameters over others, but no unknown one over one that is known.
func overlay(under, over parameters) parameters {
	merged := parameters{}
	maps.Copy(merged, under)
	for key, value := range over {
		if inner := manifest.Map(value); inner != nil && manifest.Map(under[key]) != nil {
			merged[key] = overlay(manifest.Map(under[key]), inner)
		} else if under[key] == nil || !strings.Contains(fmt.Sprint(value), Unknown) {
			merged[key] = value
		}
	}
	return merged
}

func (s set) merge(settings any) ([]parameters, error) {
	var all []parameters
	for i, generator := range manifest.List(settings, "generators") {
		overrides, err := s.generate(manifest.Map(generator))
		if err != nil {
			return nil, err
		}
		if i == 0 {
			all = overrides
			continue
		}
		for j, base := range all {
			for _, override := range overrides {
				if a, b := flat(base), flat(override); !slices.ContainsFunc(manifest.List(settings, "mergeKeys"), func(key any) bool {
					return a[manifest.Text(key)] != b[manifest.Text(key)]
				}) {
					all[j] = overlay(base, override)
				}
			}
		}
	}
	return all, nil
}

func (s set) fromGit(settings any) ([]parameters, error) {
	var all []parameters
	prefix := manifest.Text(settings, "pathParamPrefix")
	for _, dir := range included(manifest.List(settings, "directories"), s.git.Folders) {
		if !strings.Contains("/"+dir, "/.") {
			all = append(all, s.place(prefix, dir, ""))
		}
	}
	for _, file := range included(manifest.List(settings, "files"), s.git.Files) {
		content, err := s.git.Content(file)
		if err != nil {
			return nil, err
		}
		var document any
		if err := yaml.Unmarshal(content, &document); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		entries := manifest.List(document)
		if entries == nil {
			entries = []any{document}
		}
		for _, entry := range entries {
			all = append(all, helm.Merge(s.shape(manifest.Map(entry)), s.place(prefix, path.Dir(file), path.Base(file))))
		}
	}
	return all, nil
}

func included(rules []any, find func(glob string) []string) []string {
	var names, excluded []string
	for _, rule := range rules {
		if found := find(unknownWord.ReplaceAllString(manifest.Text(rule, "path"), "*")); manifest.Text(rule, "exclude") == "true" {
			excluded = append(excluded, found...)
		} else {
			names = append(names, found...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(excluded, name) })
}

// place returns the parameters for a folder, and for a file in it if there is one.
func (s set) place(prefix, dir, file string) parameters {
	fields := parameters{"basename": path.Base(dir), "basenameNormalized": normalize(path.Base(dir))}
	if file != "" {
		fields["filename"], fields["filenameNormalized"] = file, normalize(file)
	}
	all, key := parameters{"path": fields}, "path"
	if prefix != "" {
		all, key = parameters{prefix: all}, prefix+".path"
	}
	if s.isGo {
		fields["path"], fields["segments"] = dir, strings.Split(dir, "/")
		return all
	}
	all = flat(all)
	all[key] = dir
	for i, segment := range strings.Split(dir, "/") {
		all[key+"["+strconv.Itoa(i)+"]"] = segment
	}
	return all
}
