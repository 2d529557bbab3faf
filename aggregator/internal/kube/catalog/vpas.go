package catalog

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

func (c *Catalog) followVPAs() {
	c.vpas = workload.VPAs{}
	source := informer.Optional(informer.From(c.clients.Dynamic.Resource(kube.VPAResource)), func(error) {})
	c.sources = append(c.sources, informer.New(kube.VPAResource.Resource, source, func(vpa *unstructured.Unstructured) *workload.Ref {
		if target, active := workload.TargetOfVPA(vpa); active {
			return &target
		}
		return nil
	}, c.vpaChanged))
}

func (c *Catalog) vpaChanged(name informer.Name, before, after *workload.Ref) {
	if ptr.Equal(before, after) { // its recommendation changes each minute
		return
	}
	itself := func(name string) string { return name }
	c.mu.Lock()
	if before != nil {
		replace(c.vpas, *before, name.Name, nil, itself)
	}
	if after != nil {
		replace(c.vpas, *after, name.Name, []string{name.Name}, itself)
	}
	c.mu.Unlock()
	c.changedIn(name.Namespace)
}
