package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/snug-dev/snug/pkg/report"
)

// RollOut gives a Deployment another image, and the ReplicaSet for it.
func (w *Workload) RollOut(ctx context.Context, client kubernetes.Interface, revision int) error {
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "example.com/app:%d"}]`, 1+revision)
	deployment, err := client.AppsV1().Deployments(w.Namespace).Patch(ctx, w.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return w.createReplicaSet(ctx, client, deployment, revision)
}

// Successor is the pod that takes this one's place.
func (p Pod) Successor(revision int, started time.Time) Pod {
	next := Pod{Workload: p.Workload, Name: p.Name, Revision: revision, seed: rand.NewPCG(p.seed, 4).Uint64(), started: started}
	if p.Workload.Kind != "StatefulSet" {
		next.Name = next.generatedName()
	}
	return next
}

// Start is news that the pod's i-th container has started.
func (p Pod) Start(i int) *report.Urgent {
	return &report.Urgent{UnixNanos: p.started.UnixNano(), Pod: p.withUID(), Container: p.container(i), News: &report.Urgent_Start{Start: &report.Start{}}}
}
