package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
	"github.com/snug-dev/snug/pkg/unit"
)

// Get returns the value at a path, or nil. As in a splice.Path, the index 0 leads into a string that holds YAML.
func Get(value any, path ...any) any {
	for _, step := range path {
		key, _ := step.(string)
		index, isIndex := step.(int)
		outer := value
		value = nil
		switch outer := outer.(type) {
		case map[string]any:
			value = outer[key]
		case []any:
			if isIndex && index < len(outer) {
				value = outer[index]
			}
		case string:
			if isIndex && yaml.Unmarshal([]byte(outer), &value) != nil {
				return nil
			}
		}
	}
	return value
}

// Text returns the scalar at a path as text. It is empty if there is none.
func Text(value any, path ...any) string {
	switch value := Get(value, path...).(type) {
	case nil, map[string]any, []any:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

// List returns the list at a path, if there is one.
func List(value any, path ...any) []any {
	list, _ := Get(value, path...).([]any)
	return list
}

// Map returns the map at a path, if there is one.
func Map(value any, path ...any) map[string]any {
	fields, _ := Get(value, path...).(map[string]any)
	return fields
}

// Walk visits a value and all below it, with keys in order.
func Walk(value any, visit func(splice.Path, any)) { walk(nil, value, visit) }

func walk(path splice.Path, value any, visit func(splice.Path, any)) {
	visit(path, value)
	for _, key := range slices.Sorted(maps.Keys(Map(value))) {
		walk(path.With(key), Get(value, key), visit)
	}
	for i, item := range List(value) {
		walk(path.With(i), item, visit)
	}
}

// scalarsOf returns the text of each scalar that is not empty, by its path.
func scalarsOf(value any) map[string]string {
	scalars := map[string]string{}
	Walk(value, func(path splice.Path, value any) {
		if text := Text(value); text != "" {
			scalars[path.String()] = text
		}
	})
	return scalars
}

// IsQuantity says whether text is an amount such as 250m or 1Gi.
func IsQuantity(text string) bool { return new(unit.Millicores).UnmarshalText([]byte(text)) == nil }

// Canonical gives equal quantities one spelling, and leaves other text as it is. Zero is the same as nothing.
func Canonical(text string) string {
	var amount unit.Millicores
	switch {
	case text == "" || text[0] > '9' || amount.UnmarshalText([]byte(text)) != nil:
		return text
	case amount == 0:
		return ""
	}
	return amount.String()
}

// A Field is one scalar of an object. With no path, it stands for the object's being there.
type Field struct {
	ID
	Path string
}

// A Difference is a field whose text differs between two renders.
type Difference struct {
	Field
	Before, After string
}

// Diff compares two renders.
func Diff(before, after []*Object) []Difference {
	var differences []Difference
	unmatched := map[ID][]*Object{}
	for _, object := range after {
		unmatched[object.ID] = append(unmatched[object.ID], object)
	}
	for _, old := range before {
		if len(unmatched[old.ID]) == 0 {
			differences = append(differences, Difference{Field: Field{ID: old.ID}})
			continue
		}
		differences = append(differences, diffFields(old, unmatched[old.ID][0])...)
		unmatched[old.ID] = unmatched[old.ID][1:]
	}
	for _, object := range after {
		if len(unmatched[object.ID]) > 0 {
			differences = append(differences, Difference{Field: Field{ID: object.ID}})
		}
	}
	return differences
}

func diffFields(before, after *Object) []Difference {
	if reflect.DeepEqual(before.Fields, after.Fields) {
		return nil
	}
	old, next := scalarsOf(before.Fields), scalarsOf(after.Fields)
	paths := maps.Clone(old)
	maps.Copy(paths, next)
	var differences []Difference
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if old[path] != next[path] {
			differences = append(differences, Difference{Field{before.ID, path}, old[path], next[path]})
		}
	}
	return differences
}

// IsLess says whether both are quantities, and the first is the smaller.
func IsLess(a, b string) bool {
	var x, y unit.Millicores
	return x.UnmarshalText([]byte(a)) == nil && y.UnmarshalText([]byte(b)) == nil && x < y
}
