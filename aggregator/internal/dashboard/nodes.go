package dashboard

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/kube/snapshot"
	"github.com/snug-dev/snug/aggregator/internal/service/nodes"
)

func (s *Server) nodes(r *http.Request) (any, error) {
	options := packing.Options{Scoring: s.options.Scoring, Current: r.URL.Query().Get("basis") == "current"}
	readAt := time.Now()
	result, err := nodes.Nodes(r.Context(), s.options.Config, nil, options)
	return struct {
		*nodes.Result
		ReadAt time.Time `json:"readAt"`
	}{result, readAt}, err
}

// poolKey matches the labels by which providers and autoscalers name a node pool.
var poolKey = regexp.MustCompile(`(?i)pool|node-?group|^node\.kubernetes\.io/instance-type$`)

// pools suggests "key=value" labels for the move to a node pool. The user may type any other.
func (s *Server) pools(r *http.Request) (any, error) {
	client, err := metadata.NewForConfig(s.options.Config)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	nodes := client.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	err = snapshot.Lister("nodes", nodes.List, func(node *metav1.PartialObjectMetadata) {
		for key, value := range node.Labels {
			if poolKey.MatchString(key) {
				found[key+"="+value] = true
			}
		}
	})(r.Context())
	return append([]string{}, slices.Sorted(maps.Keys(found))...), err
}
