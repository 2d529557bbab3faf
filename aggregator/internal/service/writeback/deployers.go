package writeback

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

// deployer returns the Flux or Argo CD object that deploys a source, as written and as the cluster has it.
// The second is nil unless the user may read it.
func (r *run) deployer(s *source.Source) (written, live *manifest.Object) {
	if s.Mark.Name == "" || r.readLive == nil {
		return nil, nil
	}
	written = manifest.Find(s.Parent.Objects, s.Owner)
	return written, r.deployers.Get(s.Owner, func() *manifest.Object {
		version, _ := schema.ParseGroupVersion(manifest.Text(written.Fields, "apiVersion"))
		usual := map[string]string{source.ArgoApplication: "argocd", source.FluxKustomization: "flux-system"}[s.Mark.Tool]
		if fields := r.readLive(version.WithResource(strings.ToLower(written.Kind)+"s"), cmp.Or(written.Namespace, usual), written.Name); fields != nil {
			return &manifest.Object{ID: written.ID, Fields: fields}
		}
		return nil
	})
}

// otherFolder says so if what deploys a source takes another folder in this cluster.
func (r *run) otherFolder(s *source.Source) string {
	for ; s != nil; s = s.Parent {
		if written, live := r.deployer(s); live != nil && folderOf(live) != folderOf(written) && !source.IsUnknown(folderOf(written)) {
			return fmt.Sprintf("the cluster's %s %s deploys %s", s.Mark.Tool, s.Mark.Name, folderOf(live))
		}
	}
	return ""
}

func folderOf(deployer *manifest.Object) string {
	return path.Join(".", manifest.Text(deployer.Fields, "spec", "path"), manifest.Text(deployer.Fields, "spec", "source", "path"))
}

// misfitsOfDeployers tells clusters apart whose workloads are alike, by the rest of their values.
func (r *run) misfitsOfDeployers(o origin) misfits {
	against := misfits{}
	for s := o.source; s != nil; s = s.Parent {
		if written, live := r.deployer(s); live != nil {
			for _, d := range manifest.Diff([]*manifest.Object{live}, []*manifest.Object{written}) {
				if !strings.Contains(d.Path, "resources.") { // an earlier run may have edited those
					against[d.Field] = true
				}
			}
		}
	}
	return against
}
