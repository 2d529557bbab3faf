// Package appset makes the Applications of an Argo CD ApplicationSet.
//
// The list, Git, matrix and merge generators need only the checkout. The others ask a cluster or a server, so their
// parameters are unknown, but for those that the name of a live Application gives away.
package appset

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// Unknown starts the word that stands for an unknown parameter. Functions that tidy a name leave such a word as it is.
const Unknown = "unknowntosnug"

// OpenEnded is an annotation on an Application that may have siblings which Expand cannot know of.
const OpenEnded = "snug.dev/open-ended"

var unknownWord = regexp.MustCompile(Unknown + `\d+x`)

// Git is the repository that Git generators read.
type Git interface {
	Has(url string) bool
	Folders(glob string) []string
	Files(glob string) []string
	Content(file string) ([]byte, error)
}

// parameters are what a generator gives the template for one Application.
type parameters = map[string]any

type set struct {
	spec map[string]any
	git  Git
	isGo bool
	// used are the parameters that its templates name. Each has an unknown word with its index, or else a value in bound.
	used  []string
	bound map[string]string
}

// Expand returns the Applications of an ApplicationSet's spec. Of those with an unknown name, it has the ones that are live.
func Expand(spec map[string]any, git Git, live []string) ([]map[string]any, error) {
	s := set{spec: spec, git: git, isGo: manifest.Text(spec, "goTemplate") == "true"}
	s.used = s.usedParameters()
	all, err := s.applications()
	if err != nil {
		return nil, err
	}
	var known []map[string]any
	isKnown := func(name string) bool {
		return slices.ContainsFunc(known, func(app map[string]any) bool { return nameOf(app) == name })
	}
	// Of two names that fit a live one, that which leaves less unknown is the likelier.
	slices.SortStableFunc(all, func(a, b map[string]any) int {
		return len(unknownWord.ReplaceAllString(nameOf(b), "")) - len(unknownWord.ReplaceAllString(nameOf(a), ""))
	})
	for _, app := range all {
		if name := nameOf(app); !strings.Contains(name, Unknown) && !isKnown(name) {
			known = append(known, app)
		}
	}
	for _, app := range all {
		for _, name := range live {
			if s.bound = bind(nameOf(app), name); len(s.bound) == 0 || isKnown(name) {
				continue
			}
			bound, _ := s.applications() // one that fails is not this Application
			if i := slices.IndexFunc(bound, func(app map[string]any) bool { return nameOf(app) == name }); i >= 0 {
				bound[i]["metadata"] = helm.Merge(manifest.Map(bound[i], "metadata"), parameters{"annotations": parameters{OpenEnded: "true"}})
				known = append(known, bound[i])
			}
		}
	}
	return known, nil
}

func nameOf(app map[string]any) string { return manifest.Text(app, "metadata", "name") }

// bind returns what the unknown words in a name must be for it to be the live one.
func bind(name, live string) map[string]string {
	parts := regexp.MustCompile("^" + unknownWord.ReplaceAllString(regexp.QuoteMeta(name), "(.+)") + "$").FindStringSubmatch(live)
	bound := map[string]string{}
	for i, word := range unknownWord.FindAllString(name, -1) {
		if parts != nil {
			bound[word] = parts[i+1]
		}
	}
	return bound
}

// unknowns returns a value for each parameter that a generator which snug cannot run might give.
func (s set) unknowns() parameters {
	all := parameters{}
	for i, name := range s.used {
		value := Unknown + strconv.Itoa(i) + "x"
		twin := slices.Index(s.used, map[string]string{"name": "nameNormalized", "nameNormalized": "name"}[name])
		for _, word := range []string{Unknown + strconv.Itoa(twin) + "x", value} {
			if bound, found := s.bound[word]; found {
				value = bound
			}
		}
		if s.isGo {
			all = helm.Merge(all, nested(strings.Split(name, "."), value))
		} else {
			all[name] = value
		}
	}
	return all
}

func nested(keys []string, value any) parameters {
	if len(keys) > 1 {
		value = nested(keys[1:], value)
	}
	return parameters{keys[0]: value}
}

func (s set) applications() ([]map[string]any, error) {
	var apps []map[string]any
	for _, generator := range manifest.List(s.spec, "generators") {
		all, err := s.generate(manifest.Map(generator))
		if err != nil {
			return nil, err
		}
		template := manifest.Map(s.spec, "template")
		for _, settings := range manifest.Map(generator) {
			template = helm.Merge(template, withoutEmpty(manifest.Map(settings, "template")))
		}
		for _, one := range all {
			app, err := s.application(template, one)
			if err != nil {
				return nil, err
			}
			apps = append(apps, app)
		}
	}
	return apps, nil
}

// withoutEmpty drops the fields that a generator's template has only because the schema asks for them.
func withoutEmpty(fields map[string]any) map[string]any {
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" })
	for key, value := range fields {
		if inner := manifest.Map(value); inner != nil {
			fields[key] = withoutEmpty(inner)
		}
	}
	return fields
}

func (s set) application(template map[string]any, with parameters) (map[string]any, error) {
	filled, err := s.fillAll(template, with)
	if err != nil {
		return nil, err
	}
	text, err := s.fill(manifest.Text(s.spec, "templatePatch"), with)
	if err != nil {
		return nil, err
	}
	var patch map[string]any
	if err := yaml.Unmarshal([]byte(text), &patch); err != nil {
		return nil, err
	}
	app := helm.Merge(helm.Merge(manifest.Map(filled), patch), parameters{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"})
	if destination := manifest.Map(app, "spec", "destination"); strings.Contains(manifest.Text(destination, "namespace"), Unknown) {
		delete(destination, "namespace")
	}
	return app, nil
}
