package workloads

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/podgroup"
)

// A group has no object, and only its Recommendation shows that it is there.

// groupObject stands in for one.
func groupObject(ref workload.Ref) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(workload.GroupKind)
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	object.SetLabels(map[string]string{podgroup.Label: ref.Name})
	return object
}

// groups takes a selector that the API server has passed.
func (found recommendations) groups(selector string) (groups []reduced) {
	wanted, err := labels.Parse(selector)
	for ref := range found {
		if err != nil || !ref.IsGroup() {
			continue
		}
		if object := groupObject(ref); wanted.Matches(labels.Set(object.GetLabels())) {
			read, _ := reduce(object) // it has no template to fail at
			groups = append(groups, read)
		}
	}
	return groups
}

func noSuchGroup(ref workload.Ref) error {
	return fmt.Errorf("%w: a group appears once it has a Recommendation that you may list, which is after a kill, or once its runs span 5 minutes",
		errors.NewNotFound(schema.GroupResource{Resource: "group"}, ref.Name))
}
