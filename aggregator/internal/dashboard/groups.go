package dashboard

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// groupRows names each row's group as `snug get --by` does, and finds the labels to offer.
func (s *Server) groupRows(ctx context.Context, list *workloadList, items []workloads.Item, by group.By) {
	namespaces, err := waste.ReadNamespaces(ctx, s.client, list.Namespace)
	list.LabelKeys = labelKeys(items, namespaces)
	if by.Key() == "" {
		return
	}
	list.OwnLabelsOnly = err != nil
	for i, item := range items {
		list.Workloads[i].Label = by.Of(item.Ref, namespaces.Labels(item))
	}
}

func labelKeys(items []workloads.Item, namespaces waste.Namespaces) []string {
	keys := map[string]bool{}
	for i := range items {
		for key := range items[i].Labels {
			keys[key] = true
		}
	}
	for _, labels := range namespaces {
		for pair := range labels.Pairs() {
			key, _, _ := strings.Cut(pair, "=")
			keys[key] = true
		}
	}
	delete(keys, corev1.LabelMetadataName) // it is the namespace again
	return slices.Sorted(maps.Keys(keys))
}
