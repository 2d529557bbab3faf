package appset

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	sprig "github.com/go-task/slim-sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

var (
	action = regexp.MustCompile(`(?s)\{\{(.*?)\}\}`)
	field  = regexp.MustCompile(`(?:^|[\s($-])\.([A-Za-z_][\w.]*)`)
	// unfitForNames is what DNS does not allow.
	unfitForNames = regexp.MustCompile(`[^a-z0-9.-]`)
)

func normalize(name string) string {
	return strings.Trim(unfitForNames.ReplaceAllString(strings.ToLower(name), "-"), "-.")
}

// functions are those of Argo CD. Like it, snug leaves out the ones that read the machine or the network.
var functions = func() template.FuncMap {
	all := sprig.HermeticTxtFuncMap()
	fromYAML := func(text string) (value any, err error) { return value, yaml.Unmarshal([]byte(text), &value) }
	maps.Copy(all, template.FuncMap{
		"normalize": normalize, "fromYaml": fromYAML, "fromYamlArray": fromYAML,
		"slugify": func(first any, more ...any) string {
			return normalize(fmt.Sprint(append([]any{first}, more...)[len(more)]))
		},
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return strings.TrimSuffix(string(text), "\n"), err
		},
	})
	return all
}()

// usedParameters returns the names in the set's actions, with each after those that it starts with.
func (s set) usedParameters() []string {
	var names []string
	manifest.Walk(s.spec, func(_ splice.Path, value any) {
		for _, found := range action.FindAllStringSubmatch(manifest.Text(value), -1) {
			if !s.isGo {
				names = append(names, strings.TrimSpace(found[1]))
				continue
			}
			for _, chain := range field.FindAllStringSubmatch(indexed.ReplaceAllString(found[1], " $1.$2"), -1) {
				names = append(names, chain[1])
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names)
}

var indexed = regexp.MustCompile(`index\s+(\.[\w.]+)\s+"(\w*)[^"]*"`)

func (s set) fill(text string, with parameters) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if !s.isGo {
		return action.ReplaceAllStringFunc(text, func(tag string) string {
			if value, found := with[strings.TrimSpace(tag[2:len(tag)-2])]; found {
				return manifest.Text(value)
			}
			return tag
		}), nil
	}
	parsed, err := template.New("").Funcs(functions).Parse(text)
	if err != nil {
		return "", err
	}
	var filled strings.Builder
	err = parsed.Execute(&filled, with)
	return filled.String(), err
}

// fillAll returns a copy of a value with each key and string filled in.
func (s set) fillAll(value any, with parameters) (any, error) {
	var failure error
	filled := mapStrings(value, func(text string) string {
		text, err := s.fill(text, with)
		failure = cmp.Or(failure, err)
		return text
	})
	return filled, failure
}

// fillKnown leaves the strings that need other parameters for later.
func (s set) fillKnown(generator map[string]any, with parameters) map[string]any {
	return manifest.Map(mapStrings(generator, func(text string) string {
		if filled, err := s.fill(text, with); err == nil && !strings.Contains(filled, "<no value>") {
			return filled
		}
		return text
	}))
}

func mapStrings(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case map[string]any:
		changed := map[string]any{}
		for key, inner := range value {
			changed[change(key)] = mapStrings(inner, change)
		}
		return changed
	case []any:
		var changed []any
		for _, item := range value {
			changed = append(changed, mapStrings(item, change))
		}
		return changed
	}
	return value
}
