package workloads

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// mostGets is how many ConfigMaps are read one by one. More are listed.
const mostGets = 100

// readHeaps plans again those items whose memory limit would fall, with what their ConfigMaps say of a heap. The
// aggregator may not read ConfigMaps, and nothing reads Secrets. One that the user may not read says nothing.
func (c *Client) readHeaps(ctx context.Context, namespace string, items []Item) {
	wanted := map[types.NamespacedName]map[string]string{}
	for i := range items {
		if item := &items[i]; item.spec != nil {
			for _, name := range workload.ConfigMapsOf(item.spec) {
				wanted[types.NamespacedName{Namespace: item.Namespace, Name: name}] = nil
			}
		}
	}
	keep := func(m *corev1.ConfigMap) error {
		name := types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
		if _, needed := wanted[name]; needed {
			wanted[name] = m.Data
		}
		return nil
	}
	if len(wanted) <= mostGets || kube.Each(ctx, c.Typed.CoreV1().ConfigMaps(namespace).List, "", keep) != nil {
		for name := range wanted {
			if m, err := c.Typed.CoreV1().ConfigMaps(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}); err == nil {
				wanted[name] = m.Data
			} else if apierrors.IsForbidden(err) && len(wanted) > mostGets {
				break
			}
		}
	}
	for i := range items {
		item := &items[i]
		if item.spec == nil {
			continue
		}
		read := map[string]map[string]string{}
		for _, name := range workload.ConfigMapsOf(item.spec) {
			if data := wanted[types.NamespacedName{Namespace: item.Namespace, Name: name}]; data != nil {
				read[name] = data
			}
		}
		item.Workload, item.spec = item.WithConfigMaps(item.spec, read), nil
		item.makePlans()
	}
}
