package helm

import (
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// Values reads a values file. What is not one has no values, and helm will say why.
func Values(content []byte) map[string]any {
	var values map[string]any
	if yaml.Unmarshal(content, &values) != nil {
		return nil
	}
	return values
}

// Merge lays values over others as helm does: maps are merged, and all else is replaced.
func Merge(under, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, under)
	for key, value := range over {
		if inner, isMap := value.(map[string]any); isMap {
			value = Merge(manifest.Map(under, key), inner)
		}
		merged[key] = value
	}
	return merged
}

// With returns values that set a key when laid over others. Helm replaces a list whole, so one on the way is copied from those.
func With(values, others any, key splice.Path, value any) any {
	if len(key) == 0 {
		return value
	}
	inner := manifest.Get(others, key[0])
	if index, isIndex := key[0].(int); isIndex {
		list := manifest.List(values)
		if list == nil {
			list = manifest.List(others)
		}
		if list = slices.Clone(list); index < len(list) {
			list[index] = With(list[index], inner, key[1:], value)
		}
		return list
	}
	fields := map[string]any{}
	maps.Copy(fields, manifest.Map(values))
	fields[key[0].(string)] = With(fields[key[0].(string)], inner, key[1:], value)
	return fields
}
