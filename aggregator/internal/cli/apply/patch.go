package apply

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// operation is one step of a JSON patch. That is the one kind of patch that every kind takes, and that can demand
// of single fields, rather than of the whole object, that they be as they were read.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Strategic says whether Patch is a strategic-merge patch. Custom resources take none, so theirs is a JSON patch.
func (c *Change) Strategic() bool { return c.Item.IsBuiltIn() }

// Patch is the change as YAML, for kubectl patch and Kustomize.
func (c *Change) Patch() ([]byte, error) {
	if !c.Strategic() {
		operations, err := c.templateOperations(c.object, false)
		if err != nil {
			return nil, err
		}
		return yaml.Marshal(operations)
	}
	patch := map[string]any{
		"apiVersion": c.Item.APIVersion,
		"kind":       c.Item.Kind,
		"metadata":   map[string]string{"name": c.Item.Name, "namespace": c.Item.Namespace},
	}
	if err := json.Unmarshal(c.Plan.Patch(), &patch); err != nil {
		return nil, err
	}
	return yaml.Marshal(patch)
}

// operations turn the object, as it is now, into the planned one, with the record for an undo.
func (c *Change) operations(object *unstructured.Unstructured) ([]operation, error) {
	if object.GetUID() != c.Item.UID {
		return nil, ErrStale
	}
	operations, err := c.templateOperations(object, true)
	if err != nil {
		return nil, err
	}
	operations = append(operations, operation{"test", "/metadata/uid", c.Item.UID})
	previous := pointer("metadata", "annotations", previousKey)
	if c.undo {
		return append(operations, operation{Op: "remove", Path: previous}), nil
	}
	if len(object.GetAnnotations()) == 0 {
		operations = append(operations, operation{"test", "/metadata/annotations", nil}, operation{"add", "/metadata/annotations", struct{}{}})
	}
	record, err := c.record()
	return append(operations, operation{"add", previous, record}), err
}

// templateOperations set resources and the node selector. Guarded, they touch only what changes, and only if it is
// still as read. Unguarded, they set every advised container, as a patch that is kept in a repository must.
func (c *Change) templateOperations(object *unstructured.Unstructured, guarded bool) ([]operation, error) {
	now, err := workload.FromObject(object)
	if err != nil {
		return nil, err
	}
	specPath := slices.Concat(c.Item.TemplatePath, []string{"spec"})
	spec, _, _ := unstructured.NestedMap(object.Object, specPath...)
	operations := []operation{}
	swap := func(path string, old, next any) {
		if guarded {
			operations = append(operations, operation{"test", path, old}) // null also matches a missing field
		}
		operations = append(operations, operation{"add", path, next})
	}

	for _, container := range c.Plan.Containers {
		if !container.Advised || guarded && !container.Changed() {
			continue
		}
		if current := now.Container(container.Name); current == nil || *current != *c.Item.Container(container.Name) {
			return nil, ErrStale
		}
		list, _ := spec[container.List()].([]any)
		for i, entry := range list {
			if fields, _ := entry.(map[string]any); fields["name"] == container.Name {
				path := fmt.Sprintf("%s/%s/%d", pointer(specPath...), container.List(), i)
				operations = append(operations, operation{"test", path + "/name", container.Name})
				swap(path+"/resources", fields["resources"], resized(fields["resources"], container))
			}
		}
	}

	if len(c.Plan.NodeSelector)+len(c.Plan.DropSelector) > 0 {
		selector := copyOf(spec["nodeSelector"])
		for key, value := range c.Plan.NodeSelector {
			selector[key] = value
		}
		for _, key := range c.Plan.DropSelector {
			delete(selector, key)
		}
		swap(pointer(specPath...)+"/nodeSelector", spec["nodeSelector"], selector)
	}
	return operations, nil
}

// resized returns a container's resources with the planned CPU and memory, and all else as it is.
func resized(resources any, container plan.Container) map[string]any {
	was, will := container.Written()
	fields := copyOf(resources)
	for field, lists := range map[string][2]corev1.ResourceList{"requests": {was.Requests, will.Requests}, "limits": {was.Limits, will.Limits}} {
		amounts := copyOf(fields[field])
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			old, had := lists[0][name]
			if amount, has := lists[1][name]; !has {
				delete(amounts, string(name))
			} else if !had || !amount.Equal(old) {
				amounts[string(name)] = amount.String()
			}
		}
		if fields[field] = amounts; len(amounts) == 0 {
			delete(fields, field)
		}
	}
	return fields
}

func copyOf(value any) map[string]any {
	fields, _ := value.(map[string]any)
	copied := map[string]any{}
	maps.Copy(copied, fields)
	return copied
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func pointer(fields ...string) string {
	var path strings.Builder
	for _, field := range fields {
		path.WriteString("/" + pointerEscapes.Replace(field))
	}
	return path.String()
}
